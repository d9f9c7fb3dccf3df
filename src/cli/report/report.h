// What `check` and `bench` print.
#pragma once

#include <functional>
#include <string>

#include "cli/terminal/terminal.h"
#include "history/run.h"

namespace kingpost::cli {

/// Gives the command that brings a failure back.
using Reproduce = std::function<std::string(const CaseOutcome&, const Result&)>;

std::string render_report(const Run& run, const Reproduce& reproduce, const Palette& palette);

}  // namespace kingpost::cli
