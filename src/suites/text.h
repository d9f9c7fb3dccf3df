// From the bytes of a file to clean lines: the first step of every reader.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "text/strings.h"

namespace kingpost {

constexpr std::size_t max_suite_file_bytes = std::size_t{16} << 20;
constexpr std::ptrdiff_t max_suite_file_lines = 2'000'000;

/// Reads a file or a pipe, and refuses one that is over the limit.
std::string read_bytes(const std::string& path, std::size_t limit = max_suite_file_bytes);

/// Gives UTF-8 with "\n" line ends, without what copying from a web page adds: table bars around
/// lines, no-break spaces and invisible characters. Lines keep their numbers.
std::string decode_text(std::string_view bytes);

/// The text that a reader found no use for, to be reported once.
class PassedOver {
 public:
  /// `line` counts from 1, and never goes back. Blank text is ignored.
  void add(std::size_t line, std::string_view text);

  bool empty() const { return count_ == 0; }
  std::string describe() const;

 private:
  std::size_t count_ = 0;
  std::size_t first_line_ = 0;
  std::size_t last_line_ = 0;
  std::string first_text_;
};

}  // namespace kingpost
