#pragma once

#include "backends/cpu/quantized/requantization.h"
#include "ops/primitives/image_op.h"

namespace kingpost::cpu {

/// A `conv_integer`, or a `matmul_integer` as one whose image is a column of pixels.
struct IntegerProblem : ConvGeometry {
  static constexpr Features features =
      feature::gaps | feature::any_strides | feature::reshapes | feature::strided_outputs;

  /// Empty unless the task is one, in a single group, with an epilogue that the tile can finish.
  static std::optional<IntegerProblem> from(const Task& task);

  Slot x{}, w{}, x_zero{}, w_zero{};
  /// Over [batch, channels, ...] and [outputs, inputs, ...], with five axes.
  Dims x_strides{}, w_strides{};
  int64_t w_zero_stride = 0;
  /// Set if the weights can be packed once.
  SourcePtr constant{};
  Spacing out{};
  DType dtype = DType::i32;
  Requantization epilogue{};
};

}  // namespace kingpost::cpu
