#pragma once

#include "kingpost/ops.h"
#include "ops/op.h"

namespace kingpost {

/// One AdamW step of (theta, gradient, m, v), which have one shape and any floating types. It has
/// three outputs, the new theta, m and v, each of its input's type.
class AdamwOp final : public Op {
 public:
  AdamwOp(InputTypes inputs, const Attributes& attributes);

  const AdamwOptions& options() const { return options_; }

  Attributes attributes() const override;
  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;

 private:
  AdamwOptions options_;
};

}  // namespace kingpost
