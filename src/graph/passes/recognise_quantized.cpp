// A QDQ file spells an integer product as a floating one between two `dequantize_linear`.
#include "base/shape.h"
#include "graph/passes/rules.h"
#include "ops/decomposition.h"
#include "ops/model_parts/quantized.h"
#include "ops/primitives/conv.h"
#include "ops/primitives/matmul.h"

namespace kingpost {
namespace {

struct Bytes {
  Value values, scale, zero;
};

/// Empty unless the scale and the zero are each one number, or one for each place along `axis`.
std::optional<Bytes> bytes_behind(const Value& value, std::optional<int> axis) {
  const std::optional<NodeView> node = producer_of(value, "dequantize_linear");
  if (!node || !is_byte((*node)[0].type().dtype) || (*node)[0].type().shape != value.type().shape ||
      value.type().dtype != DType::f32) {
    return std::nullopt;
  }
  Bytes found{(*node)[0], (*node)[1], (*node)[2]};
  if (found.zero && found.zero.type().dtype != found.values.type().dtype) return std::nullopt;
  for (Value* parameter : {&found.scale, &found.zero}) {
    if (!*parameter) continue;
    const Dims shape = parameter->type().shape;
    const int64_t count = element_count(shape);
    const int own_axis = axis.value_or(-1) - value.type().shape.rank() + shape.rank();
    if (count != 1 && (own_axis < 0 || shape[own_axis] != count)) return std::nullopt;
    *parameter = reshape(*parameter, count == 1 ? Dims{} : Dims{count});
  }
  return found;
}

Value integer_form(const Visit& node, Backend& backend) {
  const auto* product = node.as<MatmulOp>();
  const bool is_turned = product != nullptr && product->geometry().transpose_b;
  if (product != nullptr && (product->geometry().transpose_a || product->geometry().transpose_out ||
                             node[1].type().shape.rank() != 2)) {
    return {};
  }
  const std::optional<Bytes> x = bytes_behind(node[0], {});
  const std::optional<Bytes> w = bytes_behind(node[1], product == nullptr || is_turned ? 0 : 1);
  if (!x || !w || node.type().dtype != DType::f32) return {};
  const Value sums =
      apply_op(product != nullptr ? "matmul_integer" : "conv_integer",
               {x->values, is_turned ? transpose(w->values, {1, 0}) : w->values, x->zero, w->zero},
               with_dtype(DType::f32, product != nullptr ? Attributes{} : node.op->attributes()));
  if (needs_expanding(producer_of(sums).value().op, backend)) return {};
  if (product != nullptr) return sums * (x->scale * w->scale);
  const auto by_channel = [&](const Value& each) {
    return each.type().shape.rank() == 0 ? each : along_axis(each, 1, node.type().shape.rank());
  };
  const Value scaled = sums * by_channel(x->scale * w->scale);
  return node[2] ? scaled + by_channel(node[2]) : scaled;
}

/// A product gives its sums in f32 itself, which lets what follows join it.
Value without_conversion(const Visit& node) {
  const std::optional<NodeView> sums = producer_of(node[0]);
  if (!sums || !(sums->is("matmul_integer") || sums->is("conv_integer")) ||
      node.type().dtype != DType::f32 || !node.is_read_once(node[0])) {
    return {};
  }
  Attributes attributes = sums->op->attributes();
  attributes["dtype"] = std::string("f32");
  return Graph(node.graph).apply(sums->op->name(), sums->inputs, attributes).front();
}

}  // namespace

Rule recognise_quantized(const PassInput& input) {
  return [&backend = input.backend](const Visit& node) {
    if (node.is("copy")) return without_conversion(node);
    return node.is("matmul") || node.is("conv") ? integer_form(node, backend) : Value();
  };
}

}  // namespace kingpost
