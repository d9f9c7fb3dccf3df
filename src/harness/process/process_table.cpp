#include "harness/process/process_table.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

namespace kingpost {
namespace {

std::optional<std::int64_t> status_number(pid_t process, std::string_view field) {
  std::ifstream file("/proc/" + std::to_string(process) + "/status");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(field)) return std::strtoll(line.c_str() + field.size(), nullptr, 10);
  }
  return std::nullopt;
}

/// The processes or threads that a folder of /proc lists.
std::vector<pid_t> numbers_in(const std::string& folder) {
  std::vector<pid_t> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const auto number =
        static_cast<pid_t>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    if (number > 0) numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

std::vector<pid_t> threads_of(pid_t process) {
  return numbers_in("/proc/" + std::to_string(process) + "/task");
}

std::vector<pid_t> descendants_of(pid_t ancestor) {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t process : numbers_in("/proc")) {
    if (const auto parent = parent_of(process)) children.emplace(*parent, process);
  }
  std::vector<pid_t> found{ancestor};
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (auto child = children.extract(found[next])) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

std::optional<pid_t> parent_of(pid_t process) { return status_number(process, "PPid:"); }

std::string process_name(pid_t process) {
  std::ifstream file("/proc/" + std::to_string(process) + "/comm");
  std::string name;
  std::getline(file, name);
  return name;
}

std::optional<int64_t> status_bytes(pid_t process, std::string_view field) {
  const auto kibibytes = status_number(process, field);
  if (!kibibytes) return std::nullopt;
  return *kibibytes << 10;
}

}  // namespace kingpost
