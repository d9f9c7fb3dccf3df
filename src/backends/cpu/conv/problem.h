// What the ConvTranspose kernels share: the task's tensors, and reading its weights.
#pragma once

#include <array>

#include "backends/cpu/formula/formula.h"
#include "ops/primitives/conv_transpose.h"

namespace kingpost::cpu {

struct ConvProblem : ConvGeometry {
  explicit ConvProblem(const Task& task);

  /// Whether the task is a ConvTranspose of dense tensors, with only maps after it.
  static bool matches(const Task& task);

  Slot x, w, bias;
  /// Set if the weights are a constant that no other input shares, so that they can be packed.
  SourcePtr constant_weights;
  int64_t in_pixels = 1;
  int64_t out_pixels = 1;
  int64_t taps = 1;

  Out y(const Launch& launch) const { return {pointer(launch.outputs[0]), x.dtype}; }

  /// The bias of `count` channels in f32, or zeros if there is none.
  void read_bias(const Routines& routines, const Launch& launch, int64_t first, int64_t count,
                 float* out) const;

  /// Widens w[group * in_channels + channel][outputs][all taps] into `out`, which has room for
  /// twice that. `launch` is null for constant weights.
  void read_weights(const Routines& routines, const Launch* launch, int64_t group, int64_t channel,
                    Range outputs, float* out) const;
};

/// The maps after such a convolution, applied in place to outputs that are still in cache.
class InPlaceEpilogue {
 public:
  InPlaceEpilogue(const Routines& routines, const Task& task)
      : routines_(routines), formula_(routines, task, task.epilogue), dtype_(task.output().dtype) {}

  bool empty() const { return formula_.empty(); }
  void apply(const Launch& launch, int64_t first, int64_t count) const;

 private:
  const Routines& routines_;
  Formula formula_;
  DType dtype_;
};

/// What equal items cost in all, with the time for which threads wait for the last of them.
double shared_cycles(const Cpu& cpu, int64_t items, double item_cycles);

}  // namespace kingpost::cpu
