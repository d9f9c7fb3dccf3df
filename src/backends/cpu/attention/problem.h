// What the attention kernels share: a task's tensors, and which keys each query sees.
#pragma once

#include <cstdint>
#include <limits>

#include "backends/cpu/packing.h"
#include "ops/model_parts/attention.h"
#include "runtime/kernel_table.h"

namespace kingpost::cpu {

inline constexpr float hidden_score = -std::numeric_limits<float>::infinity();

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

  /// One query's mask, which has no data if there is none.
  struct MaskRow {
    In data{};
    int64_t stride = 0;

    /// Calls body(elements, the element that hides a key).
    template <class Body>
    auto with_elements(Body body) const {
      const auto* halves = static_cast<const std::uint16_t*>(data.data);
      switch (data.dtype) {
        case DType::f32: return body(static_cast<const float*>(data.data), hidden_score);
        case DType::f16: return body(halves, 0xfc00);
        case DType::bf16: return body(halves, 0xff80);
        default: return body(static_cast<const std::uint8_t*>(data.data), 0);
      }
    }

    bool allows(int64_t key) const {
      return !data ||
             with_elements([&](auto* row, auto hiding) { return row[key * stride] != hiding; });
    }
    int64_t count_allowed(Range key_range) const;
    /// The end of the last key that it allows, among the first so many.
    int64_t end_of_allowed(int64_t count) const;
    /// Scales the keys' scores, which are `step` apart, and adds the mask or hides what it hides.
    void apply(const Routines& routines, Range key_range, float factor, float* scores,
               int64_t step = 1) const;
  };

  static constexpr Features features =
      feature::gaps | feature::any_strides | feature::strided_outputs | feature::additive_masks;

  static bool matches(const Task& task);
  explicit AttentionProblem(const Task& task);

  Heads q, k, v;
  Slot mask, position;
  Dims mask_strides, output_strides;

  /// Sets `causal_offset` for this run's position.
  void locate(const Launch& launch);

  int64_t group() const { return heads / key_heads; }
  bool is_masked() const { return mask.operand >= 0; }
  bool adds_mask() const { return is_masked() && mask.dtype != DType::boolean; }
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
  int64_t output_offset_;
};

}  // namespace kingpost::cpu
