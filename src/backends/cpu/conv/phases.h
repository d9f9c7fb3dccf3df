// A transposed convolution as dense convolutions, one for each phase of the stride.
//
// Along one axis, write an output's position as o + origin = cell * stride + phase. The taps that
// reach it are those with t * dilation + origin - pad_begin = shift * stride + phase, and each
// reads the input at cell - shift. So one phase is an ordinary convolution over the cells, and no
// zero from between the inputs is ever multiplied.
#pragma once

#include <algorithm>
#include <vector>

#include "ops/primitives/conv_transpose.h"

namespace kingpost::cpu {

/// The part of a range that lies from 0 to `size`.
inline Range clipped(Range range, int64_t size) {
  const int64_t begin = std::clamp<int64_t>(range.begin, 0, size);
  return {begin, std::clamp(range.end, begin, size)};
}

struct AxisPhases {
  /// Phases whose taps have the same shifts read the same inputs, so they can be rows of one tile.
  struct Family {
    std::vector<int64_t> shifts;  ///< Increasing.
    std::vector<int64_t> phases;
  };
  struct Place {
    int64_t family = 0;
    int64_t member = 0;  ///< The phase's index in its family.
    int64_t shift = 0;   ///< For a tap, its index among the family's shifts.
  };

  /// With `grouped`, the origin is chosen so that phases fall into few families. Otherwise it is
  /// 0, which gives the fewest cells, and each phase is a family of its own.
  AxisPhases(const ConvAxis& axis, bool grouped);

  int64_t origin = 0;
  int64_t cells = 0;
  int64_t least_shift = 0;
  int64_t most_shift = 0;
  std::vector<Family> families;
  std::vector<Place> phase_places;
  std::vector<Place> tap_places;

  /// How many more inputs than cells a run of cells reads.
  int64_t halo() const { return most_shift - least_shift; }
  /// The inputs that a run of cells reads, some of which may be outside the tensor.
  Range inputs(Range cell_range) const {
    return {cell_range.begin - most_shift, cell_range.end - least_shift};
  }
};

}  // namespace kingpost::cpu
