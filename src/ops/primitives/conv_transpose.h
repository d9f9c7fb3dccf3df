#pragma once

#include <array>

#include "ops/op.h"

namespace kingpost {

/// One spatial axis: y[i * stride + t * dilation - pad_begin] += x[i] * w[t].
struct ConvAxis {
  int64_t in = 1;
  int64_t out = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
};

/// The inputs whose product with this tap lands inside the output.
Range landing_inputs(const ConvAxis& axis, int64_t tap);

struct ConvGeometry {
  int64_t batch = 0;
  int64_t groups = 1;
  int64_t in_channels = 0;   ///< In each group.
  int64_t out_channels = 0;  ///< In each group.
  /// Depth, height and width. With fewer dimensions, the first axes have size 1.
  std::array<ConvAxis, 3> axes{};
};

/// ONNX's ConvTranspose of (x, w, optional bias), all of one floating type.
class ConvTransposeOp final : public Op {
 public:
  ConvTransposeOp(InputTypes inputs, const Attributes& attributes);

  const ConvGeometry& geometry() const { return geometry_; }

  /// `auto_pad` and `output_shape` are resolved into `pads` and `output_padding`. They stay only
  /// where the output is longer than `output_padding` can make it.
  Attributes attributes() const override;
  /// Every input times every tap, unless padding crops most of those products away.
  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;

 private:
  ConvGeometry geometry_;
  Attributes attributes_;
};

}  // namespace kingpost
