#pragma once

#include "ops/primitives/image_op.h"

namespace kingpost {

/// Either kind of convolution, of (x, w, optional bias).
class ConvolutionOp : public ImageOp {
 public:
  /// Every window times every tap, unless most of those land in the padding.
  int64_t flops() const override;

 protected:
  ConvolutionOp(std::string_view name, InputTypes inputs, const Attributes& attributes,
                bool transposed);
};

/// ONNX's Conv.
class ConvOp final : public ConvolutionOp {
 public:
  ConvOp(InputTypes inputs, const Attributes& attributes);

  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;
};

}  // namespace kingpost
