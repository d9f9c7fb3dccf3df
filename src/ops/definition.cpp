#include "ops/definition.h"

#include <fmt/format.h>

#include <map>

#include "base/error.h"
#include "base/shape.h"
#include "ops/composite.h"

namespace kingpost {
namespace {

std::vector<Operator> read_definitions() {
  std::vector<Operator> operators;
  const auto add = [&](std::string_view family, const std::vector<Definition>& definitions) {
    for (const Definition& each : definitions) {
      operators.push_back(
          {each, each.description.name(), family, Signature(each.description.signature)});
    }
  };
  add("Products", product_definitions());
  add("Pooling and resizing", pooling_definitions());
  add("Element-wise", elementwise_definitions());
  add("Activations", activation_definitions());
  add("Reductions and scans", reduction_definitions());
  add("Reductions and scans", search_and_scan_definitions());
  add("Softmax and norms", normalisation_definitions());
  add("Layout", view_definitions());
  add("Layout", assembly_definitions());
  add("Indices and order", indexing_definitions());
  add("Losses", loss_definitions());
  add("Parts of models", model_definitions());
  add("Quantised", quantized_definitions());
  return operators;
}

/// " (x [1,32,8,8], w [16,4,3,3])".
std::string input_shapes(const Signature& signature, const InputTypes& inputs) {
  std::vector<std::string> each;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) each.push_back(signature.input_name(i) + " " + to_string(inputs[i]->shape));
  }
  return each.empty() ? "" : fmt::format(" ({})", fmt::join(each, ", "));
}

}  // namespace

const std::vector<Operator>& all_operators() {
  static const std::vector<Operator> operators = read_definitions();
  return operators;
}

const Operator& operator_named(std::string_view name) {
  static const auto by_name = [] {
    std::map<std::string_view, const Operator*> index;
    for (const Operator& each : all_operators()) index[each.name] = &each;
    return index;
  }();
  const auto found = by_name.find(name);
  if (found == by_name.end()) fail(ErrorKind::unsupported, "unknown operator '{}'", name);
  return *found->second;
}

OpPtr make_op(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  const Operator& definition = operator_named(name);
  const Signature& signature = definition.signature;
  if (inputs.size() > signature.inputs.size() &&
      std::ranges::none_of(signature.inputs, &InputRule::is_variadic)) {
    reject("{}: {} inputs were given, but it takes at most {}", name, inputs.size(),
           signature.inputs.size());
  }
  try {
    inputs = signature.checked_inputs(inputs);
    const Attributes filled = signature.checked_attributes(attributes);
    OpPtr op = definition.make != nullptr ? definition.make(name, inputs, filled) : nullptr;
    if (!op) op = std::make_shared<CompositeOp>(name, inputs, filled);
    // Both throw on overflow, which is better found now than by whoever first asks.
    for (const TensorType& output : op->outputs()) byte_size(output);
    op->flops();
    return op;
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}{}", name, error.what(), input_shapes(signature, inputs));
  }
}

}  // namespace kingpost
