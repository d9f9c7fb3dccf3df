#include "graph/passes/rules.h"
#include "graph/passes/spellings.h"
#include "ops/arguments.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

/// The axes of a transpose that only this node reads, and that gives the node's own shape.
std::optional<std::vector<int64_t>> sinkable_perm(const Visit& node, const Value& input) {
  const std::optional<NodeView> view = producer_of(input, "transpose");
  if (!view || input.type().shape != node.type().shape || !node.is_read_once(input)) {
    return std::nullopt;
  }
  return integers_attribute(view->op->attributes(), "perm");
}

Value sunk(const Visit& node) {
  std::optional<std::vector<int64_t>> perm;
  for (const Value& input : node.inputs) {
    if (!input) continue;
    const Dims shape = input.type().shape;
    if (std::ranges::count_if(shape, [](int64_t size) { return size > 1; }) <= 1 &&
        shape != node.type().shape) {
      continue;
    }
    const std::optional<std::vector<int64_t>> own = sinkable_perm(node, input);
    if (!own || (perm && perm != own)) return {};
    perm = own;
  }
  if (!perm) return {};
  std::vector<Value> inputs = node.inputs;
  for (Value& input : inputs) {
    if (!input) continue;
    input =
        sinkable_perm(node, input) ? producer_of(input).value()[0] : transposed_back(input, *perm);
  }
  return transpose(reapplied(node, inputs), *perm);
}

}  // namespace

Rule sink_views(const PassInput& /*input*/) {
  return
      [](const Visit& node) { return node.as<ElementwiseOp>() != nullptr ? sunk(node) : Value(); };
}

}  // namespace kingpost
