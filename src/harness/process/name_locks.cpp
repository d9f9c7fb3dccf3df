#include "harness/process/name_locks.h"

#include <fcntl.h>

#include <chrono>
#include <random>
#include <string>
#include <thread>

#include "harness/files.h"

namespace kingpost {

NameLocks::NameLocks(const std::filesystem::path& folder)
    : folder_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {}

// A folder opens only for reading, which allows only shared locks. So each takes one and then looks
// for another's. Two that come together both see one, and both step back for a random time.
bool NameLocks::take(std::string_view name) {
  constexpr int attempts = 8;
  constexpr unsigned longest_pause_us = 5000;
  const off_t place = std::stoll(content_digest(name).substr(0, 15), nullptr, 16);
  const auto apply = [&](int command, short type) {
    struct flock range {};
    range.l_type = type;
    range.l_start = place;
    range.l_len = 1;
    return fcntl(folder_.get(), command, &range) == 0 ? range.l_type : short{F_UNLCK};
  };
  for (int attempt = 0; attempt < attempts; ++attempt) {
    apply(F_OFD_SETLK, F_RDLCK);
    if (apply(F_OFD_GETLK, F_WRLCK) == F_UNLCK) return true;
    apply(F_OFD_SETLK, F_UNLCK);
    std::this_thread::sleep_for(
        std::chrono::microseconds(std::random_device()() % longest_pause_us));
  }
  return false;
}

}  // namespace kingpost
