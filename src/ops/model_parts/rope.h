#pragma once

#include "ops/op.h"

namespace kingpost {

/// Rotates pairs of (x, cos, optional sin) along one axis: (p, q) becomes (p cos - q sin,
/// p sin + q cos). The tables broadcast to x's shape with that axis halved. Without `sin`, the
/// one table interleaves cosines and sines along the axis, which it must have at full size.
/// Tables may have any floating type; the result has x's type.
class RopeOp final : public Op {
 public:
  RopeOp(InputTypes inputs, const Attributes& attributes);

  /// Never negative.
  int axis() const { return axis_; }
  /// Whether pairs are (2i, 2i + 1) and not (i, i + n/2).
  bool neighbours() const { return neighbours_; }

  Attributes attributes() const override;
  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;

 private:
  int axis_ = 0;
  bool neighbours_ = false;
};

}  // namespace kingpost
