#pragma once

#include "ops/op.h"

namespace kingpost {

struct MatmulGeometry {
  Dims batch{};         ///< The leading axes of both operands, broadcast.
  int64_t rows = 0;     ///< 1 if `a` is a vector.
  int64_t columns = 0;  ///< 1 if `b` is a vector.
  int64_t depth = 0;
  bool transpose_a = false;
  bool transpose_b = false;
  bool transpose_out = false;
};

/// NumPy's matmul of (a, b), which may have different floating types. A transpose swaps the last
/// two axes, and is refused for an operand of one dimension.
class MatmulOp final : public Op {
 public:
  MatmulOp(InputTypes inputs, const Attributes& attributes);

  const MatmulGeometry& geometry() const { return geometry_; }

  Attributes attributes() const override;
  int64_t flops() const override;
  Arithmetic arithmetic() const override {
    return product_arithmetic(input(0).dtype, input(1).dtype);
  }
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;

 private:
  MatmulGeometry geometry_;
};

}  // namespace kingpost
