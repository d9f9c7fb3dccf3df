#include "suites/text.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/error.h"
#include "base/sizes.h"
#include "text/encoding.h"

namespace kingpost {
namespace {

using namespace std::string_view_literals;

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

/// Drops the backslash that Markdown puts before its own punctuation. None of these is a JSON
/// escape.
std::string without_markdown_escapes(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 1 < text.size()) {
      ++i;
      if ("_*[]|"sv.find(text[i]) == std::string_view::npos) result += '\\';
    }
    result += text[i];
  }
  return result;
}

/// `| text |` and `| 12 | text |` become `text`, and a table's rule becomes an empty line.
std::string unwrap_row(std::string_view line) {
  std::string_view row = trim(line);
  if (!row.starts_with('|')) return std::string(line);
  if (row.find_first_not_of("|-: ") == std::string_view::npos) return {};
  row.remove_prefix(1);
  if (row.ends_with('|')) row.remove_suffix(1);
  const std::size_t after_number = row.find_first_not_of("0123456789 ");
  if (after_number != std::string_view::npos && row[after_number] == '|') {
    row.remove_prefix(after_number + 1);
  }
  // Indentation beyond the cell's one space of padding means something in YAML.
  if (row.starts_with(' ')) row.remove_prefix(1);
  return without_markdown_escapes(row.substr(0, row.find_last_not_of(" \t") + 1));
}

}  // namespace

std::string read_bytes(const std::string& path, std::size_t limit) {
  const auto cannot_read = [] {
    reject("cannot read it: {}", std::generic_category().message(errno));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             &std::fclose);
  if (!file) cannot_read();
  std::string bytes;
  std::array<char, 1 << 14> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    bytes.append(block.data(), count);
    if (bytes.size() > limit) {
      reject("the file is over the size limit of {}", format_bytes(static_cast<int64_t>(limit)));
    }
  }
  if (std::ferror(file.get()) != 0) cannot_read();
  return bytes;
}

std::string decode_text(std::string_view bytes) {
  std::string text = to_utf8(bytes);
  for (const auto line_end : {"\r\r\n", "\r\n", "\r"}) text = replace_all(text, line_end, "\n");
  for (const auto space : {"\u00A0", "\u2007", "\u202F", "\u3000"}) {
    text = replace_all(text, space, " ");
  }
  for (const auto invisible : {"\uFEFF", "\u200B", "\u200E", "\u2060", "\u00AD", "\x1A"}) {
    text = replace_all(text, invisible, "");
  }
  if (std::ranges::count(text, '\n') > max_suite_file_lines) {
    reject("the file is over the limit of {} lines", max_suite_file_lines);
  }
  std::string result;
  for (const std::string_view line : split(text, "\n")) result.append(unwrap_row(line)) += '\n';
  result.pop_back();
  return result;
}

void PassedOver::add(std::size_t line, std::string_view text) {
  if (trim(text).empty() || line == last_line_) return;
  last_line_ = line;
  if (count_++ > 0) return;
  first_line_ = line;
  first_text_ = excerpt(trim(text));
}

std::string PassedOver::describe() const {
  if (count_ == 1) return fmt::format("passed over text on line {}: {}", first_line_, first_text_);
  return fmt::format("passed over text on {} lines, from line {} ({}) to line {}", count_,
                     first_line_, first_text_, last_line_);
}

}  // namespace kingpost
