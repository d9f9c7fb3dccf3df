#pragma once

#include "ops/op.h"

namespace kingpost {

/// Softmax of (x) along one axis.
class SoftmaxOp final : public Op {
 public:
  SoftmaxOp(InputTypes inputs, const Attributes& attributes);

  /// Never negative.
  int axis() const { return axis_; }

  Attributes attributes() const override;
  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;
  bool reference_in_place() const override { return true; }

 private:
  int axis_ = 0;
};

}  // namespace kingpost
