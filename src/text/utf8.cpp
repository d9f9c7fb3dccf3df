#include "text/utf8.h"

#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>

namespace kingpost {
namespace {

const std::uint8_t* units_of(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

std::int32_t longest_character_in(std::string_view text) {
  return static_cast<std::int32_t>(std::min<std::size_t>(text.size(), U8_MAX_LENGTH));
}

}  // namespace

Utf8Character first_character(std::string_view text) {
  const std::uint8_t* units = units_of(text);
  const std::int32_t length = longest_character_in(text);
  std::int32_t end = 0;
  UChar32 code = 0;
  U8_NEXT(units, end, length, code);
  return {code, static_cast<std::size_t>(end)};
}

Utf8Character last_character(std::string_view text) {
  const std::int32_t length = longest_character_in(text);
  const std::uint8_t* units = units_of(text.substr(text.size() - length));
  std::int32_t begin = length;
  UChar32 code = 0;
  U8_PREV(units, 0, begin, code);
  return {code, static_cast<std::size_t>(length - begin)};
}

std::size_t find_invalid_utf8(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    const Utf8Character character = first_character(text.substr(at));
    if (character.code < 0) return at;
    at += character.size;
  }
  return std::string_view::npos;
}

std::string Utf8Stream::push(std::string_view bytes) {
  held_ += bytes;
  const std::uint8_t* units = units_of(held_);
  auto whole = static_cast<std::int32_t>(held_.size());
  U8_TRUNCATE_IF_INCOMPLETE(units, 0, whole);
  return take(whole);
}

std::string Utf8Stream::finish() { return take(static_cast<std::int32_t>(held_.size())); }

std::string Utf8Stream::take(std::int32_t count) {
  std::string text;
  icu::UnicodeString::fromUTF8({held_.data(), count}).toUTF8String(text);
  held_.erase(0, count);
  return text;
}

}  // namespace kingpost
