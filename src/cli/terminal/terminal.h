// Standard output and standard error.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace kingpost::cli {

enum class Ink { plain, bold, faint, good, bad, doubtful };

/// Colours text, or leaves it as it is.
struct Palette {
  bool coloured = false;

  std::string operator()(Ink ink, std::string_view text) const;
};

/// Whether the stream is a terminal that can rewrite a line.
bool is_interactive(std::FILE* stream);
int terminal_columns(std::FILE* stream);
/// Colours only on a terminal, and not if NO_COLOR is set.
Palette palette_for(std::FILE* stream);

/// Throws Error if the text cannot be written, unless its reader has merely left.
void show(std::FILE* stream, std::string_view text);

/// These write to standard error, and never throw for it.
void show_status(std::string_view text);
void show_warning(std::string_view message);
void show_error(std::string_view message);

}  // namespace kingpost::cli
