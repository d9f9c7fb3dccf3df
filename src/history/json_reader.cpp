#include "history/json_reader.h"

#include "base/error.h"
#include "suites/json_builder.h"
#include "suites/text.h"

namespace kingpost {
namespace {

class StrictJsonEvents final : public JsonEvents {
 public:
  using JsonEvents::JsonEvents;

  bool parse_error(std::size_t /*place*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view words = error.what();
    reject("it is not JSON:{}", shortened(words.substr(words.find(']') + 1), 300));
  }
};

Json build_json(std::string_view text, JsonScope scope) {
  JsonBuilder builder(scope);
  StrictJsonEvents events(builder);
  if (!Json::sax_parse(text, &events)) reject("{}", builder.fault());
  return builder.take();
}

}  // namespace

Json read_json(std::string_view text) { return build_json(text, JsonScope::whole); }

Json read_json_outline(std::string_view text) { return build_json(text, JsonScope::outline); }

}  // namespace kingpost
