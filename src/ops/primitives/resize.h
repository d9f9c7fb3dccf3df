#pragma once

#include "ops/primitives/image_op.h"

namespace kingpost {

/// Where the outputs of one axis lie among its inputs.
class Sampling {
 public:
  /// An output is x[first] * (1 - weight) + x[second] * weight. If it is just one input, both are
  /// that one and the weight is a half, so that an infinity meets no zero.
  struct Sample {
    int64_t first = 0;
    int64_t second = 0;
    float weight = 0.5F;
  };

  Sampling(const ConvAxis& axis, const Attributes& attributes);

  Sample at(int64_t output) const;
  bool is_linear() const { return is_linear_; }
  /// Whether output o is input o / (out / in), as it is.
  bool only_repeats() const;

 private:
  enum class Rounding : std::uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil };

  int64_t in_, out_;
  bool is_linear_;
  Rounding rounding_;
  /// Output o is at (o * step + start) / scale.
  int64_t step_ = 0, start_ = 0, scale_ = 1;
};

/// ONNX's Resize to given sizes. Where a back end has no kernel for it, it runs as gathers and
/// maps.
class ResizeOp final : public ImageOp {
 public:
  ResizeOp(InputTypes inputs, const Attributes& attributes);

  /// For one of the geometry's axes.
  Sampling sampling(int axis) const { return {geometry_.axes.at(axis), attributes_}; }

  bool is_composite() const override { return true; }
  int64_t flops() const override { return parts_->flops(); }
  void reference(ReferenceCall& call) const override { parts_->reference(call); }
  double reference_scratch(int threads) const override {
    return parts_->reference_scratch(threads);
  }

 private:
  OpPtr parts_;
};

}  // namespace kingpost
