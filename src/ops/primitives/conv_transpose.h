#pragma once

#include "ops/primitives/conv.h"

namespace kingpost {

/// ONNX's ConvTranspose. `auto_pad` and `output_shape` are resolved into `pads` and
/// `output_padding`. They stay only where the output is longer than `output_padding` can make it.
class ConvTransposeOp final : public ConvolutionOp {
 public:
  ConvTransposeOp(InputTypes inputs, const Attributes& attributes);

  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;
};

}  // namespace kingpost
