#include "text/strings.h"

#include <unicode/utf8.h>

#include <algorithm>

namespace kingpost {

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\n\f\v";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (auto at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.push_back(text);
  return parts;
}

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  std::string result;
  for (const std::string& word : words) {
    if (&word != words.data()) result += separator;
    result += word;
  }
  return result;
}

std::string shortened(std::string_view text, std::size_t longest) {
  if (text.size() <= longest) return std::string(text);
  std::size_t end = longest - 3;
  while (end > 0 && U8_IS_TRAIL(text[end])) --end;
  return std::string(text.substr(0, end)) + "...";
}

std::string excerpt(std::string_view text, std::size_t longest) {
  std::string shown = shortened(text, longest);
  std::ranges::replace_if(
      shown, [](unsigned char byte) { return byte < ' '; }, ' ');
  return "'" + shown + "'";
}

}  // namespace kingpost
