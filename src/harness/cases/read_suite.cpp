#include "harness/cases/read_suite.h"

#include "base/error.h"
#include "harness/cases/python/python.h"

namespace kingpost {

Suite read_suite(const std::string& argument, const LoadOptions& options,
                 const std::vector<std::string>& filters) {
  const bool has_models = is_model_suite(argument);
  if (!has_models && !argument.ends_with(".py")) return load_suite(argument, options);
  if (!options.settings.empty() || !options.op.empty()) {
    reject("{}: --set and --op do not apply to a Python task, which states its own inputs",
           argument);
  }
  return has_models ? load_model_suite(argument, filters) : load_task_suite(argument);
}

}  // namespace kingpost
