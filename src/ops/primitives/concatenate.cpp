#include "ops/primitives/concatenate.h"

#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {

ConcatenateOp::ConcatenateOp(InputTypes inputs, const Attributes& attributes)
    : Op("concatenate", std::move(inputs), attributes),
      axis_(checked_axis(int_attribute(attributes, "axis").value(), input(0).shape)) {
  Dims shape = input(0).shape;
  int64_t length = 0;
  for (const std::optional<TensorType>& type : this->inputs()) {
    const Dims& own = type.value().shape;
    if (own.rank() == shape.rank()) shape[axis_] = own[axis_];
    if (own != shape) reject("the shapes may differ only on axis {}", axis_);
    starts_.push_back(length);
    length = checked_add(length, own[axis_]);
  }
  shape[axis_] = length;
  add_output({input(0).dtype, shape});
}

Layout ConcatenateOp::place_of(std::size_t input) const {
  const Dims strides = dense_strides(outputs()[0].shape);
  return {strides, starts_[input] * strides[axis_]};
}

}  // namespace kingpost
