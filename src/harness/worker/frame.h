#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "base/sizes.h"
#include "suites/workload.h"

namespace kingpost {

inline constexpr int protocol_version = 1;

/// Constants are handed over through this much of the start of shared memory.
inline constexpr int64_t window_bytes = 16 << 20;

/// The least gap on each side of a tensor in a frame.
inline constexpr int64_t guard_band_bytes = 4096;

/// Repeated, this is NaN in each floating type.
inline constexpr std::byte nan_in_every_type{0xFF};

/// Where the tensors of one call lie in a block of memory. The gaps are guard bands.
struct FrameLayout {
  int64_t bytes = 0;
  std::vector<std::optional<int64_t>> inputs;  ///< Empty for a constant.
  std::vector<int64_t> outputs;
  /// The frame is too large to copy, so a worker should call on it where it lies.
  bool in_place = false;
};

FrameLayout lay_out_copied(const Workload& workload);
/// Only for inputs that can be generated again, since the frame is their one copy.
FrameLayout lay_out_in_place(const Workload& workload);
/// In place only if copies would take too much memory.
FrameLayout lay_out_frame(const Workload& workload);

}  // namespace kingpost
