#include "graph/passes/rewriter.h"

#include <numeric>

#include "base/dtype.h"
#include "base/error.h"
#include "base/generated.h"
#include "graph/access.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

NodeView view_of(const std::shared_ptr<GraphData>& graph, const GraphData::Node& node) {
  NodeView view{node.op, {}};
  for (const int input : node.inputs) {
    view.inputs.push_back(input < 0 ? Value() : Access::value(graph, input));
  }
  return view;
}

}  // namespace

std::vector<int> count_uses(const GraphData& graph) {
  std::vector<int> uses(graph.values.size());
  for (const GraphData::Output& output : graph.outputs) ++uses[output.value];
  for (const GraphData::Node& node : graph.nodes) {
    for (const int input : node.inputs) {
      if (input >= 0) ++uses[input];
    }
  }
  return uses;
}

bool Visit::is_read_once(const Value& value) const { return uses[Access::id(value)] == 1; }

GraphData rewrite(const GraphData& graph, const Rule& rule) {
  const auto result =
      std::make_shared<GraphData>(GraphData{graph.values, {}, graph.inputs, graph.outputs, {}});
  for (GraphData::ValueInfo& value : result->values) value.producer = -1;
  std::vector<int> renamed(graph.values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  std::vector<int> uses = count_uses(graph);

  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    GraphData::Node node = graph.nodes[index];
    for (int& input : node.inputs) input = input < 0 ? input : renamed[input];
    result->layer = node.layer;
    const Replacement replacement =
        rule({view_of(result, node), Access::graph(result), index, uses});
    uses.resize(result->values.size(), 1);
    for (std::size_t i = 0; i < replacement.values.size(); ++i) {
      const int old = node.outputs.at(i);
      if (replacement.values[i].type() != graph.values[old].type) {
        fail(ErrorKind::runtime, "compile: a pass changed the type of {}", node.op->name());
      }
      renamed[old] = Access::id(replacement.values[i]);
      uses[renamed[old]] += uses[old] - 1;
    }
    if (!replacement.values.empty()) continue;
    for (const int output : node.outputs) {
      result->values[output].producer = static_cast<int>(result->nodes.size());
    }
    result->nodes.push_back(std::move(node));
  }
  for (GraphData::Output& output : result->outputs) output.value = renamed[output.value];
  drop_dead_nodes(*result);
  return std::move(*result);
}

std::optional<NodeView> producer_of(const Value& value) {
  if (!value) return std::nullopt;
  const std::shared_ptr<GraphData>& graph = Access::owner(value);
  const int producer = graph->values[Access::id(value)].producer;
  if (producer < 0) return std::nullopt;
  return view_of(graph, graph->nodes[producer]);
}

std::optional<NodeView> producer_of(const Value& value, std::string_view name) {
  std::optional<NodeView> producer = producer_of(value);
  return producer && producer->is(name) ? producer : std::nullopt;
}

SourcePtr source_of(const Value& value) {
  return value ? Access::owner(value)->values[Access::id(value)].constant : nullptr;
}

std::optional<double> literal_of(const Value& value) {
  Value inner = value;
  for (auto view = producer_of(inner); view && view->as<ViewOp>() != nullptr;
       view = producer_of(inner)) {
    inner = (*view)[0];
  }
  const Progression* literal = as_literal(source_of(inner));
  if (literal == nullptr) return std::nullopt;
  return is_integer(value.type().dtype) ? static_cast<double>(literal->whole()) : literal->real();
}

bool same_value(const Value& a, const Value& b) { return Access::id(a) == Access::id(b); }

Value reapplied(const NodeView& node, const std::vector<Value>& inputs) {
  return apply_op(node.op->name(), {inputs.begin(), inputs.end()}, node.op->attributes());
}

}  // namespace kingpost
