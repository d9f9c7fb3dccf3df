#include "harness/profile/kernel_profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "harness/failure.h"
#include "harness/files.h"
#include "harness/process/process.h"
#include "harness/process/source_lines.h"
#include "harness/process/tool.h"
#include "text/strings.h"

namespace kingpost {
namespace {

using Shares = std::map<std::uint64_t, double>;

void keep_hottest(std::vector<HotSpot>& spots, std::size_t most) {
  constexpr double least_share = 0.005;
  std::ranges::stable_sort(spots, std::greater(), &HotSpot::share);
  std::erase_if(spots, [](const HotSpot& spot) { return spot.share < least_share; });
  spots.resize(std::min(spots.size(), most));
}

/// A line of an intrinsic's header says less than the line that called it.
bool is_system_file(std::string_view file) {
  return file.empty() || file.starts_with("/usr/") || file.ends_with("kingpost/kernel.h") ||
         file.find("/lib/gcc/") != file.npos || file.find("/lib/clang/") != file.npos ||
         file.find("/include/c++/") != file.npos;
}

std::uint64_t load_address(pid_t process, const std::string& library) {
  std::ifstream maps(fmt::format("/proc/{}/maps", process));
  for (std::string line; std::getline(maps, line);) {
    if (line.ends_with(library)) return std::strtoull(line.c_str(), nullptr, 16);
  }
  return 0;
}

/// A line for each sample. perf takes the clock in place of cycles where there are no counters.
std::string record_samples(pid_t process, const std::function<void()>& loop) {
  constexpr Limits limits{.seconds = 60};
  const std::string folder = unique_path_in(cache_folder());
  // The shell runs once perf is counting, and perf ends with it.
  Process perf({.argv = {"perf", "record", "--quiet", "--no-buildid-cache", "--freq=4000",
                         "--output=" + folder + "/data", fmt::format("--pid={}", process), "--",
                         "sh", "-c", "echo >&3; read line <&3"},
                .scratch = folder});
  perf.read_line(limits);
  loop();
  perf.write("\n", limits);
  perf.wait(limits);
  return run_tool({{"perf", "script", "--input=" + folder + "/data", "--fields=event,ip,sym,dso"}})
      .output;
}

/// The stretch of so many instructions that has the most samples, without its idle ends.
std::vector<HotSpot> hottest_stretch(const std::string& library, const Shares& shares) {
  constexpr std::ptrdiff_t length = 32;
  constexpr std::uint64_t reach = 4096;
  const std::uint64_t peak =
      std::ranges::max_element(shares, {}, &Shares::value_type::second)->first;
  // From a sampled address, since an instruction is known to start there.
  const std::uint64_t start = shares.lower_bound(peak - std::min(peak, reach))->first;
  std::istringstream lines(
      run_tool({{"objdump", "--disassemble", "--demangle", "--no-show-raw-insn",
                 fmt::format("--start-address={}", start),
                 fmt::format("--stop-address={}", peak + reach), library}})
          .output);
  std::vector<HotSpot> all;
  std::vector<double> sums{0};
  for (std::string line; std::getline(lines, line);) {
    const std::size_t colon = line.find(":\t");
    if (colon == std::string::npos) continue;
    const std::uint64_t offset = std::strtoull(line.c_str(), nullptr, 16);
    std::ranges::replace(line, '\t', ' ');
    all.push_back({std::string(trim(line.substr(colon + 2, line.find(" <") - colon - 2))),
                   shares.contains(offset) ? shares.at(offset) : 0, "", 0, offset});
    sums.push_back(sums.back() + all.back().share);
  }
  const auto end_of = [&](std::ptrdiff_t first) {
    return std::min(first + length, std::ssize(all));
  };
  std::ptrdiff_t best = 0;
  for (std::ptrdiff_t first = 0; first < std::ssize(all); ++first) {
    if (sums[end_of(first)] - sums[first] > sums[end_of(best)] - sums[best]) best = first;
  }
  std::vector<HotSpot> stretch(all.begin() + best, all.begin() + end_of(best));
  const auto is_busy = [](const HotSpot& spot) { return spot.share > 0; };
  stretch.erase(stretch.begin(), std::ranges::find_if(stretch, is_busy));
  return stretch;
}

void attribute(const std::string& library, const Shares& shares, KernelProfile& profile) {
  profile.instructions = hottest_stretch(library, shares);
  std::vector<std::uint64_t> offsets;
  for (const auto& [offset, share] : shares) offsets.push_back(offset);
  for (const HotSpot& instruction : profile.instructions) offsets.push_back(instruction.offset);
  std::map<std::uint64_t, std::pair<std::string, int>> places;
  for (const auto& [offset, chain] : source_lines(library, offsets)) {
    const auto own = std::ranges::find_if_not(chain, is_system_file, &SourceLine::file);
    if (own != chain.end()) places[offset] = {own->file, own->line};
  }
  std::map<std::pair<std::string, int>, double> lines;
  for (const auto& [offset, share] : shares) {
    if (places.contains(offset)) lines[places[offset]] += share;
  }
  for (const auto& [place, share] : lines) {
    profile.lines.push_back({"", share, place.first, place.second});
  }
  for (HotSpot& each : profile.instructions) std::tie(each.file, each.line) = places[each.offset];
}

}  // namespace

void sample_process(pid_t process, const std::string& library, const std::function<void()>& loop,
                    KernelProfile& profile) {
  const std::uint64_t base = library.empty() ? 0 : load_address(process, library);
  bool has_looped = false;
  std::string samples;
  try {
    samples = record_samples(process, [&] {
      has_looped = true;
      loop();
    });
  } catch (const Failure& failure) {
    if (has_looped) throw;
    profile.note = is_in_path("perf")
                       ? fmt::format("perf could not sample it: {}", failure.what())
                       : "sampling needs perf (on Debian: sudo apt-get install linux-perf)";
    return loop();
  }
  profile.samples = std::ranges::count(samples, '\n');
  const double each = 1 / static_cast<double>(std::max<int64_t>(profile.samples, 1));
  std::map<std::pair<std::string, std::string>, double> functions;
  Shares shares;
  std::istringstream lines(samples);
  // "EVENT: ADDRESS FUNCTION (FILE)"
  for (std::string address, rest; lines >> profile.event >> address && std::getline(lines, rest);) {
    const std::size_t open =
        rest.rfind(library.empty() || !rest.ends_with(library + ")") ? " (" : " (" + library);
    if (open == std::string::npos) continue;
    const std::string file = rest.substr(open + 2, rest.size() - open - 3);
    const bool is_own = file == library;
    if (is_own) shares[std::strtoull(address.c_str(), nullptr, 16) - base] += each;
    functions[{std::string(trim(rest.substr(0, open))),
               is_own ? "" : std::filesystem::path(file).filename()}] += each;
  }
  profile.event = profile.event.substr(0, profile.event.find(':'));
  for (const auto& [name, share] : functions) {
    profile.functions.push_back({name.first, share, name.second});
  }
  keep_hottest(profile.functions, 6);
  if (!shares.empty()) attribute(library, shares, profile);
}

void finish_lines(std::vector<HotSpot>& lines) {
  keep_hottest(lines, 10);
  for (HotSpot& spot : lines) {
    std::ifstream file(spot.file);
    for (int line = 0; line < spot.line; ++line) std::getline(file, spot.text);
    spot.text = trim(spot.text);
  }
}

std::vector<HotSpot> loop_remarks(const std::string& words) {
  constexpr std::size_t most = 20;
  std::vector<HotSpot> remarks;
  std::set<std::pair<std::string, int>> settled;
  std::optional<HotSpot> unexplained;
  std::istringstream lines(words);
  // "FILE:LINE:COLUMN: KIND: TEXT"
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string_view> parts = split(line, ": ");
    const std::vector<std::string_view> place = split(parts.at(0), ":");
    if (parts.size() < 3 || place.size() != 3) continue;
    const std::string text = line.substr(parts[2].data() - line.data());
    const auto number = static_cast<int>(std::strtol(place[1].data(), nullptr, 10));
    HotSpot spot{text.substr(0, text.find(" [-R")), 0, std::string(place[0]), number};
    if (parts[1] == "optimized") {
      settled.emplace(spot.file, spot.line);
    } else if (text == "couldn't vectorize loop") {
      unexplained = spot;  // GCC's reason comes next, at the statement that is to blame.
    } else if (unexplained || text.starts_with("loop not vectorized: ")) {
      std::tie(spot.file, spot.line) =
          std::pair(unexplained.value_or(spot).file, unexplained.value_or(spot).line);
      unexplained.reset();
      if (!is_system_file(spot.file)) remarks.push_back(spot);
    }
  }
  std::erase_if(remarks,
                [&](const HotSpot& spot) { return !settled.emplace(spot.file, spot.line).second; });
  std::ranges::stable_sort(remarks, {}, &HotSpot::line);
  remarks.resize(std::min(remarks.size(), most));
  return remarks;
}

}  // namespace kingpost
