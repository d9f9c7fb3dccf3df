// How a test watches the emulator, and makes it fail.
#pragma once

#include <cstdint>

namespace kingpost::cuda::emulator {

struct Controls {
  /// Counts down with each call of the runtime or cuBLASLt that may fail. The one that takes it to
  /// zero does fail.
  std::int64_t calls_until_failure = -1;
  /// Whether cuBLASLt offers no algorithm for a product with an epilogue, or for any.
  bool refuses_epilogues = false;
  bool refuses_products = false;
  /// How many of the two algorithms that it offers it then refuses to run.
  int refused_algorithms = 0;
  /// Whether its sums of 16-bit factors round towards zero after every 16 terms, as tensor cores
  /// do.
  bool truncates_sums = false;

  std::int64_t live_allocations = 0;
  std::int64_t captures = 0;
  std::int64_t graph_launches = 0;

  bool fails_now() { return calls_until_failure > 0 && --calls_until_failure == 0; }
};

inline Controls controls;

}  // namespace kingpost::cuda::emulator
