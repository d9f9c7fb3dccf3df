#include "ops/primitives/matmul.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {
namespace {

void check_matmul_operand(std::string_view name, const Dims& shape, bool transposed) {
  if (shape.rank() == 0) reject("{} must have at least one dimension", name);
  if (shape.rank() == 1 && transposed) reject("{} is a vector, which cannot be transposed", name);
}

Dims leading_axes(const Dims& shape) { return slice(shape, 0, std::max(shape.rank() - 2, 0)); }

}  // namespace

MatmulOp::MatmulOp(InputTypes inputs, const Attributes& attributes)
    : Op("matmul", std::move(inputs)) {
  MatmulGeometry& g = geometry_;
  g.transpose_a = bool_attribute(attributes, "transpose_a").value();
  g.transpose_b = bool_attribute(attributes, "transpose_b").value();
  g.transpose_out = bool_attribute(attributes, "transpose_out").value();
  const Dims& a = input(0).shape;
  const Dims& b = input(1).shape;
  check_matmul_operand("a", a, g.transpose_a);
  check_matmul_operand("b", b, g.transpose_b);
  if (g.transpose_out && (a.rank() == 1 || b.rank() == 1)) {
    reject("transpose_out needs two matrices, not a vector");
  }

  g.rows = a.rank() == 1 ? 1 : a[g.transpose_a ? -1 : -2];
  g.columns = b.rank() == 1 ? 1 : b[g.transpose_b ? -2 : -1];
  g.depth = a[g.transpose_a ? -2 : -1];
  const int64_t b_depth = b[b.rank() == 1 || g.transpose_b ? -1 : -2];
  if (b_depth != g.depth) reject("b has an inner size of {} but a has {}", b_depth, g.depth);
  const std::optional<Dims> batch = broadcast_shapes(leading_axes(a), leading_axes(b));
  if (!batch) reject("the batch dimensions do not broadcast");
  g.batch = *batch;

  Dims shape = g.batch;
  if (a.rank() > 1) shape.push_back(g.rows);
  if (b.rank() > 1) shape.push_back(g.columns);
  if (g.transpose_out) std::swap(shape[-1], shape[-2]);
  add_output({dtype_attribute(attributes).value_or(input(0).dtype), shape});
}

Attributes MatmulOp::attributes() const {
  return {{"transpose_a", geometry_.transpose_a},
          {"transpose_b", geometry_.transpose_b},
          {"transpose_out", geometry_.transpose_out},
          {"dtype", std::string(dtype_name(outputs()[0].dtype))}};
}

int64_t MatmulOp::flops() const {
  return checked_mul(element_count(outputs()[0].shape), checked_mul(2, geometry_.depth));
}

}  // namespace kingpost
