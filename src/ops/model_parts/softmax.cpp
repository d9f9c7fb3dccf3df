#include "ops/model_parts/softmax.h"

#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {

SoftmaxOp::SoftmaxOp(InputTypes inputs, const Attributes& attributes)
    : Op("softmax", std::move(inputs)),
      axis_(checked_axis(int_attribute(attributes, "axis").value(), input(0).shape)) {
  add_output(input(0));
}

Attributes SoftmaxOp::attributes() const { return {{"axis", int64_t{axis_}}}; }

int64_t SoftmaxOp::flops() const { return checked_mul(4, element_count(input(0).shape)); }

}  // namespace kingpost
