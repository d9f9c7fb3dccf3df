#pragma once

#include "ops/op.h"

namespace kingpost {

struct AttentionGeometry {
  int64_t batch = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;  ///< Query head h reads key head h / (heads / key_heads).
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t width = 0;
  int64_t value_width = 0;
  bool causal = false;
  int64_t causal_offset = 0;
  double scale = 1;
  /// What a query gives if it has no score above minus infinity: 0 or NaN.
  float blind_result = 0;

  /// The same, for a run whose input `position` has this value.
  AttentionGeometry at(int64_t position) const;
};

/// softmax(scale * q k^T) v of (q, k, v, optional mask, optional position). The mask broadcasts
/// to [batch, heads, queries, keys]. One of bool hides a key with false. One of floats is added to
/// the scaled scores in f32, and hides a key with minus infinity. The position is an i32 scalar
/// that is added to `causal_offset`. The result has q's type.
class AttentionOp final : public Op {
 public:
  AttentionOp(InputTypes inputs, const Attributes& attributes);

  const AttentionGeometry& geometry() const { return geometry_; }
  bool has_additive_mask() const { return inputs()[3] && input(3).dtype != DType::boolean; }

  Attributes attributes() const override;
  int64_t flops() const override;
  Arithmetic arithmetic() const override {
    return product_arithmetic(input(0).dtype, input(1).dtype);
  }
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;

 private:
  AttentionGeometry geometry_;
};

}  // namespace kingpost
