#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/images/image.h"
#include "ops/primitives/pool.h"

namespace kingpost::cpu {

/// A task whose main operator is an `ImageOp`, with each tensor's strides over five axes:
///
///     operator -> epilogue -> pool
struct ImageTask : ConvGeometry {
  static constexpr Features features = feature::gaps | feature::any_strides | feature::reshapes |
                                       feature::kept_epilogue | feature::reductions |
                                       feature::strided_outputs;

  /// Empty if it is not such a task.
  static std::optional<ImageTask> from(const Task& task);

  /// The input, as x is read. An axis with one tap may have lost its stride to x's.
  Slot x;
  Dims x_strides;
  /// That of the operator's result, and the same with 1 for the axes that the epilogue reduces.
  Dims shape, reduced_shape;
  /// For the operands that the epilogue reads, and for all outputs.
  std::vector<Dims> operand_strides, output_strides;
  std::shared_ptr<const PoolOp> pool{};

  /// Whether all that follows the operator works on each element by itself.
  bool only_maps() const { return pool == nullptr && reduced_shape == shape; }
  /// Whether x is f32 with its channels side by side.
  bool has_pixels_in_place() const {
    return x.dtype == DType::f32 && (groups * in_channels == 1 || x_strides[channel_axis] == 1);
  }
  Dims final_shape() const { return pool != nullptr ? output_shape(pool->geometry()) : shape; }
};

}  // namespace kingpost::cpu
