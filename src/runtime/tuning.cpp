#include "runtime/tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "base/error.h"
#include "runtime/backend.h"

namespace kingpost {
namespace {

constexpr std::string_view tuning_heading = "kingpost-tuning";
constexpr std::string_view tuning_format = "1";
constexpr std::string_view tuning_legend =
    "# code | back end | device | instruction set | threads | problem | kernel | knobs";
constexpr std::string_view own_code_prefix = "kingpost ";

/// Without blanks at either end, and with one space for each run of them inside.
std::string squeezed(std::string_view text) {
  std::string result;
  bool gap = false;
  for (const char c : text) {
    const bool blank = static_cast<unsigned char>(c) <= ' ';
    if (!blank && gap && !result.empty()) result += ' ';
    if (!blank) result += c;
    gap = blank;
  }
  return result;
}

std::vector<std::string> squeezed_parts(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(squeezed(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

int64_t tuning_number(const std::string& text, std::string_view what) {
  int64_t value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || stop != text.data() + text.size()) {
    reject("{} is not a whole number", what);
  }
  return value;
}

KnobValues parse_knobs(const std::string& text) {
  KnobValues knobs;
  if (text.empty()) return knobs;
  for (const std::string& setting : squeezed_parts(text, ',')) {
    const std::vector<std::string> sides = squeezed_parts(setting, '=');
    if (sides.size() != 2 || sides[0].empty()) reject("a knob is not written NAME=VALUE");
    if (!knobs.emplace(sides[0], tuning_number(sides[1], "a knob's value")).second) {
      reject("a knob is set twice");
    }
  }
  return knobs;
}

TuningFile::Entry parse_tuning_entry(const std::string& line) {
  constexpr std::size_t fields = 8;
  const std::vector<std::string> parts = squeezed_parts(line, '|');
  if (parts.size() != fields) reject("an entry has {} fields, not {}", fields, parts.size());
  const DeviceInfo device{.backend = parts[1],
                          .device = parts[2],
                          .isa = parts[3],
                          .threads = static_cast<int>(std::clamp<int64_t>(
                              tuning_number(parts[4], "the number of threads"), 0, 1 << 30))};
  if (parts[0].empty() || parts[5].empty() || parts[6].empty()) {
    reject("the code, the problem or the kernel is missing");
  }
  return {{parts[0], tuning_machine(device), parts[5]}, {parts[6], parse_knobs(parts[7])}};
}

void check_tuning_heading(const std::string& line, const std::string& origin) {
  const std::vector<std::string> words = squeezed_parts(line, ' ');
  if (words.size() != 2 || words[0] != tuning_heading) {
    reject("{} is not a tuning file, which is UTF-8 text that starts with '{} {}'", origin,
           tuning_heading, tuning_format);
  }
  if (words[1] != tuning_format) {
    reject("{} has the tuning format {:.20}, and this kingpost reads format {}", origin, words[1],
           tuning_format);
  }
}

/// Takes the first line off `text`, whichever system's line ends it has.
std::string_view take_tuning_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

void warn_of_other_versions(const TuningFile& file, const std::string& machine,
                            const Choices& winners, const std::string& path) {
  const auto stale = std::ranges::count_if(file.entries(machine), [&](const auto& entry) {
    return entry.key.code.starts_with(own_code_prefix) && !winners.contains(entry.key.problem);
  });
  if (stale == 0) return;
  warn_of_tuning(fmt::format("{}: ignoring {} stale {} from a version other than {}; tune again",
                             path, stale, stale == 1 ? "winner" : "winners", own_tuning_code()));
}

}  // namespace

std::string knobs_text(const KnobValues& knobs) {
  std::string text;
  for (const auto& [name, value] : knobs) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, value);
  }
  return text;
}

std::string own_tuning_code() { return fmt::format("{}{}", own_code_prefix, version()); }

std::string tuning_field(std::string_view text) {
  std::string field = squeezed(text);
  std::ranges::replace(field, '|', '/');
  return field;
}

std::string tuning_machine(const DeviceInfo& device) {
  return fmt::format("{} | {} | {} | {}", tuning_field(device.backend), tuning_field(device.device),
                     tuning_field(device.isa), device.threads);
}

TuningFile TuningFile::read(const std::string& path) {
  constexpr std::uintmax_t largest = 256 << 20;
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);
  if (error) reject("cannot read the tuning file {}: {}", path, error.message());
  if (bytes > largest) reject("{} is too large to be a tuning file", path);
  std::ifstream stream(path, std::ios::binary);
  if (!stream) {
    reject("cannot read the tuning file {}: {}", path, std::generic_category().message(errno));
  }
  return TuningFile(std::string(std::istreambuf_iterator<char>(stream), {}), path);
}

