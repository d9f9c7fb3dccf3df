// A model's file may nest without limit, so a complaint never prints a list or an object.
#include "text/json_cursor.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/strings.h"

namespace kingpost {

template <class Document>
bool JsonCursor<Document>::is_null() const {
  return json_->is_null();
}
template <class Document>
bool JsonCursor<Document>::is_object() const {
  return json_->is_object();
}
template <class Document>
bool JsonCursor<Document>::is_array() const {
  return json_->is_array();
}
template <class Document>
bool JsonCursor<Document>::is_text() const {
  return json_->is_string();
}

template <class Document>
bool JsonCursor<Document>::is_set() const {
  if (json_->is_boolean()) return boolean();
  if (json_->is_number()) return number() != 0;
  return is_text() ? !text().empty() : !json_->empty();
}

template <class Document>
bool JsonCursor<Document>::same_as(const JsonCursor& other) const {
  return *json_ == *other.json_;
}

template <class Document>
bool JsonCursor<Document>::has(std::string_view key) const {
  return is_object() && find(key);
}

template <class Document>
JsonCursor<Document> JsonCursor<Document>::at(std::string_view key) const {
  std::optional<JsonCursor> found = find(key);
  if (!found) member(*json_, key).refuse("missing");
  return std::move(*found);
}

template <class Document>
std::optional<JsonCursor<Document>> JsonCursor<Document>::find(std::string_view key) const {
  expect(is_object(), "an object");
  const auto found = json_->find(std::string(key));
  if (found == json_->end() || found->is_null()) return std::nullopt;
  return member(*found, key);
}

template <class Document>
std::optional<JsonCursor<Document>> JsonCursor<Document>::find_path(
    std::initializer_list<std::string_view> keys) const {
  std::optional<JsonCursor> found = *this;
  for (const std::string_view key : keys) {
    if (found) found = found->find(key);
  }
  return found;
}

template <class Document>
void JsonCursor<Document>::each_member(
    const std::function<void(const std::string&, const JsonCursor&)>& visit) const {
  expect(is_object(), "an object");
  for (auto it = json_->begin(); it != json_->end(); ++it) visit(it.key(), member(*it, it.key()));
}

template <class Document>
void JsonCursor<Document>::each_item(const std::function<void(const JsonCursor&)>& visit) const {
  expect(is_array(), "a list");
  for (std::size_t i = 0; i < json_->size(); ++i) {
    visit(child((*json_)[i], fmt::format("{}[{}]", path_, i)));
  }
}

template <class Document>
std::vector<JsonCursor<Document>> JsonCursor<Document>::members() const {
  std::vector<JsonCursor> fields;
  each_member(
      [&](const std::string& /*key*/, const JsonCursor& field) { fields.push_back(field); });
  return fields;
}

template <class Document>
std::vector<JsonCursor<Document>> JsonCursor<Document>::items() const {
  std::vector<JsonCursor> fields;
  each_item([&](const JsonCursor& field) { fields.push_back(field); });
  return fields;
}

template <class Document>
std::vector<JsonCursor<Document>> JsonCursor<Document>::members_of(std::string_view key) const {
  const std::optional<JsonCursor> found = find(key);
  return found ? found->members() : std::vector<JsonCursor>();
}

template <class Document>
std::vector<JsonCursor<Document>> JsonCursor<Document>::items_of(std::string_view key) const {
  const std::optional<JsonCursor> found = find(key);
  return found ? found->items() : std::vector<JsonCursor>();
}

template <class Document>
std::vector<JsonCursor<Document>> JsonCursor<Document>::members_except(
    std::initializer_list<std::string_view> keys) const {
  std::vector<JsonCursor> fields = members();
  std::erase_if(fields,
                [&](const JsonCursor& field) { return std::ranges::count(keys, field.key()); });
  return fields;
}

template <class Document>
void JsonCursor<Document>::allow_only(std::initializer_list<std::string_view> keys) const {
  const std::vector<JsonCursor> others = members_except(keys);
  if (others.empty()) return;
  others.front().refuse("unknown field; the fields here are " + join({keys.begin(), keys.end()}));
}

template <class Document>
const std::string& JsonCursor<Document>::text() const {
  expect(is_text(), "a string");
  return json_->template get_ref<const std::string&>();
}

template <class Document>
bool JsonCursor<Document>::boolean() const {
  expect(json_->is_boolean(), "true or false");
  return json_->template get<bool>();
}

template <class Document>
double JsonCursor<Document>::number() const {
  expect(json_->is_number(), "a number");
  return json_->template get<double>();
}

template <class Document>
double JsonCursor<Document>::number(double least, double most) const {
  const double value = number();
  if (value < least || value > most) {
    refuse_kind(fmt::format("a number from {} to {}", least, most));
  }
  return value;
}

template <class Document>
int64_t JsonCursor<Document>::integer() const {
  expect(json_->is_number(), "a whole number");
  if (json_->is_number_float()) {
    // Beyond this, a double does not hold every whole number.
    if (std::abs(number()) > 0x1p53) {
      refuse(fmt::format("{} overflows the range of a size", number()));
    }
    expect(std::trunc(number()) == number(), "a whole number");
  }
  if (json_->is_number_unsigned() && json_->template get<std::uint64_t>() > INT64_MAX) {
    refuse(display() + " overflows 64 bits");
  }
  return json_->template get<int64_t>();
}

template <class Document>
int64_t JsonCursor<Document>::integer(int64_t least, int64_t most) const {
  const int64_t value = integer();
  if (value < least || value > most) {
    refuse_kind(fmt::format("a whole number from {} to {}", least, most));
  }
  return value;
}

template <class Document>
std::uint64_t JsonCursor<Document>::unsigned_integer() const {
  if (json_->is_number_unsigned()) return json_->template get<std::uint64_t>();
  expect(integer() >= 0, "a whole number that is not negative");
  return static_cast<std::uint64_t>(integer());
}

template <class Document>
std::vector<int64_t> JsonCursor<Document>::integers() const {
  std::vector<int64_t> values;
  for (const JsonCursor& item : items()) values.push_back(item.integer());
  return values;
}

template <class Document>
std::vector<std::string> JsonCursor<Document>::texts() const {
  if (!is_array()) return {text()};
  std::vector<std::string> values;
  for (const JsonCursor& item : items()) values.push_back(item.text());
  return values;
}

template <class Document>
Attribute JsonCursor<Document>::attribute() const {
  expect(!is_object(), "a boolean, a number, a string or a list of whole numbers");
  if (is_null()) return std::vector<int64_t>();
  if (is_array() && json_->size() > max_value_length) {
    refuse(fmt::format("a list is over the limit of {} numbers", max_value_length));
  }
  if (is_array()) return integers();
  if (is_text() && text().size() > max_value_length) {
    refuse(fmt::format("a word is over the limit of {} bytes", max_value_length));
  }
  if (is_text()) return text();
  if (json_->is_boolean()) return boolean();
  if (json_->is_number_float()) return number();
  return integer();
}

template <class Document>
std::string JsonCursor<Document>::display() const {
  return is_text() ? text() : json_->dump();
}

template <class Document>
bool JsonCursor<Document>::flag(std::string_view key, bool usual) const {
  const std::optional<JsonCursor> found = find(key);
  return found ? found->boolean() : usual;
}

template <class Document>
std::string JsonCursor<Document>::text_or(std::string_view key, std::string_view usual) const {
  const std::optional<JsonCursor> found = find(key);
  return found ? found->text() : std::string(usual);
}

template <class Document>
void JsonCursor<Document>::refuse(std::string_view why, ErrorKind kind) const {
  fail(kind, "{}{}{}", path_, path_.empty() ? "" : ": ", why);
}

template <class Document>
JsonCursor<Document> JsonCursor<Document>::child(const Document& json, std::string path) const {
  JsonCursor field(std::shared_ptr<const Document>(json_, &json));
  field.path_.swap(path);
  return field;
}

template <class Document>
JsonCursor<Document> JsonCursor<Document>::member(const Document& json,
                                                  std::string_view key) const {
  JsonCursor field =
      child(json, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", shortened(key)));
  field.key_ = key;
  return field;
}

template <class Document>
void JsonCursor<Document>::expect(bool condition, std::string_view wanted) const {
  if (!condition) refuse_kind(wanted);
}

template <class Document>
void JsonCursor<Document>::refuse_kind(std::string_view wanted) const {
  const std::string found = is_array()    ? "a list"
                            : is_object() ? "an object"
                                          : excerpt(json_->dump());
  refuse(fmt::format("expected {}, not {}", wanted, found));
}

template class JsonCursor<nlohmann::json>;
template class JsonCursor<nlohmann::ordered_json>;

}  // namespace kingpost
