#include "runtime/machine.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>
#include <thread>
#include <vector>

namespace kingpost {
namespace {

namespace fs = std::filesystem;

/// The number at the start of a file. Empty for "max" and for a file that is not there.
std::optional<int64_t> read_number(const fs::path& path) {
  int64_t value = 0;
  if (std::ifstream(path) >> value) return value;
  return std::nullopt;
}

/// The number after `key` in a file of "key value" lines.
std::optional<int64_t> read_field(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::string name;
    int64_t value = 0;
    if (std::istringstream(line) >> name >> value && name == key) return value;
  }
  return std::nullopt;
}

/// The folders of this process's control group and its parents, in both versions of the interface.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  const fs::path mount = root / "sys/fs/cgroup";
  std::vector<fs::path> folders{mount, mount / controller};
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, names, group; std::getline(file, id, ':') &&
                                     std::getline(file, names, ':') && std::getline(file, group);) {
    const bool listed = ("," + names + ",").find("," + controller + ",") != std::string::npos;
    if (!names.empty() && !listed) continue;
    fs::path folder = names.empty() ? mount : mount / controller;
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

int affinity_count() {
  constexpr int most_processors = 8192;
  std::vector<cpu_set_t> mask(most_processors / CPU_SETSIZE);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) == 0) return CPU_COUNT_S(bytes, mask.data());
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

CacheSizes read_cache_sizes() {
  CacheSizes sizes{32 << 10, 512 << 10, 8 << 20};
  const fs::path caches = "/sys/devices/system/cpu/cpu0/cache";
  for (int index = 0;; ++index) {
    const fs::path folder = caches / ("index" + std::to_string(index));
    const auto level = read_number(folder / "level");
    const auto kibibytes = read_number(folder / "size");
    if (!level || !kibibytes) return sizes;
    std::string type;
    std::ifstream(folder / "type") >> type;
    if (type == "Instruction" || *kibibytes <= 0 || *level > 3) continue;
    (*level == 1 ? sizes.l1 : *level == 2 ? sizes.l2 : sizes.l3) = *kibibytes << 10;
  }
}

}  // namespace

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown processor";
}

CacheSizes cache_sizes() {
  static const CacheSizes sizes = read_cache_sizes();
  return sizes;
}

std::optional<int> cpu_quota(const fs::path& root) {
  std::optional<int> tightest;
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      quota = read_number(folder / "cpu.cfs_quota_us").value_or(0);
      period = read_number(folder / "cpu.cfs_period_us").value_or(0);
    }
    if (quota <= 0 || period <= 0) continue;
    // Rounded down: a thread that spins beyond the quota gets the whole group throttled.
    const auto whole = static_cast<int>(std::clamp<int64_t>(quota / period, 1, 1 << 20));
    tightest = std::min(tightest.value_or(whole), whole);
  }
  return tightest;
}

int usable_threads() {
  const int allowed = affinity_count();
  return std::min(allowed, cpu_quota().value_or(allowed));
}

int64_t available_memory(const fs::path& root) {
  const auto kibibytes = read_field(root / "proc/meminfo", "MemAvailable:");
  int64_t available = kibibytes ? *kibibytes << 10 : std::numeric_limits<int64_t>::max();
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    const bool unified = fs::exists(folder / "memory.max");
    const auto limit = read_number(folder / (unified ? "memory.max" : "memory.limit_in_bytes"));
    if (!limit) continue;
    const auto used = read_number(folder / (unified ? "memory.current" : "memory.usage_in_bytes"));
    int64_t held = used.value_or(0);
    // Cached files count as used, but the system gives them up on demand.
    for (const std::string list : {"active_file", "inactive_file"}) {
      held -= read_field(folder / "memory.stat", unified ? list : "total_" + list).value_or(0);
    }
    available = std::min(available, std::max<int64_t>(*limit - std::max<int64_t>(held, 0), 0));
  }
  return available;
}

}  // namespace kingpost
