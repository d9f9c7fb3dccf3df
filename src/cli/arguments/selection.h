// From the SUITE arguments to the cases that a command works on.
#pragma once

#include <string>
#include <vector>

#include "cli/arguments/options.h"
#include "harness/cases/case_kind.h"
#include "history/run.h"

namespace kingpost::cli {

struct SelectedSuite {
  std::string argument;  ///< The SUITE as it was typed.
  std::string name;      ///< Unique within a run.
  std::vector<Case> cases;
  std::map<std::string, std::vector<std::int64_t>> tunable_space{};
};

struct Selection {
  std::vector<SelectedSuite> suites;
  /// Those that their files state wrongly, which are not among the suites' cases.
  std::vector<InvalidCase> invalid_cases;
};

/// Whether some selected case is of a kind with that trait.
bool any_case_has(const Selection& selection, bool KindTraits::*trait);

/// Shows the suites' warnings and invalid cases on standard error. Throws Error, saying what could
/// be selected, if nothing is.
Selection load_selection(const CaseOptions& options);

}  // namespace kingpost::cli
