#include "ops/model_parts/adamw.h"

#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {

AdamwOp::AdamwOp(InputTypes inputs, const Attributes& attributes) : Op("adamw", std::move(inputs)) {
  require_shape("gradient", input(1).shape, input(0).shape);
  require_shape("m", input(2).shape, input(0).shape);
  require_shape("v", input(3).shape, input(0).shape);
  const auto read = [&](std::string_view name, double& value) {
    value = real_attribute(attributes, name).value();
    if (value < 0) reject("{} must not be negative, but is {}", name, value);
    if (name.starts_with("beta") && value >= 1) reject("{} must be below 1, not {}", name, value);
  };
  read("lr", options_.lr);
  read("beta1", options_.beta1);
  read("beta2", options_.beta2);
  read("eps", options_.eps);
  read("weight_decay", options_.weight_decay);
  options_.step = int_attribute(attributes, "step").value();
  if (options_.step < 1) reject("step must be at least 1, not {}", options_.step);
  add_output(input(0));
  add_output(input(2));
  add_output(input(3));
}

Attributes AdamwOp::attributes() const {
  return {{"lr", options_.lr},
          {"beta1", options_.beta1},
          {"beta2", options_.beta2},
          {"eps", options_.eps},
          {"weight_decay", options_.weight_decay},
          {"step", options_.step}};
}

int64_t AdamwOp::flops() const { return checked_mul(12, element_count(input(0).shape)); }

}  // namespace kingpost
