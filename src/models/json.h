// The JSON of a model's files. Every complaint names its file and its field.
#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/sizes.h"
#include "kingpost/error.h"

namespace kingpost::llama {

/// A view of one value. An accessor throws if the value is of another kind.
class JsonValue {
 public:
  JsonValue(const nlohmann::json& json, std::string path) : json_(&json), path_(std::move(path)) {}

  bool is_list() const;
  bool is_text() const;
  bool is_object() const;
  /// Whether it is true to Python: not null, false, 0 or empty.
  bool is_set() const;

  /// A member that is null counts as missing.
  std::optional<JsonValue> find(std::string_view key) const;
  JsonValue at(std::string_view key) const;
  /// These visit one at a time, because a vocabulary is long.
  void each_member(const std::function<void(const std::string&, const JsonValue&)>& visit) const;
  void each_item(const std::function<void(const JsonValue&)>& visit) const;

  const std::string& text() const;
  /// Takes 12.0 as well as 12.
  int64_t integer(int64_t least, int64_t most) const;
  double number() const;
  double number(double least, double most) const;

  /// A member's value, or `usual` if it is missing.
  bool flag(std::string_view key, bool usual) const;
  std::string text_or(std::string_view key, std::string_view usual) const;

  [[noreturn]] void refuse(std::string_view why) const;
  /// For a sound file that asks for what kingpost does not have.
  [[noreturn]] void unsupported(std::string_view why) const;

 private:
  JsonValue member(const nlohmann::json& json, std::string_view key) const;
  void expect(bool holds, std::string_view wanted) const;

  const nlohmann::json* json_;
  std::string path_;
};

/// Refuses the first of those members that is set.
void refuse_if_set(const JsonValue& object, std::initializer_list<std::string_view> keys);

struct JsonFile {
  std::string text;
  /// Names it in errors.
  std::string origin;
};

/// Empty if nothing has that name.
std::optional<JsonFile> find_json_file(const std::filesystem::path& path);

/// Parses `text` and calls `read` on it. `origin` is put before any error from either.
void read_json(std::string_view text, const std::string& origin,
               const std::function<void(const JsonValue&)>& read);

/// Text from a file, in quotes, and short and safe enough for a message.
std::string quote(std::string_view text);

}  // namespace kingpost::llama
