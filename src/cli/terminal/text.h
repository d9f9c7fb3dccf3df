// Text for a terminal. Names and messages come from users' files and programs, and pass through
// `printable` on their way there.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kingpost::cli {

constexpr int page_width = 100;

/// Spells out control characters, line ends among them, and bytes that are not UTF-8: "\x1b".
/// The characters in `kept` stay as they are.
std::string printable(std::string_view text, std::string_view kept = "");

/// The columns that printable text takes.
int display_width(std::string_view text);

/// Printable text cut to `width` columns, ending in "..." if any was lost.
std::string clip(std::string_view text, int width);

/// Printable lines that each end in a newline. The first starts with `indent` spaces, and those
/// that continue it with `hang` more. Lines break only at spaces, so a name stays whole.
std::string wrap(std::string_view text, int indent = 0, int hang = 0);

/// Printable, indented lines that keep their layout, as a compiler's or a plan's must.
std::string indent_lines(std::string_view text, int indent);

std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// "1 case", "2 cases".
std::string counted(std::int64_t count, std::string_view noun);

/// One word that any POSIX shell reads back as `text`. Its only control characters are the line
/// ends that `text` finishes with.
std::string shell_quote(std::string_view text);

}  // namespace kingpost::cli
