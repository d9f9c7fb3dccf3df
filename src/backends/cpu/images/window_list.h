// The outputs of a box, sorted into kinds that the same taps reach. Those of a kind share tiles
// wherever they lie in the box. So nothing is padded, and no zero is multiplied.
#pragma once

#include <span>
#include <vector>

#include "backends/cpu/images/image.h"

namespace kingpost::cpu {

class WindowList {
 public:
  /// `Windows`, but for what depends on the channels. Its steps in b count taps.
  struct Kind {
    Windows windows;
    int64_t first_tap = 0;

    int64_t taps() const {
      return windows.taps[0].count * windows.taps[1].count * windows.taps[2].count;
    }
  };

  /// With `counted`, which `PoolOp` explains, each kind's scale makes an average.
  explicit WindowList(const ConvGeometry& g, std::optional<std::array<Range, 3>> counted = {});

  /// The 4-byte words that `list` needs for boxes of up to so many pixels.
  int64_t words_for(int64_t pixels) const;
  /// This takes time for each output near an edge, so it is not a part of planning.
  void load();

  /// The rows count from channel 0 of `x`, and from the box's first pixel.
  std::span<const Kind> list(const Box& box, const Pixels& x, const Dims& pixel_steps,
                             void* room) const;

 private:
  /// Evenly spaced outputs of one axis that the same taps reach.
  struct Run {
    int64_t output = 0;
    int64_t count = 0;
    int64_t input = 0;  ///< What the first output's first tap reads.
    int64_t first_tap = 0;
    int64_t taps = 0;
    int64_t divisor = 1;
  };
  struct Axis {
    /// From one output of a run to the next.
    int64_t output_step = 1, input_step = 1;
    /// From one of its taps to the next.
    int64_t tap_step = 1, tap_input_step = 1;
    std::vector<Run> runs{};

    Run clipped(Run run, Range outputs) const;
  };

  Run run_at(int axis, int64_t output) const;
  /// The outputs of an axis that lose no tap to an edge.
  Range interior(int axis) const;
  int64_t most_kinds(int64_t pixels) const;

  ConvGeometry g_;
  std::optional<std::array<Range, 3>> counted_;
  std::array<Axis, 3> axes_;
};

}  // namespace kingpost::cpu
