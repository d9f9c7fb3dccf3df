#include "ops/model_parts/rope.h"

#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {

RopeOp::RopeOp(InputTypes inputs, const Attributes& attributes)
    : Op("rope", std::move(inputs)),
      axis_(checked_axis(int_attribute(attributes, "axis").value(), input(0).shape)) {
  const std::string method = text_attribute(attributes, "method").value();
  neighbours_ = method == "neighbours";
  if (!neighbours_ && method != "halves") {
    reject("method must be halves or neighbours, not '{}'", method);
  }
  const Dims& x = input(0).shape;
  if (x[axis_] % 2 != 0) reject("axis {} of x has the odd size {}", axis_, x[axis_]);

  Dims target = x;
  if (this->inputs()[2]) target[axis_] /= 2;
  for (std::size_t i = 1; i < 3; ++i) {
    if (!this->inputs()[i] || broadcasts_to(input(i).shape, target)) continue;
    reject("{} does not broadcast to {}", i == 1 ? "cos" : "sin", to_string(target));
  }
  const Dims& table = input(1).shape;
  const int from_end = axis_ - x.rank();
  if (!this->inputs()[2] && (table.rank() < -from_end || table[from_end] != x[axis_])) {
    reject("without sin, cos must hold {} interleaved values along the axis", x[axis_]);
  }
  add_output(input(0));
}

Attributes RopeOp::attributes() const {
  return {{"method", std::string(neighbours_ ? "neighbours" : "halves")}, {"axis", int64_t{axis_}}};
}

int64_t RopeOp::flops() const { return checked_mul(3, element_count(input(0).shape)); }

}  // namespace kingpost
