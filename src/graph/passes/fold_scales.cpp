// (x w + b) s becomes x (w s) + b s, where w, b and s are constants and b and s have one number for
// each column or channel. Several offsets become one bias. So a batch norm after a product
// vanishes.
//
// The offsets are summed before they are scaled, so a large bias and a mean that is close to it
// cancel exactly, as they did. A mean that is large because the products are costs a rounding of
// their size, which their sum has had already. Only f32 is folded: narrower weights would round.
// An infinite scale stays, since weights of both signs would then sum to NaN.
#include <cmath>
#include <map>
#include <utility>

#include "base/dtype.h"
#include "base/shape.h"
#include "graph/passes/constant_values.h"
#include "graph/passes/rules.h"
#include "graph/passes/spellings.h"
#include "ops/decomposition.h"
#include "ops/primitives/conv.h"
#include "ops/primitives/matmul.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

/// A product, and the constants that are added to it or taken from it, first to last.
struct BiasedProduct {
  NodeView product;
  std::vector<std::pair<Value, bool>> offsets{};

  bool is_matmul() const { return product.is("matmul"); }
  /// That of the columns or channels, from the end.
  int axis() const { return is_matmul() ? -1 : 1 - product.type().shape.rank(); }
  int64_t length() const { return product.type().shape[axis()]; }

  /// A constant that broadcasts against the product, as a vector. Empty if it varies elsewhere.
  Value as_vector(const Value& constant) const {
    const Dims shape = constant.type().shape;
    const int64_t count = element_count(shape);
    if (count != 1 && (count != length() || shape.rank() < -axis() || shape[axis()] != count)) {
      return {};
    }
    return reshape(as_type(constant, DType::f32), {count});
  }
};

class ScaleFolder {
 public:
  ScaleFolder(const GraphData& graph, ConstantCache& constants) : constants_(&constants) {
    const std::vector<int> uses = count_uses(graph);
    for (std::size_t value = 0; value < uses.size(); ++value) {
      if (graph.values[value].constant) readers_[graph.values[value].constant.get()] += uses[value];
    }
  }

  Replacement operator()(const Visit& node) const {
    const bool scales = node.is("mul") || node.is("div");
    if (!scales && !node.is("add") && !node.is("sub")) return {};
    if (node.type().dtype != DType::f32 || element_count(node.type().shape) == 0) return {};
    const std::optional<ValuePair> parts = with_constant(node);
    std::optional<BiasedProduct> biased = parts ? product_behind(node, parts->first) : std::nullopt;
    if (!biased) return {};
    if (!scales) biased->offsets.emplace_back(parts->second, node.is("sub"));
    // One bias after a matmul is as it should be.
    if (!scales && biased->is_matmul() && biased->offsets.size() == 1) return {};
    const Value folded = fold(node, *biased, scales ? parts->second : Value());
    return folded ? with_shape(folded, node.type().shape) : Value();
  }

 private:
  /// The input that has the node's type, and the constant.
  static std::optional<ValuePair> with_constant(const NodeView& node) {
    for (std::size_t side = 0; side < (node.is("add") || node.is("mul") ? 2 : 1); ++side) {
      if (node[side].type() == node.type() && is_from_constants(node[1 - side]) &&
          !is_from_constants(node[side])) {
        return ValuePair{node[side], node[1 - side]};
      }
    }
    return std::nullopt;
  }

