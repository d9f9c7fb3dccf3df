// Each output's weights are rounded by themselves, and in proportion to their size. So joining
// products or folding a scale into one, before this or not, gives the same codes.
#include "base/generated.h"
#include "graph/access.h"
#include "graph/passes/computed_source.h"
#include "graph/passes/rules.h"
#include "ops/decomposition.h"
#include "ops/model_parts/quantized.h"
#include "ops/primitives/matmul.h"
#include "ops/primitives/view.h"
#include "ops/reference/weight_rounding.h"

namespace kingpost {
namespace {

/// A smaller product would gain nothing.
constexpr int64_t least_depth = 64;
constexpr int64_t least_columns = 16;

/// A transformer has a few huge activations, which should coarsen only their neighbours. At this
/// length a group's scale costs a twentieth of its products.
int64_t group_for(int64_t depth) {
  for (int64_t group = 256; group >= least_depth; group -= 8) {
    if (depth % group == 0) return group;
  }
  return depth;
}

bool is_view_of_constant(const Value& value) {
  const std::optional<NodeView> node = producer_of(value);
  if (!node) return source_of(value) != nullptr;
  return node->as<ViewOp>() != nullptr && is_view_of_constant((*node)[0]);
}

/// The source of a weight as [columns, depth].
SourcePtr by_columns(const Value& weight, bool is_turned, ConstantCache& constants) {
  const std::optional<NodeView> view = producer_of(weight, "transpose");
  if (view && !view->as<ViewOp>()->is_reshape()) {
    return by_columns((*view)[0], !is_turned, constants);
  }
  if (is_turned && source_of(weight)) return source_of(weight);
  const Value turned = is_turned ? weight : transpose(weight, {1, 0});
  return computed_source(*Access::owner(turned), Access::id(turned), constants);
}

Value quantized_form(const Visit& node, ConstantCache& constants) {
  const auto* op = node.as<MatmulOp>();
  if (op == nullptr || op->input(1).shape.rank() != 2 || !is_view_of_constant(node[1])) return {};
  const MatmulGeometry& g = op->geometry();
  const WeightRounding rounding{8, group_for(g.depth), DType::f32, false};
  if (g.transpose_a || g.transpose_out || g.depth < least_depth || g.columns < least_columns ||
      rounding.group > CodedMatrix::longest_group) {
    return {};
  }
  const SourcePtr matrix = by_columns(node[1], g.transpose_b, constants);
  const auto part = [&](const std::string& name, SourcePtr CodedSources::*member) {
    return Graph(node.graph).constant(name, constants.derived(source_key(*matrix) + name, [&] {
      return rounded_weights(matrix, rounding).*member;
    }));
  };
  return as_type(apply_op("matmul_quantized", {node[0], part("int8 codes", &CodedSources::codes),
                                               part("int8 scales", &CodedSources::scales)}),
                 node.type().dtype);
}

}  // namespace

Rule quantize_weights(ConstantCache& constants) {
  return [&constants](const Visit& node) { return quantized_form(node, constants); };
}

}  // namespace kingpost
