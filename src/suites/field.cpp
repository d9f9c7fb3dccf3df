#include "suites/field.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "suites/text.h"
#include "suites/values.h"

namespace kingpost {

bool Field::is_null() const { return json_->is_null(); }
bool Field::is_object() const { return json_->is_object(); }
bool Field::is_array() const { return json_->is_array(); }
bool Field::is_text() const { return json_->is_string(); }
bool Field::same_as(const Field& other) const { return *json_ == *other.json_; }

bool Field::has(std::string_view key) const { return is_object() && find(key); }

Field Field::at(std::string_view key) const {
  std::optional<Field> found = find(key);
  if (!found) member(*json_, key).refuse("missing");
  return std::move(*found);
}

std::optional<Field> Field::find(std::string_view key) const {
  expect(is_object(), "an object");
  const auto found = json_->find(std::string(key));
  if (found == json_->end() || found->is_null()) return std::nullopt;
  return member(*found, key);
}

std::optional<Field> Field::find_path(std::initializer_list<std::string_view> keys) const {
  std::optional<Field> found = *this;
  for (const std::string_view key : keys) {
    if (found) found = found->find(key);
  }
  return found;
}

std::vector<Field> Field::members() const {
  expect(is_object(), "an object");
  std::vector<Field> fields;
  for (auto it = json_->begin(); it != json_->end(); ++it) fields.push_back(member(*it, it.key()));
  return fields;
}

std::vector<Field> Field::items() const {
  expect(is_array(), "a list");
  std::vector<Field> fields;
  for (const Json& item : *json_) {
    fields.push_back(child(item, fmt::format("{}[{}]", path_, fields.size())));
  }
  return fields;
}

std::vector<Field> Field::members_of(std::string_view key) const {
  const std::optional<Field> found = find(key);
  return found ? found->members() : std::vector<Field>();
}

std::vector<Field> Field::items_of(std::string_view key) const {
  const std::optional<Field> found = find(key);
  return found ? found->items() : std::vector<Field>();
}

std::vector<Field> Field::members_except(std::initializer_list<std::string_view> keys) const {
  std::vector<Field> fields = members();
  std::erase_if(fields, [&](const Field& field) { return std::ranges::count(keys, field.key()); });
  return fields;
}

void Field::allow_only(std::initializer_list<std::string_view> keys) const {
  const std::vector<Field> others = members_except(keys);
  if (others.empty()) return;
  others.front().refuse("unknown field; the fields here are " + join({keys.begin(), keys.end()}));
}

std::string Field::text() const {
  expect(is_text(), "a string");
  return json_->get<std::string>();
}

bool Field::boolean() const {
  expect(json_->is_boolean(), "true or false");
  return json_->get<bool>();
}

double Field::number() const {
  expect(json_->is_number(), "a number");
  return json_->get<double>();
}

int64_t Field::integer() const {
  expect(json_->is_number(), "a whole number");
  if (json_->is_number_float()) return blame([&] { return to_integer(number()); });
  if (json_->is_number_unsigned() && json_->get<std::uint64_t>() > INT64_MAX) {
    refuse(display() + " overflows 64 bits");
  }
  return json_->get<int64_t>();
}

std::uint64_t Field::unsigned_integer() const {
  if (json_->is_number_unsigned()) return json_->get<std::uint64_t>();
  expect(integer() >= 0, "a whole number that is not negative");
  return static_cast<std::uint64_t>(integer());
}

std::vector<int64_t> Field::integers() const {
  std::vector<int64_t> values;
  for (const Field& item : items()) values.push_back(item.integer());
  return values;
}

std::vector<std::string> Field::texts() const {
  if (!is_array()) return {text()};
  std::vector<std::string> values;
  for (const Field& item : items()) values.push_back(item.text());
  return values;
}

Attribute Field::attribute() const {
  expect(!is_object(), "a boolean, a number, a string or a list of whole numbers");
  if (is_null()) return unset();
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

std::string Field::display() const { return is_text() ? text() : json_->dump(); }

void Field::refuse(std::string_view why, ErrorKind kind) const {
  fail(kind, "{}{}{}", path_, path_.empty() ? "" : ": ", why);
}

Field Field::child(const Json& json, std::string path) const {
  Field field(std::shared_ptr<const Json>(json_, &json));
  field.path_ = std::move(path);
  return field;
}

Field Field::member(const Json& json, std::string_view key) const {
  Field field = child(json, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", shortened(key)));
  field.key_ = key;
  return field;
}

void Field::expect(bool condition, std::string_view wanted) const {
  if (!condition) refuse(fmt::format("expected {}, not {}", wanted, excerpt(json_->dump())));
}

}  // namespace kingpost
