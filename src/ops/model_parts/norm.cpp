#include "ops/model_parts/norm.h"

#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {

NormOp::NormOp(std::string_view name, InputTypes inputs, const Attributes& attributes)
    : Op(name, std::move(inputs)),
      centred_(name == "layer_norm"),
      eps_(real_attribute(attributes, "eps").value()) {
  const Dims& x = input(0).shape;
  if (x.rank() == 0) reject("x must have at least one dimension");
  if (eps_ < 0) reject("eps must not be negative, but is {}", eps_);
  for (std::size_t i = 1; i < this->inputs().size(); ++i) {
    if (this->inputs()[i]) require_shape(i == 1 ? "weight" : "bias", input(i).shape, {x[-1]});
  }
  add_output(input(0));
}

Attributes NormOp::attributes() const { return {{"eps", eps_}}; }

int64_t NormOp::flops() const {
  int64_t each = centred_ ? 4 : 2;
  for (const std::optional<TensorType>& type : inputs()) each += type ? 1 : 0;
  return checked_mul(each, element_count(input(0).shape));
}

}  // namespace kingpost
