// Results that a stopped worker holds in its own memory. The harness copies them out itself, so a
// kernel that allocates its results neither pays for that copy nor runs during it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "harness/process/descriptor.h"
#include "kingpost/tensor.h"

namespace kingpost {

/// Not open if the system forbids it.
Descriptor open_memory_of(pid_t worker);

struct LeftResults {
  /// From `open_memory_of`.
  int memory = -1;
  /// For each frame, one for each output; or none, if the results are in the frames. A result that
  /// is in its frame has the address 0.
  std::vector<std::uint64_t> addresses{};
  /// Whether the results of bf16 are held as f32.
  bool widened = false;

  /// These take every output of every frame. Whether a later call has reused a result's memory:
  bool overlap(const std::vector<View>& outputs) const;
  /// Throws Failure if a result cannot be read.
  void copy_to(const std::vector<View>& outputs) const;
};

}  // namespace kingpost
