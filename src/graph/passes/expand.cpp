#include "graph/passes/rules.h"
#include "ops/composite.h"
#include "ops/decomposition.h"
#include "runtime/task.h"

namespace kingpost {

bool needs_expanding(const OpPtr& op, Backend& backend) {
  if (!op->is_composite()) return false;
  if (dynamic_cast<const CompositeOp*>(op.get()) != nullptr) return true;
  Task task;
  Call& call = task.calls.emplace_back(Call{op});
  for (const std::optional<TensorType>& input : op->inputs()) {
    call.inputs.push_back(input ? static_cast<int>(task.operands.size()) : -1);
    if (input) task.operands.push_back({*input, dense_strides(input->shape)});
  }
  task.outputs.assign(op->outputs().begin(), op->outputs().end());
  return backend.candidates(task).empty();
}

Rule expand(const PassInput& input) {
  return [&backend = input.backend](const Visit& node) -> Replacement {
    if (!needs_expanding(node.op, backend)) return {};
    return decompose({node.op->name(), node.graph, node.inputs, node.op->attributes()});
  };
}

}  // namespace kingpost
