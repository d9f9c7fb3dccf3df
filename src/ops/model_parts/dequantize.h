#pragma once

#include "ops/op.h"

namespace kingpost {

/// `dequantize_u4` of (codes u8[..., n/2], scales [..., n/group]), giving [..., n] in the scales'
/// floating type. The group is even.
class DequantizeOp final : public Op {
 public:
  DequantizeOp(InputTypes inputs, const Attributes& attributes);

  int64_t group() const { return group_; }

  Attributes attributes() const override;
  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;

 private:
  int64_t group_ = 0;
};

}  // namespace kingpost
