#include "onnx/node_call.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "onnx/element_types.h"
#include "onnx/known.h"
#include "ops/decomposition.h"

namespace kingpost::onnx {

bool NodeCall::wants(int output) const {
  return output < output_count() && node_.outputs[output] >= 0 &&
         model_.values[node_.outputs[output]].last_use >= 0;
}

int NodeCall::value_of(int input) const {
  if (!has(input)) reject("input {} is left out", input + 1);
  return node_.inputs[input];
}

Value NodeCall::operator[](int input) const {
  return has(input) ? operands_.declared(node_.inputs[input]) : Value();
}

std::vector<Value> NodeCall::inputs() const {
  std::vector<Value> values;
  values.reserve(node_.inputs.size());
  for (int i = 0; i < std::ssize(node_.inputs); ++i) values.push_back((*this)[i]);
  return values;
}

Integers NodeCall::integers(int input) const {
  return integers_in(*operands_.elements(value_of(input)));
}

std::vector<double> NodeCall::reals(int input) const {
  return reals_in(*operands_.elements(value_of(input)));
}

Number NodeCall::number(int input) const {
  if (element_count(shape(input)) != 1) {
    reject("input {} must be one number, not {}", input + 1, to_string(type(input)));
  }
  return is_float(dtype(input)) ? Number(reals(input)[0]) : Number(integers(input)[0]);
}

int64_t NodeCall::whole(const Value& derived) const {
  return integers_in(*operands_.elements(derived)).at(0);
}

Integers NodeCall::list_or_input(std::string_view name, int input) const {
  return has(input) ? integers(input) : list(name);
}

double NodeCall::real(std::string_view name, std::optional<double> usual) const {
  // JSON does not tell 2 from 2.0.
  const auto found = node_.attributes.find(name);
  const bool is_whole =
      found != node_.attributes.end() && std::holds_alternative<int64_t>(found->second);
  return is_whole ? static_cast<double>(integer(name)) : attribute(name, usual);
}

int NodeCall::axis(std::optional<int64_t> usual) const {
  return checked_axis(integer("axis", usual), shape());
}

DType NodeCall::named_type(std::string_view name, DType usual) const {
  return integer(name, 0) == 0 ? usual : element_type(integer(name));
}

Attributes NodeCall::attributes() const {
  Attributes same;
  for (const auto& entry : node_.attributes) {
    std::visit(
        [&]<class T>(const T& held) {
          if constexpr (std::is_constructible_v<Attribute, T>) {
            same[entry.first] = held;
          } else {
            refuse_attribute(entry.first);
          }
        },
        entry.second);
  }
  return same;
}

Value NodeCall::filled(const TensorType& type, Number value) const {
  return broadcast_to(constant(std::make_shared<Progression>(TensorType{type.dtype}, value)),
                      type.shape);
}

Value NodeCall::counting(int64_t count, int axis, int rank) const {
  const TensorType type{DType::i64, {count}};
  return along_axis(constant(std::make_shared<Progression>(type, int64_t{0}, int64_t{1})), axis,
                    rank);
}

void NodeCall::refuse_attribute(std::string_view name) const {
  reject("the attribute {} is {}", name, has(name) ? "of the wrong kind" : "missing");
}

}  // namespace kingpost::onnx
