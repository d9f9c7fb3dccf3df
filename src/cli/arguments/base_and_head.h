// From BASE and HEAD, as they were typed, to runs.
#pragma once

#include <memory>

#include "cli/arguments/options.h"
#include "history/compare/side.h"
#include "history/store/history.h"

namespace kingpost::cli {

struct Sides {
  std::unique_ptr<History> history;  ///< Null if there is none.
  Side base;
  Side head;
};

/// For `compare`. Throws Error, saying what is there, if a name has no results.
Sides find_both_sides(const ComparisonOptions& options);

/// For `report`. Head defaults to the latest run, and base to the main branch or else the code that
/// ran before head. A base with no results is left empty.
Sides find_report_sides(const ComparisonOptions& options);

}  // namespace kingpost::cli
