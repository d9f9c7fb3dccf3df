#include "ops/model_parts/selective_scan.h"

#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {

SelectiveScanOp::SelectiveScanOp(InputTypes inputs, const Attributes& /*attributes*/)
    : Op("selective_scan", std::move(inputs)) {
  const Dims& delta = input(0).shape;
  const Dims& a = input(2).shape;
  if (delta.rank() != 2) reject("delta must be [channels, steps]");
  if (a.rank() != 2) reject("a must be [channels, states]");
  require_shape("u", input(1).shape, delta);
  require_shape("a", a, {delta[0], a[1]});
  require_shape("b", input(3).shape, {a[1], delta[1]});
  require_shape("c", input(4).shape, {a[1], delta[1]});
  add_output(input(1));
}

Attributes SelectiveScanOp::attributes() const { return {}; }

int64_t SelectiveScanOp::flops() const {
  return element_count({7, element_count(input(0).shape), input(2).shape[1]});
}

}  // namespace kingpost
