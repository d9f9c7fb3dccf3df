#include <cmath>

#include "base/dtype.h"
#include "graph/passes/rules.h"
#include "ops/arguments.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

Dims perm_of(const NodeView& transposition) {
  return Dims(integers_attribute(transposition.op->attributes(), "perm"));
}

Value simplified_view(const NodeView& node) {
  const auto& view = *node.as<ViewOp>();
  const std::optional<NodeView> earlier = producer_of(node[0]);
  if (node.is("transpose") && earlier && earlier->is("transpose")) {
    const Dims perm = permuted(perm_of(*earlier), perm_of(node));
    return std::ranges::is_sorted(perm) ? (*earlier)[0] : transpose((*earlier)[0], to_list(perm));
  }
  if (!view.is_reshape()) return {};
  const bool follows_reshape = node.is("reshape") && earlier && earlier->is("reshape");
  const Value& x = follows_reshape ? (*earlier)[0] : node[0];
  if (x.type() == node.type()) return x;
  return follows_reshape ? reshape(x, node.type().shape) : Value();
}

Value simplified_power(const Value& x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  // In 16 bits, a product on the way could be stored, and overflow.
  if (x.type().dtype != DType::f32) return {};
  if (exponent == 3) return x * x * x;
  if (exponent == 4) return square(x * x);
  if (exponent == -1) return 1 / x;
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5) return rsqrt(x);
  return {};
}

/// For a function of a tensor and a number, where the result has the tensor's type.
Value simplified_with_literal(const NodeView& node, const Value& x, double number) {
  if ((node.is("mul") || node.is("div")) && number == 1) return x;
  if (node.is("sub") && number == 0 && !std::signbit(number)) return x;
  if (node.is("power")) return simplified_power(x, number);
  int exponent = 0;
  const bool has_exact_reciprocal =
      std::abs(std::frexp(number, &exponent)) == 0.5 && std::abs(exponent) < 14;
  return node.is("div") && has_exact_reciprocal ? x * (1 / number) : Value();
}

/// A map broadcasts by itself.
Value without_broadcasts(const NodeView& node) {
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const std::optional<NodeView> broadcast = producer_of(node[i], "broadcast_to");
    if (!broadcast) continue;
    std::vector<Value> inputs = node.inputs;
    inputs[i] = (*broadcast)[0];
    Value result = reapplied(node, inputs);
    if (result.type() == node.type()) return result;
  }
  return {};
}

Value simplified_map(const NodeView& node) {
  if (node.is("copy")) {
    // In 16 bits it asks for a rounding, which fusion would otherwise skip.
    const bool rounds = is_float(node.type().dtype) && node.type().dtype != DType::f32;
    if (node[0].type() == node.type() && !rounds) return node[0];
  }
  for (std::size_t side = 0; side < (node.is("mul") ? 2 : 1) && node.inputs.size() == 2; ++side) {
    const std::optional<double> number = literal_of(node[1 - side]);
    if (!number || node[side].type() != node.type()) continue;
    if (Value simpler = simplified_with_literal(node, node[side], *number)) return simpler;
  }
  return without_broadcasts(node);
}

}  // namespace

Rule simplify(const PassInput& /*input*/) {
  return [](const Visit& node) {
    if (node.as<ViewOp>() != nullptr) return simplified_view(node);
    return node.as<ElementwiseOp>() != nullptr ? simplified_map(node) : Value();
  };
}

}  // namespace kingpost
