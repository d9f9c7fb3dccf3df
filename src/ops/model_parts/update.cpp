#include "ops/model_parts/update.h"

#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {

UpdateOp::UpdateOp(InputTypes inputs, const Attributes& attributes)
    : Op("update", std::move(inputs)),
      axis_(checked_axis(int_attribute(attributes, "axis").value(), input(0).shape)) {
  const Dims& state = input(0).shape;
  const Dims& x = input(1).shape;
  Dims wanted = state;
  if (x.rank() == state.rank()) wanted[axis_] = std::min(x[axis_], state[axis_]);
  if (x != wanted) reject("x must have the state's shape, but may be shorter on axis {}", axis_);
  require_shape("position", input(2).shape, {});
  add_output(input(0));
}

void UpdateOp::check_position(int64_t position) const {
  const int64_t length = input(1).shape[axis_];
  const int64_t room = input(0).shape[axis_];
  if (position < 0 || position > room - length) {
    reject("update: a length of {} at position {} does not fit the state's {}", length, position,
           room);
  }
}

Attributes UpdateOp::attributes() const { return {{"axis", int64_t{axis_}}}; }

}  // namespace kingpost
