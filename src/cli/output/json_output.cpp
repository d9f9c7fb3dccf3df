#include "cli/output/json_output.h"

#include <nlohmann/json.hpp>

#include "cli/output/path_clashes.h"
#include "history/schema.h"

namespace kingpost::cli {

JsonOutput::JsonOutput(const Options& options) {
  if (!options.json.empty()) file_.emplace(options.json, json_kind(options.command));
}

void JsonOutput::write(const Environment& environment, const Json& fields) {
  if (!file_) return;
  Json document = {{"schema", results_schema}, {"environment", environment_to_json(environment)}};
  document.update(fields);
  file_->write(document.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace kingpost::cli
