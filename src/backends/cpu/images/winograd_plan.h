// Which of Winograd's methods suits a convolution, and how its tiles are dealt out.
#pragma once

#include "backends/cpu/images/weights.h"

namespace kingpost::cpu {

struct WinogradPlan {
  /// Those that the shape allows, fastest first by their estimates.
  static std::vector<WinogradPlan> all_for(const ImageTask& p, const Cpu& cpu, bool packs_each_run);
  /// The estimate for the ordinary method.
  static double direct_cycles(const ImageTask& p, const Cpu& cpu);

  int64_t points() const { return y.points * x.points; }
  int64_t tiles_in(const Dims& sizes) const {
    return sizes[0] * sizes[2] * ceil_div(sizes[3], y.outputs) * ceil_div(sizes[4], x.outputs);
  }

  /// An axis of one point is not transformed.
  WinogradPoints y, x;
  /// The taps along such axes, which go into the depth of the products with the channels.
  std::array<int64_t, 3> plain_taps{};
  int64_t depth = 0;
  Dims piece{};
  double cycles = 0;
};

/// What a tap adds to the weight at a point.
float winograd_factor(int64_t points, int64_t taps, int64_t point, int64_t tap);

}  // namespace kingpost::cpu
