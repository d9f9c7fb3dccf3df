#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/shape.h"
#include "ops/reference/call.h"

namespace kingpost {

/// An output's true values, and how far from them a result may be.
struct WantedOutput {
  std::string name;
  TensorType type;
  std::shared_ptr<const ReferenceTensor> tensor;
  /// The most that the norm of a result's error may be, before it is rounded to its type.
  double error_norm = infinite;
  /// The largest error in the samples from which the bound was measured, if it was.
  double largest_sample = 0;

  int64_t count() const { return element_count(type.shape); }
  std::span<double> values() const { return {tensor->values(), static_cast<std::size_t>(count())}; }
  std::span<float> sigmas() const { return {tensor->sigmas(), static_cast<std::size_t>(count())}; }

  /// Of the finite values.
  double root_mean_square() const {
    double squares = 0;
    for (const double value : values()) squares += std::isfinite(value) ? value * value : 0;
    return std::sqrt(squares / static_cast<double>(std::max<int64_t>(count(), 1)));
  }
};

}  // namespace kingpost
