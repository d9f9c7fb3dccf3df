// The definitions of FlashInfer-Bench and SOL-ExecBench as a suite. Each workload is a PyTorch
// problem, which python/kingpost_worker/kernelbench/definition.py makes of the definition's file.
#include "base/error.h"
#include "harness/cases/python/problem_kind.h"
#include "harness/cases/python/python.h"
#include "harness/files.h"
#include "suites/definition_files.h"

namespace kingpost {

bool is_definition_suite(const std::string& path) {
  return !is_built_in(path) && has_definitions(path);
}

Suite load_definition_suite(const std::string& path, const LoadOptions& options,
                            const std::vector<std::string>& filters) {
  if (!options.settings.empty()) {
    reject("{}: --set does not apply to a definition, whose workloads give its sizes", path);
  }
  const std::vector<DefinedWorkload> workloads = read_defined_workloads(path);
  const std::string& first = workloads.at(0).name;
  const bool is_folder = std::filesystem::is_directory(path);
  Suite suite{.name = is_folder ? last_name_in(path) : first.substr(0, first.find('/')),
              .cases = {}};
  LoadOptions as_stated = options;
  as_stated.fit_gflop.reset();
  ProblemReader reader(as_stated);
  for (const DefinedWorkload& each : workloads) {
    if (options.progress) options.progress(suite.cases.size(), workloads.size());
    Case added{.suite = suite.name, .name = each.name, .problem = each.problem};
    if (!each.problem) {
      TaskFile file{.path = each.definition, .numbers = each.numbers, .tolerance = each.tolerance};
      file.numbers["made_inputs"] = each.inputs;
      added.labels["task_digest"] = content_digest(read_user_file(file.path, "definition"));
      added.labels["format"] = each.format;
      reader.complete(added, file, filters, suite);
      added.labels.erase("sizes");
    }
    suite.cases.push_back(std::move(added));
  }
  return suite;
}

}  // namespace kingpost
