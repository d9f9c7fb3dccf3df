#include "graph/access.h"
#include "graph/passes/rules.h"
#include "ops/composite.h"
#include "ops/decomposition.h"
#include "runtime/task.h"

namespace kingpost {
namespace {

/// Copies the nodes that the operator made to find its own shapes.
std::vector<Value> inlined(const CompositeOp& op, const Visit& node) {
  const GraphData& body = Access::data(op.body());
  const std::shared_ptr<GraphData>& graph = Access::owner(node.graph);
  std::vector<int> copies(body.values.size(), -1);
  auto next_input = body.inputs.begin();
  for (const Value& input : node.inputs) {
    if (input) copies[*next_input++] = Access::id(input);
  }
  const auto copy_of = [&](int value) {
    if (value >= 0 && copies[value] < 0) {
      copies[value] = static_cast<int>(graph->values.size());
      graph->values.push_back(body.values[value]);
    }
    return value < 0 ? value : copies[value];
  };
  for (GraphData::Node part :
       std::span(body.nodes).first(body.nodes.size() - body.outputs.size())) {
    for (int& input : part.inputs) input = copy_of(input);
    int inner = part.outputs.front();
    for (const int output : graph->append(std::move(part)).outputs) copies[inner++] = output;
  }
  std::vector<Value> results;
  for (const GraphData::Node& last : std::span(body.nodes).last(body.outputs.size())) {
    results.push_back(Access::value(graph, copy_of(last.inputs.front())));
  }
  return results;
}

}  // namespace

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
    if (const auto* composite = node.as<CompositeOp>()) return inlined(*composite, node);
    return decompose({node.op->name(), node.graph, node.inputs, node.op->attributes()});
  };
}

}  // namespace kingpost
