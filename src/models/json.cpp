#include "models/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "models/files.h"
#include "text/strings.h"
#include "text/utf8.h"

namespace kingpost::llama {
namespace {

nlohmann::json parse_json(std::string_view text) {
  if (text.empty()) reject("the file is empty");
  refuse_lfs_pointer(text);
  // The parser would take a zero byte for the end.
  if (text.find('\0') != std::string_view::npos) {
    reject("it has zero bytes, so it is damaged or in UTF-16; JSON must be saved as UTF-8");
  }
  try {
    return nlohmann::json::parse(text.begin(), text.end());
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    // The parser quotes the bytes that it last read, which need not be UTF-8.
    const std::string cause = Utf8Stream().push(what.substr(what.find(' ') + 1));
    reject("the JSON is broken or cut off: {}", shortened(cause, 200));
  }
}

}  // namespace

std::string quote(std::string_view text) { return excerpt(Utf8Stream().push(text), 100); }

void refuse_if_set(const JsonValue& object, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    const std::optional<JsonValue> found = object.find(key);
    if (found && found->is_set()) found->unsupported("this is not supported");
  }
}

std::optional<JsonFile> find_json_file(const std::filesystem::path& path) {
  if (!is_present(path)) return std::nullopt;
  return JsonFile{read_small_file(path), path.string()};
}

void read_json(std::string_view text, const std::string& origin,
               const std::function<void(const JsonValue&)>& read) {
  try {
    read(JsonValue(std::make_shared<const nlohmann::json>(parse_json(text))));
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", origin, error.what());
  }
}

}  // namespace kingpost::llama
