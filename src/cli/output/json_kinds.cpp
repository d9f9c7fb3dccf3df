#include "cli/output/json_kinds.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "history/results_file.h"
#include "history/schema.h"

namespace kingpost::cli {
namespace {

bool has_fields(const Json& document, std::initializer_list<const char*> keys) {
  return std::ranges::all_of(keys, [&](const char* key) { return document.contains(key); });
}

/// The JSON of `info` or `list`. It holds no case's measurements, so any `--json` may replace it.
bool is_description(const Json& document) {
  return has_fields(document, {"environment", "isas", "backends"}) ||
         (has_fields(document, {"environment", "cases"}) && !document.contains("protocol") &&
          !document.contains("steps") &&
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

OutputKind description_kind() {
  return document_kind("the JSON of 'kingpost info' or 'kingpost list'", is_description);
}

OutputKind results_kind() {
  return document_kind("a results file of schema 1", [](const Json& document) {
    return has_fields(document, {"environment", "results"}) && document["results"].is_array() &&
           document["environment"].contains("cpu");
  });
}

OutputKind tuning_kind() {
  return document_kind("the JSON of 'kingpost tune'", [](const Json& document) {
    return has_fields(document, {"environment", "protocol", "geomean_speedup"});
  });
}

OutputKind profile_kind() {
  return document_kind("the JSON of 'kingpost profile'", [](const Json& document) {
    return has_fields(document, {"environment", "steps", "groups"});
  });
}

OutputKind listing_kind() {
  return document_kind("the JSON of 'kingpost history'", [](const Json& document) {
    return document.size() == 2 && document.contains("runs");
  });
}

OutputKind comparison_kind() {
  return document_kind("the JSON of 'kingpost compare'", [](const Json& document) {
    return has_fields(document, {"base", "head", "fails", "changes"});
  });
}

}  // namespace kingpost::cli
