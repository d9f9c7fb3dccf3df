// The JSON of a model's files. Every complaint names its file and its field.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/sizes.h"
#include "text/json_cursor.h"

namespace kingpost::llama {

using JsonValue = JsonCursor<nlohmann::json>;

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
