#include "harness/process/source_lines.h"

#include <fmt/core.h>

#include <sstream>

#include "harness/process/tool.h"

namespace kingpost {

std::map<std::uint64_t, std::vector<SourceLine>> source_lines(
    const std::string& library, const std::vector<std::uint64_t>& offsets) {
  std::map<std::uint64_t, std::vector<SourceLine>> found;
  if (offsets.empty() || !is_in_path("addr2line")) return found;
  std::vector<std::string> words{"addr2line", "-a", "-f", "-i", "-C", "--exe=" + library};
  for (const std::uint64_t offset : offsets) words.push_back(fmt::format("{:#x}", offset));
  constexpr double most_seconds = 30;
  std::istringstream lines(run_tool({.argv = words, .seconds = most_seconds}).output);
  std::uint64_t offset = 0;
  for (std::string line, place; std::getline(lines, line);) {
    if (line.starts_with("0x")) {
      offset = std::strtoull(line.c_str(), nullptr, 16);
    } else if (std::getline(lines, place)) {
      const std::size_t colon = place.rfind(':');
      const auto number = static_cast<int>(std::strtol(place.c_str() + colon + 1, nullptr, 10));
      found[offset].push_back({line, number > 0 ? place.substr(0, colon) : "", number});
    }
  }
  return found;
}

}  // namespace kingpost
