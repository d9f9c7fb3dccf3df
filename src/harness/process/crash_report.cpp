#include "harness/process/crash_report.h"

#include <fmt/core.h>

#include <filesystem>

#include "harness/process/source_lines.h"
#include "text/strings.h"

namespace kingpost {
namespace {

/// A sanitizer names the fault first, and ends with a long map of memory. Empty if there is none.
std::string_view sanitizer_report(std::string_view output) {
  constexpr std::size_t most_bytes = 3000;
  const std::size_t summary = output.rfind("\nSUMMARY: ");
  if (summary == std::string_view::npos) return {};
  const std::string_view whole = output.substr(0, output.find('\n', summary + 1));
  std::size_t fault = whole.substr(0, summary).rfind(": runtime error: ");
  if (whole.find("UndefinedBehaviorSanitizer: undefined", summary) == std::string_view::npos) {
    fault = whole.substr(0, summary).rfind("Sanitizer: ");
  }
  if (fault == std::string_view::npos) return {};
  return whole.substr(whole.rfind('\n', fault) + 1, most_bytes);
}

std::string last_lines(std::string_view output) {
  constexpr int most_lines = 20;
  constexpr std::size_t most_bytes = 2000;
  const std::size_t end = output.find_last_not_of(" \r\n") + 1;
  std::size_t begin = end;
  for (int lines = 0; begin > 0 && end - begin < most_bytes; --begin) {
    if (output[begin - 1] == '\n' && ++lines == most_lines) break;
  }
  return std::string(output.substr(begin, end - begin));
}

/// From "OFFSET FILE". A frame has a line for each function that was inlined there.
std::string described_frame(const std::string& frame) {
  const std::uint64_t offset = std::strtoull(frame.c_str(), nullptr, 16);
  const std::filesystem::path library = frame.substr(frame.find(' ') + 1);
  const std::string place = fmt::format("{}+{:#x}", library.filename().string(), offset);
  std::string text;
  auto found = source_lines(library, {offset});
  for (const auto& [function, file, line] : found[offset]) {
    text += fmt::format("\n  in {} at {}", function,
                        line > 0 ? fmt::format("{}:{}", file, line) : place);
  }
  return text.empty() ? "\n  at " + place : text;
}

}  // namespace

std::string last_words_in(std::string_view output) {
  constexpr int most_frames = 12;
  std::string fault;
  std::string frames;
  const std::size_t crash = std::min(output.find(fmt::format("\n{}", fault_mark)),
                                     output.find(fmt::format("\n{}", frame_mark)));
  int count = 0;
  for (const std::string_view line : split(output.substr(std::min(crash, output.size())), "\n")) {
    if (line.starts_with(fault_mark)) fault = fmt::format("; {}", line.substr(fault_mark.size()));
    if (line.starts_with(frame_mark) && ++count <= most_frames) {
      frames += described_frame(std::string(line.substr(frame_mark.size())));
    }
  }
  if (const std::string_view report = sanitizer_report(output); !report.empty()) {
    return fmt::format("{}; a sanitizer reported:\n{}", fault, report);
  }
  const std::string printed = last_lines(output.substr(0, crash));
  if (printed.empty()) return fault + frames;
  return fault + frames + (frames.empty() ? "; it" : "\nIt") + " last printed:\n" + printed;
}

}  // namespace kingpost
