// Laying out matrices as the micro-kernel reads them.
#pragma once

#include <limits>

#include "backends/cpu/cpu.h"

namespace kingpost::cpu {

/// A matrix of `outer` by `depth` elements, one of whose strides is 1.
struct Strided {
  In data;
  int64_t outer_stride = 0;
  int64_t depth_stride = 0;
  /// Whether neighbours along the depth, in bf16, are packed as one word. Depths then count words.
  bool pairs = false;
  /// With pairs, the elements along the depth, if the last word may have only one.
  int64_t length = std::numeric_limits<int64_t>::max();

  int64_t word_elements() const { return pairs ? 2 : 1; }

  Strided from(int64_t outer, int64_t depth) const {
    const int64_t skipped = depth * word_elements();
    return {data + (outer * outer_stride + skipped * depth_stride), outer_stride, depth_stride,
            pairs, length - skipped};
  }

  /// The memory of the first `outer` by `depth`.
  Region region(int64_t outer, int64_t depth) const {
    const int64_t size = element_size(data.dtype);
    const int64_t elements = depth * word_elements();
    return outer_stride == 1 ? Region{data.data, elements, outer * size, depth_stride * size}
                             : Region{data.data, outer, elements * size, outer_stride * size};
  }
};

/// Writes out[i / width * group_pitch + k * width + i % width] = matrix[i][k], in f32. With a width
/// of `tile_rows` the groups are strips of a, and with `tile_columns` they are panels of b.
/// The last group is padded with zeros to a whole strip or vector.
void pack_groups(const Routines& routines, const Strided& matrix, int64_t outer, int64_t depth,
                 int64_t width, float* out, int64_t group_pitch);

/// The least size of an element that is not zero, in groups of pairs from `pack_groups`.
float least_in_groups(const Routines& routines, const float* groups, int64_t outer, int64_t depth,
                      int64_t width, int64_t group_pitch);

/// The fastest way to multiply pairs with those least sizes that loses no element and no product.
inline Pairs pairing_for(float least_a, float least_b) {
  const bool all_normal =
      std::min({least_a, least_b, least_a * least_b}) >= std::numeric_limits<float>::min();
  return all_normal ? Pairs::native : Pairs::widened;
}

/// The layout of `pack_groups` for a whole constant, with groups `width * depth` apart, and in
/// pairs or the constant's own type. It is read a piece at a time, and shared with other programs
/// of the context. `layout` has its strides, and no data.
std::shared_ptr<const Buffer> pack_constant(Cpu& cpu, const SourcePtr& source,
                                            const Strided& layout, int64_t outer, int64_t depth,
                                            int64_t width);

}  // namespace kingpost::cpu
