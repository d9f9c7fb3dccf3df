#include "cli/terminal/text.h"

#include <fmt/core.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <cctype>

#include "text/utf8.h"

namespace kingpost::cli {
namespace {

struct Character {
  std::string_view bytes;
  UChar32 code = 0;  ///< 0, a control character, for bytes that are not UTF-8.
};

Character take_character(std::string_view& text) {
  const auto [code, size] = first_character(text);
  const Character taken{text.substr(0, size), std::max(code, 0)};
  text.remove_prefix(size);
  return taken;
}

bool is_control(UChar32 code) {
  return (U_GET_GC_MASK(code) & (U_GC_CC_MASK | U_GC_ZL_MASK | U_GC_ZP_MASK)) != 0 ||
         u_hasBinaryProperty(code, UCHAR_BIDI_CONTROL) != 0;
}

int columns_of(UChar32 code) {
  if ((U_GET_GC_MASK(code) & (U_GC_MN_MASK | U_GC_ME_MASK | U_GC_CF_MASK)) != 0) return 0;
  const int width = u_getIntPropertyValue(code, UCHAR_EAST_ASIAN_WIDTH);
  return width == U_EA_WIDE || width == U_EA_FULLWIDTH ? 2 : 1;
}

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), parts.back().size() + 1));
  }
  return parts;
}

std::string wrap_line(std::string_view line, int indent, int hang) {
  std::string lines(indent, ' ');
  int column = indent;
  bool fresh = true;
  for (const std::string_view word : split_at(line, ' ')) {
    const int width = display_width(word);
    if (!fresh && column + 1 + width > page_width) {
      column = indent + hang;
      lines += '\n' + std::string(column, ' ');
    } else if (!fresh) {
      lines += ' ';
      ++column;
    }
    lines += word;
    column += width;
    fresh = false;
  }
  return lines + '\n';
}

std::string single_quoted(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

}  // namespace

std::string printable(std::string_view text, std::string_view kept) {
  std::string shown;
  while (!text.empty()) {
    const auto [bytes, code] = take_character(text);
    if (!is_control(code) || kept.find(bytes) != std::string_view::npos) {
      shown += bytes;
    } else {
      for (const unsigned char byte : bytes) shown += fmt::format("\\x{:02x}", byte);
    }
  }
  return shown;
}

int display_width(std::string_view text) {
  int width = 0;
  while (!text.empty()) width += columns_of(take_character(text).code);
  return width;
}

std::string clip(std::string_view text, int width) {
  if (display_width(text) <= width) return std::string(text);
  std::string kept;
  for (int used = 3; !text.empty();) {
    const auto [bytes, code] = take_character(text);
    used += columns_of(code);
    if (used > width) break;
    kept += bytes;
  }
  return kept + "...";
}

std::string wrap(std::string_view text, int indent, int hang) {
  std::string lines;
  for (const std::string_view line : split_at(text, '\n')) {
    lines += wrap_line(printable(line), indent, hang);
  }
  return lines;
}

std::string indent_lines(std::string_view text, int indent) {
  std::string lines;
  for (const std::string_view line : split_at(text, '\n')) {
    std::string spaced(line);
    std::replace(spaced.begin(), spaced.end(), '\t', ' ');
    lines += std::string(line.empty() ? 0 : indent, ' ') + printable(spaced) + '\n';
  }
  return lines;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (part.empty()) continue;
    if (!joined.empty()) joined += separator;
    joined += part;
  }
  return joined;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string shell_quote(std::string_view text) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-+=./,:@%").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);

  // Not every /bin/sh has $'...'. A substitution drops the line ends that it finishes with.
  const std::string_view start = text.substr(0, text.find_last_not_of('\n') + 1);
  if (printable(start) == start) return single_quoted(text);
  std::string spelled;
  for (std::string_view rest = start; !rest.empty();) {
    const auto [bytes, code] = take_character(rest);
    if (code != '\\' && !is_control(code)) {
      spelled += bytes;
    } else {
      for (const unsigned char byte : bytes) spelled += fmt::format("\\0{:03o}", byte);
    }
  }
  return fmt::format("\"$(printf %b {})\"{}", single_quoted(spelled),
                     start == text ? "" : single_quoted(text.substr(start.size())));
}

}  // namespace kingpost::cli
