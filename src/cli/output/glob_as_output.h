// `--json *.json` makes the first file that the shell finds the output. If that one holds results,
// its kind does not protect it.
#pragma once

#include "cli/arguments/options.h"
#include "cli/arguments/selection.h"

namespace kingpost::cli {

/// Throws Error if a pattern seems to have named the `--json` file of `check` or `bench`, and that
/// file has the results of a suite which is not selected.
void reject_glob_as_output(const RunOptions& options, const Selection& selection);

/// The same for `merge`, if the file is not an earlier merge of the same cases.
void reject_glob_as_output(const Invocation& invocation, const std::string& json,
                           const std::vector<std::string>& shards, const Run& merged);

}  // namespace kingpost::cli
