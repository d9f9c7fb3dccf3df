// How the pixel method cuts up a problem. pixels.cpp describes the method.
#pragma once

#include <vector>

#include "backends/cpu/conv/problem.h"

namespace kingpost::cpu {

/// The outputs of one axis, in kinds: those of a kind are reached by the same taps.
struct AxisKinds {
  struct Output {
    int64_t kind = 0;
    int64_t input = 0;  ///< What the first of its taps reads.
  };

  explicit AxisKinds(const ConvAxis& axis);

  std::vector<Output> outputs;
  /// For each kind, its taps in increasing order.
  std::vector<std::vector<int64_t>> taps;
  /// The taps of all outputs together.
  int64_t contacts = 0;
};

struct PixelPlan {
  /// Whether the tables, which have an entry for each output pixel, stay small, and offsets fit.
  static bool is_feasible(const ConvProblem& p, const Routines& routines);

  PixelPlan(const ConvProblem& p, const Cpu& cpu);

  std::array<AxisKinds, 3> axes;
  int64_t blocks = 0;  ///< Of one group's output channels, each at most a tile wide.
  int64_t chunks = 0;  ///< Of the input channels. A block's weights for one stay in L2.
  int64_t parts = 0;   ///< Of the output pixels of the whole batch.
  /// An estimate, for one core.
  double cycles = 0;

 private:
  double estimate(const ConvProblem& p, const Cpu& cpu, int64_t pixel_parts) const;
};

}  // namespace kingpost::cpu
