// Keeping a command's outputs from replacing anything but earlier outputs of their kind.
#pragma once

#include <string>

#include "cli/arguments/options.h"
#include "history/output_file.h"

namespace kingpost::cli {

/// Throws Error if a file that the command writes is one that it reads, or is named by two flags.
void reject_clashing_paths(const Options& options);

/// What `--json` writes for `command`.
OutputKind json_kind(const std::string& command);

}  // namespace kingpost::cli
