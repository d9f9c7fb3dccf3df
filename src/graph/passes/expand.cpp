#include "graph/passes/rules.h"
#include "ops/decomposition.h"

namespace kingpost {

Rule expand(const PassInput& /*input*/) {
  return [](const Visit& node) -> Replacement {
    if (!node.op->is_composite()) return {};
    return decompose({node.op->name(), node.graph, node.inputs, node.op->attributes()});
  };
}

}  // namespace kingpost
