#pragma once

#include "ops/primitives/image_op.h"

namespace kingpost {

/// ONNX's MaxPool or AveragePool, named `max_pool` and `average_pool`. Where a back end has no
/// kernel for it, it runs as a window and a reduction.
class PoolOp final : public ImageOp {
 public:
  PoolOp(std::string_view name, InputTypes inputs, const Attributes& attributes);

  bool averages() const { return name() == "average_pool"; }
  /// For each of the geometry's axes, the positions that count towards an average's divisor.
  const std::array<Range, 3>& counted() const { return counted_; }

  bool is_composite() const override { return true; }
  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;

 private:
  std::array<Range, 3> counted_{{{0, 1}, {0, 1}, {0, 1}}};
};

}  // namespace kingpost
