#include "cli/output/path_clashes.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/error.h"
#include "history/results_file.h"
#include "history/schema.h"
#include "history/store/history.h"
#include "history/tuning_store.h"

namespace kingpost::cli {
namespace {

struct OutputPath {
  std::string_view flag;
  std::string_view role;
  std::string name;
  bool is_folder = false;
};

std::string history_name(const Options& options) {
  return options.history.empty() ? default_history_file : options.history;
}

bool only_reads_history(const Options& options) {
  return options.command == "compare" || options.command == "report";
}

std::vector<OutputPath> output_paths(const Options& options) {
  std::vector<OutputPath> outputs{{"--json", "the JSON file", options.json},
                                  {"--output", "the report", options.report_file}};
  std::erase_if(outputs, [](const OutputPath& output) { return output.name == "-"; });
  if (options.command == "tune") {
    outputs.push_back({"--tuning", "the tuning file",
                       options.winners_file.empty() ? default_tuning_file : options.winners_file});
  }
  if (!only_reads_history(options)) {
    const bool records = options.command == "bench" && !options.no_history;
    outputs.push_back(
        {"--history", "the history", records ? history_name(options) : options.history});
  }
  outputs.push_back({"--dump", "the --dump folder", options.settings.dump_folder, true});
  std::erase_if(outputs, [](const OutputPath& output) { return output.name.empty(); });
  return outputs;
}

std::vector<std::string> input_paths(const Options& options) {
  const Settings& settings = options.settings;
  std::vector<std::string> inputs{settings.baseline, settings.context.tuning, options.program,
                                  options.base, options.head};
  for (const auto* names :
       {&options.suites, &options.files, &settings.kernels, &settings.against}) {
    inputs.insert(inputs.end(), names->begin(), names->end());
  }
  if (only_reads_history(options)) inputs.push_back(history_name(options));
  for (const std::string& runner : settings.runners) {
    std::istringstream words(runner);
    for (std::string word; words >> word;) inputs.push_back(word);
  }
  return inputs;
}

/// Whether `inner` is `outer`, or needs it to be a folder.
bool leads_through(const std::string& inner, const std::string& outer) {
  const std::filesystem::path start = link_target(outer);
  return std::ranges::mismatch(start, link_target(inner)).in1 == start.end();
}

bool has_fields(const Json& document, std::initializer_list<const char*> keys) {
  return std::ranges::all_of(keys, [&](const char* key) { return document.contains(key); });
}

/// The JSON of `info` or `list`. It holds no case's measurements, so any `--json` may replace it.
bool is_description(const Json& document) {
  return has_fields(document, {"environment", "isas", "backends"}) ||
         (has_fields(document, {"environment", "cases"}) && !document.contains("protocol") &&
          has_fields(document["environment"], {"cpu", "cache_bytes"}));
}

OutputKind document_kind(std::string_view name, bool (*fits)(const Json&)) {
  return {name, [fits](const std::filesystem::path& path) {
            const Json document = outline_of(path);
            return document.contains("schema") && document["schema"] == results_schema &&
                   (fits(document) || is_description(document));
          }};
}

}  // namespace

void reject_clashing_paths(const Options& options) {
  const std::vector<OutputPath> outputs = output_paths(options);
  const std::vector<std::string> inputs = input_paths(options);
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

OutputKind json_kind(const std::string& command) {
  if (command == "info" || command == "list") {
    return document_kind("the JSON of 'kingpost info' or 'kingpost list'", is_description);
  }
  if (command == "tune") {
    return document_kind("the JSON of 'kingpost tune'", [](const Json& document) {
      return has_fields(document, {"environment", "protocol", "geomean_speedup"});
    });
  }
  if (command == "compare") {
    return document_kind("the JSON of 'kingpost compare'", [](const Json& document) {
      return has_fields(document, {"base", "head", "fails", "changes"});
    });
  }
  return document_kind("a results file of schema 1", [](const Json& document) {
    return has_fields(document, {"environment", "results"}) && document["results"].is_array() &&
           document["environment"].contains("cpu");
  });
}

}  // namespace kingpost::cli
