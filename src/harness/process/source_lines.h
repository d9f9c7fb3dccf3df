// From addresses in a library to its source, by binutils' addr2line.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace kingpost {

struct SourceLine {
  std::string function;
  /// Empty, and 0, if the library does not say.
  std::string file;
  int line = 0;
};

/// For each offset, the function that it lies in and then those that this was inlined into. Empty
/// if addr2line is missing.
std::map<std::uint64_t, std::vector<SourceLine>> source_lines(
    const std::string& library, const std::vector<std::uint64_t>& offsets);

}  // namespace kingpost
