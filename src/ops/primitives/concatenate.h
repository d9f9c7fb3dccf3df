#pragma once

#include "base/layout.h"
#include "ops/op.h"

namespace kingpost {

/// The primitive `concatenate`: its inputs one after another along an axis. They have one type.
/// No back end has a kernel for it. Each input is copied to its place, or computed there.
class ConcatenateOp final : public Op {
 public:
  ConcatenateOp(InputTypes inputs, const Attributes& attributes);

  int axis() const { return axis_; }
  /// Where an input lies in the result.
  Layout place_of(std::size_t input) const;

  int64_t flops() const override { return 0; }
  void reference(ReferenceCall& call) const override;

 private:
  int axis_;
  std::vector<int64_t> starts_;
};

}  // namespace kingpost
