#include "harness/cases/read_suite.h"

#include "base/error.h"
#include "harness/cases/graph/onnx_model.h"
#include "harness/cases/python/python.h"

namespace kingpost {

Suite read_suite(const std::string& argument, const LoadOptions& options,
                 const std::vector<std::string>& filters) {
  if (argument.ends_with(".onnx")) return load_onnx_suite(argument, options);
  const bool has_models = is_model_suite(argument);
  if (!has_models && !argument.ends_with(".py")) return load_suite(argument, options);
  if (!options.op.empty()) {
    reject("{}: --op does not apply to a Python file, which states its own operator", argument);
  }
  return has_models ? load_model_suite(argument, options, filters)
                    : load_task_suite(argument, options);
}

}  // namespace kingpost
