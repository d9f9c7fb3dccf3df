// Keeping a command from writing over what it reads, or over another of its outputs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/arguments/options.h"

namespace kingpost::cli {

struct OutputPath {
  std::string_view flag;
  std::string_view role;
  std::string name;  ///< Empty if nothing is written.
  bool is_folder = false;
};

OutputPath json_path(const std::string& name);
OutputPath history_path(const std::string& name);
OutputPath dump_path(const std::string& name);

/// The words of a command on cases that may name files which it reads.
std::vector<std::string> input_paths(const CaseOptions& cases, const Settings& settings);
std::vector<std::string> input_paths(const ComparisonOptions& options);

/// Throws Error if an output is one of the inputs or the program itself, or is named by two flags.
void reject_clashing_paths(std::vector<OutputPath> outputs, std::vector<std::string> inputs = {});

}  // namespace kingpost::cli
