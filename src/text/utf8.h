// UTF-8, whose characters a tokenizer's tokens may cut in two.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kingpost {

struct Utf8Character {
  /// Negative for bytes that make no character.
  std::int32_t code = 0;
  /// In bytes, and at least 1.
  std::size_t size = 1;
};

/// For these, `text` must not be empty.
Utf8Character first_character(std::string_view text);
Utf8Character last_character(std::string_view text);

/// The offset of the first byte that is not part of a whole character, or npos.
std::size_t find_invalid_utf8(std::string_view text);

/// Turns bytes into whole characters. What can never become one gives U+FFFD.
class Utf8Stream {
 public:
  /// Gives the characters that `bytes` completes, and holds back an unfinished one.
  std::string push(std::string_view bytes);
  std::string finish();

 private:
  std::string take(std::int32_t count);

  std::string held_;
};

}  // namespace kingpost
