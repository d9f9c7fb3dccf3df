// Where the time goes in a user's kernel.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace kingpost {

/// A function, a line or an instruction, with its share of the samples.
struct HotSpot {
  std::string text{};
  double share = 0;
  std::string file{};
  int line = 0;
  /// Of an instruction, in its library.
  std::uint64_t offset = 0;
};

struct KernelProfile {
  double call_ns = 0;
  /// What perf counted, and how often. Empty if it could not be used.
  std::string event{};
  std::int64_t samples = 0;
  /// These two have the hottest first.
  std::vector<HotSpot> functions{};
  std::vector<HotSpot> lines{};
  /// The hottest stretch of the kernel's library, in order.
  std::vector<HotSpot> instructions{};
  /// The compiler's reasons for the loops that it did not vectorise.
  std::vector<HotSpot> remarks{};
  /// Why some part is missing.
  std::string note{};
};

/// Samples a process with perf while `loop` runs. `library` is the kernel's, or empty.
void sample_process(pid_t process, const std::string& library, const std::function<void()>& loop,
                    KernelProfile& profile);

/// Sorts them, keeps the hottest, and reads their text.
void finish_lines(std::vector<HotSpot>& lines);

/// From GCC's or Clang's words on vectorising.
std::vector<HotSpot> loop_remarks(const std::string& words);

}  // namespace kingpost
