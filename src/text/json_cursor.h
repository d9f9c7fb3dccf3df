// A value in a JSON document that knows where it is, so that every complaint names its field.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kingpost/error.h"
#include "kingpost/graph.h"

namespace kingpost {

/// The numbers in an attribute's list, or the bytes in its word. Each use of a value copies it.
constexpr std::size_t max_value_length = 1024;

/// An accessor throws `invalid_argument` if the value is of another kind. A copy keeps the
/// document alive. `Document` is `ordered_json` where the order of keys matters, and `json`, which
/// finds a key without a search, for a model's files.
template <class Document>
class JsonCursor {
 public:
  explicit JsonCursor(std::shared_ptr<const Document> document) : json_(std::move(document)) {}

  /// The last step of the path, for a member of an object.
  const std::string& key() const { return key_; }
  /// Such as "inputs.x.shape[2]".
  const std::string& path() const { return path_; }
  /// The same value, with paths counted from here.
  JsonCursor as_root() const { return JsonCursor(json_); }

  const Document& json() const { return *json_; }

  bool is_null() const;
  bool is_object() const;
  bool is_array() const;
  bool is_text() const;
  /// Whether it is true to Python: not null, false, 0 or empty.
  bool is_set() const;
  bool same_as(const JsonCursor& other) const;

  /// A member that is null counts as missing. Only `has` accepts a value that is no object.
  bool has(std::string_view key) const;
  JsonCursor at(std::string_view key) const;
  std::optional<JsonCursor> find(std::string_view key) const;
  /// Follows keys through nested objects.
  std::optional<JsonCursor> find_path(std::initializer_list<std::string_view> keys) const;

  std::vector<JsonCursor> members() const;
  std::vector<JsonCursor> items() const;
  /// These hold one at a time, for what is as long as a vocabulary.
  void each_member(const std::function<void(const std::string&, const JsonCursor&)>& visit) const;
  void each_item(const std::function<void(const JsonCursor&)>& visit) const;
  /// The members or items of the member `key`, or none if it is missing.
  std::vector<JsonCursor> members_of(std::string_view key) const;
  std::vector<JsonCursor> items_of(std::string_view key) const;

  std::vector<JsonCursor> members_except(std::initializer_list<std::string_view> keys) const;
  void allow_only(std::initializer_list<std::string_view> keys) const;

  const std::string& text() const;
  bool boolean() const;
  double number() const;
  double number(double least, double most) const;
  /// These take 12.0 as well as 12.
  std::int64_t integer() const;
  std::int64_t integer(std::int64_t least, std::int64_t most) const;
  std::uint64_t unsigned_integer() const;
  std::vector<std::int64_t> integers() const;
  /// A list of strings, or one string.
  std::vector<std::string> texts() const;
  /// Null gives the empty list.
  Attribute attribute() const;
  /// A string as it is, and anything else as JSON.
  std::string display() const;

  /// A member's value, or `usual` if it is missing.
  bool flag(std::string_view key, bool usual) const;
  std::string text_or(std::string_view key, std::string_view usual) const;

  [[noreturn]] void refuse(std::string_view why,
                           ErrorKind kind = ErrorKind::invalid_argument) const;
  /// For a sound file that asks for what kingpost does not have.
  [[noreturn]] void unsupported(std::string_view why) const { refuse(why, ErrorKind::unsupported); }

  /// Calls `step`, and puts this field's path before any Error that it throws.
  template <class Step>
  auto blame(const Step& step) const {
    try {
      return step();
    } catch (const Error& error) {
      refuse(error.what(), error.kind());
    }
  }

 private:
  JsonCursor child(const Document& json, std::string path) const;
  JsonCursor member(const Document& json, std::string_view key) const;
  void expect(bool condition, std::string_view wanted) const;
  [[noreturn]] void refuse_kind(std::string_view wanted) const;

  std::shared_ptr<const Document> json_;
  std::string path_;
  std::string key_;
};

extern template class JsonCursor<nlohmann::json>;
extern template class JsonCursor<nlohmann::ordered_json>;

}  // namespace kingpost