TuningFile::TuningFile(std::string_view text, const std::string& origin) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.substr(0, 4).find('\0') != std::string_view::npos) {
    reject("{} is not a tuning file, or is saved as UTF-16 or UTF-32; save it as UTF-8", origin);
  }
  bool headed = false;
  int damaged = 0;
  while (!text.empty()) {
    std::string_view written = take_tuning_line(text);
    if (written.starts_with(byte_order_mark)) written.remove_prefix(byte_order_mark.size());
    Line& line = lines_.emplace_back(Line{std::string(written)});
    const std::string content = squeezed(written);
    if (content.empty() || content.starts_with('#')) continue;
    // Files that were joined end to end have several headings.
    if (!headed || content.starts_with(tuning_heading)) {
      check_tuning_heading(content, origin);
      headed = true;
      continue;
    }
    try {
      line.entry = parse_tuning_entry(content);
    } catch (const Error& error) {
      if (++damaged > 1) continue;
      damage_ = fmt::format("{}: ignoring line {}, which is damaged: {}", origin, lines_.size(),
                            error.what());
    }
  }
  if (damaged > 1) damage_ += fmt::format(" ({} lines are damaged in all)", damaged);
  if (headed) return;
  if (!origin.empty()) damage_ = fmt::format("{} is empty, so it has no winners", origin);
  lines_.push_back({fmt::format("{} {}", tuning_heading, tuning_format)});
  lines_.push_back({std::string(tuning_legend)});
}

std::vector<TuningFile::Entry> TuningFile::entries(const std::string& machine) const {
  std::vector<Entry> found;
  for (const Line& line : lines_) {
    if (line.entry && line.entry->key.machine == machine) found.push_back(*line.entry);
  }
  return found;
}

bool TuningFile::has_entries() const {
  return std::ranges::any_of(lines_, [](const Line& line) { return line.entry.has_value(); });
}

Choices TuningFile::choices(const std::string& code, const std::string& machine) const {
  Choices found;
  for (const auto& [key, choice] : entries(machine)) {
    if (key.code == code) found[key.problem] = choice;
  }
  return found;
}

void TuningFile::put(const Entry& entry) {
  const auto& [key, choice] = entry;
  erase(key);
  std::string text = fmt::format("{} | {} | {} | {} |", key.code, key.machine, key.problem,
                                 tuning_field(choice.kernel));
  if (!choice.knobs.empty()) text += ' ' + knobs_text(choice.knobs);
  lines_.push_back({std::move(text), entry});
}

void TuningFile::erase(const TuningKey& key) {
  std::erase_if(lines_, [&](const Line& line) { return line.entry && line.entry->key == key; });
}

std::string TuningFile::text() const {
  std::string text;
  for (const Line& line : lines_) text += line.text + '\n';
  return text;
}

void warn_of_tuning(const std::string& message) {
  // A file's words must not steer the terminal.
  const std::string quoted = fmt::format("{:?}", squeezed(message));
  const std::string shown = quoted.substr(1, quoted.size() - 2);
  std::fputs(fmt::format("kingpost: warning: {}\n", shown).c_str(), stderr);
}

std::shared_ptr<const Tuning> Tuning::load(const std::string& path, const DeviceInfo& device) {
  try {
    const TuningFile file = TuningFile::read(path);
    const std::string machine = tuning_machine(device);
    Choices winners = file.choices(own_tuning_code(), machine);
    if (!file.damage().empty()) warn_of_tuning(file.damage());
    if (file.has_entries() && file.entries(machine).empty()) {
      warn_of_tuning(fmt::format("{} has no winners for this machine ({})", path, machine));
    }
    warn_of_other_versions(file, machine, winners, path);
    return winners.empty() ? nullptr : std::make_shared<const Tuning>(std::move(winners), path);
  } catch (const Error& error) {
    warn_of_tuning(fmt::format("{}. It is ignored", error.what()));
    return nullptr;
  }
}

const Choice* Tuning::find(const std::string& problem) const {
  const auto found = winners_.find(problem);
  return found == winners_.end() ? nullptr : &found->second;
}

void Tuning::report_stale(const std::string& problem, std::string_view reason) const {
  const std::lock_guard lock(reporting_);
  if (!reported_.insert(problem).second) return;
  warn_of_tuning(fmt::format("{}: ignoring a stale winner: {} (for {})", origin_, reason, problem));
}

}  // namespace kingpost
