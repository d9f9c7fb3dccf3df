#include "cli/output/path_clashes.h"

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "harness/process/process.h"
#include "history/output_file.h"

namespace kingpost::cli {
namespace {

/// Whether `inner` is `outer`, or needs it to be a folder.
bool leads_through(const std::string& inner, const std::string& outer) {
  const std::filesystem::path start = link_target(outer);
  return std::ranges::mismatch(start, link_target(inner)).in1 == start.end();
}

}  // namespace

OutputPath json_path(const std::string& name) {
  return {"--json", "the JSON file", name == "-" ? "" : name};
}

OutputPath history_path(const std::string& name) { return {"--history", "the history", name}; }

OutputPath dump_path(const std::string& name) {
  return {"--dump", "the --dump folder", name, true};
}

std::vector<std::string> input_paths(const CaseOptions& cases, const Settings& settings) {
  std::vector<std::string> inputs{settings.baseline, settings.context.tuning};
  for (const auto* names : {&cases.suites, &settings.kernels, &settings.against}) {
    inputs.insert(inputs.end(), names->begin(), names->end());
  }
  for (const std::string& runner : settings.runners) {
    std::istringstream words(runner);
    for (std::string word; words >> word;) inputs.push_back(word);
  }
  return inputs;
}

std::vector<std::string> input_paths(const ComparisonOptions& options) {
  // Even a history that is left unread must not be written over.
  return {options.base, options.head, HistoryOptions{.file = options.history.file}.path()};
}

void reject_clashing_paths(std::vector<OutputPath> outputs, std::vector<std::string> inputs) {
  std::erase_if(outputs, [](const OutputPath& output) { return output.name.empty(); });
  inputs.push_back(own_executable());
  for (const OutputPath& output : outputs) {
    if (output.is_folder) continue;
    for (const OutputPath& other : outputs) {
      if (&other == &output || !leads_through(other.name, output.name)) continue;
      reject("{} {} would overwrite {}", output.flag, output.name, other.role);
    }
    std::error_code error;
    // A history is only added to, and refuses any other file in words of its own.
    if (output.flag == "--history" || !std::filesystem::is_regular_file(output.name, error)) {
      continue;
    }
    for (const std::string& input : inputs) {
      if (!std::filesystem::equivalent(input, output.name, error)) continue;
      reject("{} {} would overwrite {}, which this command reads", output.flag, output.name, input);
    }
  }
}

}  // namespace kingpost::cli
