#pragma once

#include <string>

#include "cli/arguments/options.h"
#include "cli/arguments/selection.h"
#include "cli/report/report.h"

namespace kingpost::cli {

/// A glob that matches this name, whatever characters it has.
std::string glob_for(const std::string& name);

/// The shell command that runs one implementation on one case again, on the same inputs. `suite` is
/// the SUITE as it was typed.
std::string reproduce_command(const RunOptions& options, const std::string& suite,
                              const std::string& case_name, const Result& result);

/// The arguments must outlive it.
Reproduce reproducer(const RunOptions& options, const Selection& selection);
/// Sets `Result::reproduce`.
void note_reproduction(CaseOutcome& outcome, const Reproduce& reproduce);

}  // namespace kingpost::cli