  static std::optional<BiasedProduct> product_behind(const Visit& node, const Value& value) {
    const std::optional<NodeView> step = producer_of(value);
    if (!step || !node.is_read_once(value)) return std::nullopt;
    if (step->as<ConvolutionOp>() != nullptr) return BiasedProduct{*step};
    if (const auto* product = step->as<MatmulOp>()) {
      if (product->geometry().transpose_out || (*step)[1].type().shape.rank() != 2) {
        return std::nullopt;
      }
      return BiasedProduct{*step};
    }
    if (const Value earlier = reshaped_from(value)) {
      std::optional<BiasedProduct> biased = product_behind(node, earlier);
      const Dims shape = value.type().shape;
      return biased && biased->is_matmul() && shape.rank() > 0 && shape[-1] == biased->length()
                 ? biased
                 : std::nullopt;
    }
    const std::optional<ValuePair> parts =
        step->is("add") || step->is("sub") ? with_constant(*step) : std::nullopt;
    std::optional<BiasedProduct> biased = parts ? product_behind(node, parts->first) : std::nullopt;
    if (biased) biased->offsets.emplace_back(parts->second, step->is("sub"));
    return biased;
  }

  /// Whether it is f32 weights that nothing else reads, which may have been scaled already. Others
  /// would be held twice, or computed in each run.
  bool is_own_weight(const Visit& node, const Value& weight) const {
    if (weight.type().dtype != DType::f32) return false;
    if (const SourcePtr source = source_of(weight)) {
      const auto found = readers_.find(source.get());
      return found != readers_.end() && found->second == 1;
    }
    const std::optional<NodeView> step = producer_of(weight);
    if (!step || !node.is_read_once(weight)) return false;
    const auto* view = step->as<ViewOp>();
    const bool is_scaled = (step->is("mul") || step->is("div")) &&
                           (*step)[0].type() == weight.type() && is_from_constants((*step)[1]);
    return (is_scaled || (view != nullptr && view->is_permutation())) &&
           is_own_weight(node, (*step)[0]);
  }

  static Value scaled_weight(const Visit& node, const BiasedProduct& biased, const Value& scale) {
    const Value& weight = biased.product[1];
    if (const auto* product = biased.product.as<MatmulOp>()) {
      return reapplied(node,
                       {weight, along_axis(scale, product->geometry().transpose_b ? 0 : 1, 2)});
    }
    const ConvGeometry& g = biased.product.as<ConvolutionOp>()->geometry();
    if (!g.transposed) {
      return reapplied(node, {weight, along_axis(scale, 0, weight.type().shape.rank())});
    }
    const Value by_group =
        reshape(broadcast_to(scale, {biased.length()}), {g.groups, 1, g.out_channels, 1});
    const Value grouped = reshape(weight, {g.groups, g.in_channels, g.out_channels, -1});
    return reshape(reapplied(node, {grouped, by_group}), weight.type().shape);
  }

  Value fold(const Visit& node, const BiasedProduct& biased, const Value& scale) const {
    std::vector<Value> inputs = biased.product.inputs;
    Value bias = biased.is_matmul() ? Value() : inputs[2];
    if (!is_from_constants(bias) || element_count(inputs[1].type().shape) == 0) return {};
    for (const auto& [offset, is_taken] : biased.offsets) {
      const Value term = biased.as_vector(offset);
      if (!term) return {};
      const Value signed_term = is_taken ? -term : term;
      bias = bias ? bias + signed_term : signed_term;
    }
    if (scale) {
      // An extreme number could take a weight out of range, where the sum was not.
      const double size = std::abs(number_of(scale).value_or(1));
      const Value factors = biased.as_vector(scale);
      if (!factors || !(size > 0x1p-20 && size < 0x1p20) || !is_own_weight(node, inputs[1])) {
        return {};
      }
      if (!is_finite_constant(node.is("div") ? 1.0 / factors : factors, *constants_)) return {};
      inputs[1] = scaled_weight(node, biased, factors);
      if (bias) bias = reapplied(node, {bias, factors});
    }
    if (!biased.is_matmul() && bias) {
      inputs[2] = broadcast_to(std::exchange(bias, {}), {biased.length()});
    }
    const Value product = reapplied(biased.product, inputs);
    return bias ? product + bias : product;
  }

  ConstantCache* constants_;
  std::map<const Source*, int> readers_;
};

}  // namespace

Rule fold_scales(const PassInput& input) {
  return ScaleFolder(input.graph, input.backend.constants());
}

}  // namespace kingpost
