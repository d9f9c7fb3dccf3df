#include "ops/model_parts/recurrence.h"

#include "base/error.h"
#include "base/shape.h"
#include "ops/composite.h"

namespace kingpost {

RecurrenceOp::RecurrenceOp(std::string_view name, InputTypes inputs, const Attributes& attributes)
    : Op(name, std::move(inputs), attributes),
      reverses_(bool_attribute(attributes, "reverse").value()) {
  if (name == "rnn") {
    const auto& function = std::get<std::string>(attributes.at("nonlinearity"));
    if (function != "tanh" && function != "relu") {
      reject("nonlinearity must be tanh or relu, not {}", function);
    }
    cell_ = function == "relu" ? Cell::relu : Cell::tanh;
  } else {
    cell_ = name == "lstm" ? Cell::lstm : Cell::gru;
  }
  const Dims& x = input(0).shape;
  const Dims& h = input(2).shape;
  if (x.rank() != 3 || x[0] == 0) reject("x must be [steps, batch, gates × width], with a step");
  if (h.rank() != 2) reject("h must be [batch, width]");
  const int64_t all_gates = checked_mul(gates(), h[1]);
  require_shape("x", x, {x[0], h[0], all_gates});
  require_shape("r", input(1).shape, {all_gates, h[1]});
  if (const auto& bias = this->inputs().at(bias_input())) {
    require_shape("bias", bias->shape, {all_gates});
  }
  add_output({input(0).dtype, {x[0], h[0], h[1]}});
  if (cell_ != Cell::lstm) return;
  require_shape("c", input(3).shape, h);
  add_output({input(0).dtype, h});
}

int64_t RecurrenceOp::flops() const {
  return element_count({2, element_count(input(0).shape), input(2).shape[1]});
}

void RecurrenceOp::reference(ReferenceCall& call) const {
  CompositeOp(name(), inputs(), attributes()).reference(call);
}

double RecurrenceOp::reference_scratch(int threads) const {
  return CompositeOp(name(), inputs(), attributes()).reference_scratch(threads);
}

std::vector<Value> unrolled_recurrence(const OpCall& call) {
  const bool is_lstm = call.name == "lstm";
  const int64_t steps = call.shape()[0];
  const int64_t width = call.shape(2)[1];
  const Value& bias = call[is_lstm ? 4 : 3];
  const auto gate = [&](const Value& all, int index) {
    return part_of(all, 1, index * width, (index + 1) * width);
  };
  Value h = call[2];
  Value c = is_lstm ? call[3] : Value();
  std::vector<Value> outputs(steps);
  for (int64_t done = 0; done < steps; ++done) {
    const int64_t step = call.flag("reverse") ? steps - 1 - done : done;
    const Value x = reshape(part_of(call[0], 0, step, step + 1), slice(call.shape(), 1, 3));
    Value fed = matmul(h, call[1], {.transpose_b = true});
    if (bias) fed = fed + bias;
    const Value sums = x + fed;
    if (is_lstm) {
      c = sigmoid(gate(sums, 1)) * c + sigmoid(gate(sums, 0)) * tanh(gate(sums, 2));
      h = sigmoid(gate(sums, 3)) * tanh(c);
    } else if (call.name == "gru") {
      const Value fresh = tanh(gate(x, 2) + sigmoid(gate(sums, 0)) * gate(fed, 2));
      h = sigmoid(gate(sums, 1)) * (h - fresh) + fresh;
    } else {
      h = apply_op(std::get<std::string>(call.attributes.at("nonlinearity")), {sums});
    }
    outputs[step] = h;
  }
  const Value y = stack(outputs);
  return is_lstm ? std::vector{y, c} : std::vector{y};
}

}  // namespace kingpost
