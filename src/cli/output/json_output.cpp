#include "cli/output/json_output.h"

#include <nlohmann/json.hpp>

#include "history/schema.h"

namespace kingpost::cli {

JsonOutput::JsonOutput(const std::string& file, const OutputKind& kind) {
  if (!file.empty()) file_.emplace(file, kind);
}

void JsonOutput::write(const Environment& environment, const Json& fields) {
  if (!file_) return;
  Json document = {{"schema", results_schema}, {"environment", environment_to_json(environment)}};
  document.update(fields);
  file_->write(document.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace kingpost::cli
