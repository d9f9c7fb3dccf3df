// A document may nest without limit, so nothing here copies, compares or prints a list or an
// object.
#include "models/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "models/files.h"
#include "models/utf8.h"

namespace kingpost::llama {
namespace {

std::string printable(std::string_view text, std::size_t most) {
  std::string shown = Utf8Stream().push(text.substr(0, most));
  for (char& byte : shown) {
    if (static_cast<unsigned char>(byte) < ' ') byte = ' ';
  }
  return text.size() > most ? shown + "..." : shown;
}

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
    reject("the JSON is broken or cut off: {}", printable(what.substr(what.find(' ') + 1), 200));
  }
}

}  // namespace

std::string quote(std::string_view text) { return "'" + printable(text, 100) + "'"; }

bool JsonValue::is_list() const { return json_->is_array(); }
bool JsonValue::is_text() const { return json_->is_string(); }
bool JsonValue::is_object() const { return json_->is_object(); }

bool JsonValue::is_set() const {
  if (json_->is_boolean()) return json_->get<bool>();
  if (json_->is_number()) return number() != 0;
  return is_text() ? !text().empty() : !json_->empty();
}

JsonValue JsonValue::member(const nlohmann::json& json, std::string_view key) const {
  return {json, (path_.empty() ? "" : path_ + ".") + printable(key, 100)};
}

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  expect(json_->is_object(), "an object");
  const auto found = json_->find(std::string(key));
  if (found == json_->end() || found->is_null()) return std::nullopt;
  return member(*found, key);
}

JsonValue JsonValue::at(std::string_view key) const {
  std::optional<JsonValue> found = find(key);
  if (!found) refuse(fmt::format("{} is missing", quote(key)));
  return std::move(*found);
}

void JsonValue::each_member(
    const std::function<void(const std::string&, const JsonValue&)>& visit) const {
  expect(json_->is_object(), "an object");
  for (const auto& [key, value] : json_->get_ref<const nlohmann::json::object_t&>()) {
    visit(key, member(value, key));
  }
}

void JsonValue::each_item(const std::function<void(const JsonValue&)>& visit) const {
  expect(is_list(), "a list");
  for (std::size_t i = 0; i < json_->size(); ++i) {
    visit({(*json_)[i], fmt::format("{}[{}]", path_, i)});
  }
}

const std::string& JsonValue::text() const {
  expect(is_text(), "a string");
  return json_->get_ref<const std::string&>();
}

int64_t JsonValue::integer(int64_t least, int64_t most) const {
  // Doubles count exactly up to 2^53, which no size or offset in a real file reaches.
  const double value = json_->is_number() ? json_->get<double>() : NAN;
  if (value != std::floor(value) || std::abs(value) >= 0x1p53 ||
      value < static_cast<double>(least) || value > static_cast<double>(most)) {
    expect(false, fmt::format("a whole number from {} to {}", least, most));
  }
  return static_cast<int64_t>(value);
}

double JsonValue::number() const {
  expect(json_->is_number(), "a number");
  return json_->get<double>();
}

double JsonValue::number(double least, double most) const {
  const double value = number();
  if (value < least || value > most) {
    expect(false, fmt::format("a number from {} to {}", least, most));
  }
  return value;
}

bool JsonValue::flag(std::string_view key, bool usual) const {
  const std::optional<JsonValue> found = find(key);
  if (!found) return usual;
  found->expect(found->json_->is_boolean(), "true or false");
  return found->json_->get<bool>();
}

std::string JsonValue::text_or(std::string_view key, std::string_view usual) const {
  const std::optional<JsonValue> found = find(key);
  return found ? found->text() : std::string(usual);
}

void JsonValue::expect(bool holds, std::string_view wanted) const {
  if (holds) return;
  const std::string found = is_text()            ? quote(json_->get_ref<const std::string&>())
                            : json_->is_number() ? fmt::format("{}", json_->get<double>())
                                                 : fmt::format("a JSON {}", json_->type_name());
  refuse(fmt::format("expected {}, but found {}", wanted, found));
}

void JsonValue::refuse(std::string_view why) const {
  reject("{}{}{}", path_, path_.empty() ? "" : ": ", why);
}

void JsonValue::unsupported(std::string_view why) const {
  fail(ErrorKind::unsupported, "{}{}{}", path_, path_.empty() ? "" : ": ", why);
}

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
    const nlohmann::json document = parse_json(text);
    read({document, ""});
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", origin, error.what());
  }
}

}  // namespace kingpost::llama
