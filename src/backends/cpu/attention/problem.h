// What the attention kernels share: a task's tensors, and which keys each query sees.
#pragma once

#include <cstdint>

#include "backends/cpu/packing.h"
#include "ops/attention.h"

namespace kingpost::cpu {

struct AttentionProblem : AttentionGeometry {
  /// A tensor of [batch][head][position][width] whose last stride is 1.
  struct Heads {
    Slot slot;
    Dims strides;

    /// The outer axis of the result is the position.
    Strided of(const Launch& launch, int64_t sample, int64_t head) const {
      return {slot.in(launch) + (sample * strides[0] + head * strides[1]), strides[2], 1};
    }
  };

  /// Which of the keys one query's mask lets it see.
  struct MaskRow {
    const std::uint8_t* data = nullptr;
    int64_t stride = 0;

    bool allows(int64_t key) const { return data == nullptr || data[key * stride] != 0; }
    int64_t count_allowed(Range key_range) const;
  };

  static bool matches(const Task& task);
  explicit AttentionProblem(const Task& task);

  Heads q, k, v;
  Slot mask, position;
  Dims mask_strides;

  /// Sets `causal_offset` for this run's position.
  void locate(const Launch& launch);

  int64_t group() const { return heads / key_heads; }
  bool is_masked() const { return mask.operand >= 0; }
  /// Whether a head's queries would leave most lanes of a vector empty.
  bool is_thin(const Routines& routines) const { return queries <= routines.lanes / 2 + 2; }
  /// Whether the softmax can apply the scale after it has taken the maximum.
  bool has_positive_scale() const;
  /// Whether the products can take pairs of bf16.
  bool can_pair(const Routines& routines) const;

  /// The end of the keys that causality lets a query see.
  int64_t key_limit(int64_t query) const {
    return causal ? std::clamp<int64_t>(query + causal_offset + 1, 0, keys) : keys;
  }

  MaskRow mask_row(const Launch& launch, int64_t sample, int64_t head, int64_t query) const;
  Out output_row(const Launch& launch, int64_t sample, int64_t head, int64_t query) const;

 private:
  AttentionGeometry declared_;
};

}  // namespace kingpost::cpu
