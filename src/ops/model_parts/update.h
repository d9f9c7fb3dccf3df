#pragma once

#include "ops/op.h"

namespace kingpost {

/// (state) with (x) written over it along one axis, from the i32 scalar (position) on. The result
/// takes the state's own memory. An x that would not fit is an error of the run.
class UpdateOp final : public Op {
 public:
  UpdateOp(InputTypes inputs, const Attributes& attributes);

  int axis() const { return axis_; }
  /// Throws unless x fits there.
  void check_position(int64_t position) const;

  Attributes attributes() const override;
  int64_t flops() const override { return 0; }
  void reference(ReferenceCall& call) const override;

 private:
  int axis_;
};

inline bool is_update(const Op& op) { return dynamic_cast<const UpdateOp*>(&op) != nullptr; }

}  // namespace kingpost
