#include "graph/passes/constant_values.h"

#include <algorithm>
#include <cmath>

#include "base/placeholder.h"
#include "base/source_scan.h"
#include "graph/access.h"
#include "graph/passes/computed_source.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

bool is_from_constants(const Value& value, int depth) {
  if (!value || source_of(value)) return true;
  const std::optional<NodeView> node = producer_of(value);
  if (!node || depth == 0 ||
      (node->as<ViewOp>() == nullptr && node->as<ElementwiseOp>() == nullptr)) {
    return false;
  }
  return std::ranges::all_of(
      node->inputs, [&](const Value& input) { return is_from_constants(input, depth - 1); });
}

}  // namespace

bool is_from_constants(const Value& value) { return is_from_constants(value, 12); }

bool is_finite_constant(const Value& value, ConstantCache& constants) {
  if (!is_from_constants(value)) return false;
  SourcePtr source = source_of(value);
  if (!source) source = computed_source(*Access::owner(value), Access::id(value), constants);
  return is_placeholder(source) ||
         holds_for_each(*source, [](double each) { return std::isfinite(each); });
}

}  // namespace kingpost
