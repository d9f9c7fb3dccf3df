#pragma once

#include "ops/op.h"

namespace kingpost {

/// `rms_norm` of (x, optional weight) or `layer_norm` of (x, optional weight, optional bias), over
/// the last axis. The weight and bias are vectors of any floating type; the result has x's type.
class NormOp final : public Op {
 public:
  NormOp(std::string_view name, InputTypes inputs, const Attributes& attributes);

  /// Whether the mean is subtracted first, as in a layer norm.
  bool centred() const { return centred_; }
  double eps() const { return eps_; }

  Attributes attributes() const override;
  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;
  bool reference_in_place() const override { return true; }

 private:
  bool centred_ = false;
  double eps_ = 0;
};

}  // namespace kingpost
