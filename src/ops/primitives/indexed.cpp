#include "ops/primitives/indexed.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {

AlongIndicesOp::AlongIndicesOp(std::string_view name, InputTypes inputs,
                               const Attributes& attributes)
    : Op(name, std::move(inputs), attributes),
      axis_(checked_axis(int_attribute(attributes, "axis").value(), input(0).shape)),
      length_(input(0).shape[axis_]) {
  Dims x = input(0).shape;
  if (input(1).shape.rank() != x.rank()) reject("indices must have as many dimensions as x");
  x[axis_] = 1;
  const std::optional<Dims> both = broadcast_shapes(x, input(1).shape);
  if (!both) reject("x and indices do not broadcast off axis {}", axis_);
  index_shape_ = *both;
  if (length_ == 0 && element_count(index_shape_) != 0) reject("x is empty along axis {}", axis_);
}

void AlongIndicesOp::refuse(int64_t index) const {
  reject("{}: index {} is outside the {} places of axis {}", name(), index, length_, axis_);
}

TakeOp::TakeOp(InputTypes inputs, const Attributes& attributes)
    : AlongIndicesOp("take_along_axis", std::move(inputs), attributes) {
  add_output({input(0).dtype, index_shape()});
}

PutOp::PutOp(InputTypes inputs, const Attributes& attributes)
    : AlongIndicesOp("put_along_axis", std::move(inputs), attributes),
      adds_(word_attribute(attributes, "reduce", {"none", "add"}) == 1) {
  const TensorType& x = input(0);
  Dims lines = index_shape();
  lines[axis()] = x.shape[axis()];
  if (lines != x.shape) reject("indices is larger than x off axis {}", axis());
  if (!broadcasts_to(input(2).shape, index_shape())) {
    reject("values does not broadcast to {}", to_string(index_shape()));
  }
  if (adds_ && x.dtype == DType::boolean) reject("bool cannot be added");
  add_output(x);
}

}  // namespace kingpost
