#include "harness/cases/read_suite.h"

#include "base/error.h"
#include "harness/cases/graph/graph.h"
#include "harness/cases/graph/onnx_model.h"
#include "harness/cases/python/python.h"

namespace kingpost {

namespace {

Suite read_as_stored(const std::string& argument, const LoadOptions& options,
                     const std::vector<std::string>& filters) {
  if (argument.ends_with(".onnx")) return load_onnx_suite(argument, options);
  const bool has_models = is_model_suite(argument);
  if (!has_models && !argument.ends_with(".py")) {
    if (is_definition_suite(argument)) return load_definition_suite(argument, options, filters);
    LoadOptions with_problems = options;
    if (!options.problems.empty()) with_problems.read_problem = problem_finder(options);
    return load_suite(argument, with_problems);
  }
  if (!options.op.empty()) {
    reject("{}: --op does not apply to a Python file, which states its own operator", argument);
  }
  return has_models ? load_model_suite(argument, options, filters)
                    : load_task_suite(argument, options);
}

}  // namespace

Suite read_suite(const std::string& argument, const LoadOptions& options,
                 const std::vector<std::string>& filters) {
  Suite suite = read_as_stored(argument, options, filters);
  const std::string& weights = options.llama.weights;
  if (weights.empty() || weights == "stored") return suite;
  for (Case& each : suite.cases) {
    if (each.problem || each.workload.is_llama()) continue;
    if (weights == "int8" && !each.kind) {
      each.parameters[weights_parameter] = weights;
    } else {
      each.problem = {true, fmt::format("--weights {} is for Llama{}", weights,
                                        weights == "int8" ? ", ONNX models and graphs" : "")};
    }
  }
  return suite;
}

}  // namespace kingpost
