#pragma once

#include "ops/op.h"

namespace kingpost {

/// Of (delta, u, a, b, c), from h = 0: h_t = exp(delta_t a) h_(t-1) + delta_t b_t u_t, and the
/// output is the sum over states of c_t h_t. Any floating types; the result has u's.
class SelectiveScanOp final : public Op {
 public:
  SelectiveScanOp(InputTypes inputs, const Attributes& attributes);

  Attributes attributes() const override;
  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;
};

}  // namespace kingpost
