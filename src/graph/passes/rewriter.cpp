#include "graph/passes/rewriter.h"

#include <numeric>
#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/generated.h"
#include "graph/access.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

void look_at(NodeView& view, const std::shared_ptr<GraphData>& graph, const GraphData::Node& node) {
  view.op = node.op;
  view.inputs.clear();
  view.inputs.reserve(node.inputs.size());
  for (const int input : node.inputs) {
    view.inputs.push_back(input < 0 ? Value() : Access::value(graph, input));
  }
}

/// Null for an input, a constant or a state.
const GraphData::Node* node_behind(const Value& value) {
  if (!value) return nullptr;
  const GraphData& graph = *Access::owner(value);
  const int producer = graph.values[Access::id(value)].producer;
  return producer < 0 ? nullptr : &graph.nodes[producer];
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

bool rewrite(const std::shared_ptr<GraphData>& graph, const Rule& rule) {
  std::vector<int> uses = count_uses(*graph);
  std::vector<int> renamed(graph->values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  std::vector<GraphData::Node> nodes = std::exchange(graph->nodes, {});
  graph->nodes.reserve(nodes.size() + nodes.size() / 4);

  bool has_changed = false;
  Visit visit{{}, Access::graph(graph), 0, {}, uses};
  for (; visit.index < std::ssize(nodes); ++visit.index) {
    GraphData::Node& node = nodes[visit.index];
    for (int& input : node.inputs) input = input < 0 ? input : renamed[input];
    for (const int output : node.outputs) graph->values[output].producer = -1;
    look_at(visit, graph, node);
    visit.outputs = node.outputs;
    graph->layer.swap(node.layer);
    const Replacement replacement = rule(visit);
    graph->layer.swap(node.layer);
    uses.resize(graph->values.size(), 1);
    for (std::size_t i = 0; i < replacement.values.size(); ++i) {
      const int old = node.outputs.at(i);
      if (replacement.values[i].type() != graph->values[old].type) {
        fail(ErrorKind::runtime, "compile: a pass changed the type of {}", node.op->name());
      }
      renamed[old] = Access::id(replacement.values[i]);
      uses[renamed[old]] += uses[old] - 1;
      has_changed = true;
    }
    if (!replacement.values.empty()) continue;
    for (const int output : node.outputs) {
      graph->values[output].producer = static_cast<int>(graph->nodes.size());
    }
    graph->nodes.push_back(std::move(node));
  }
  for (GraphData::Output& output : graph->outputs) output.value = renamed[output.value];
  if (has_changed || graph->nodes.size() != nodes.size()) drop_dead_nodes(*graph);
  return has_changed;
}

std::optional<NodeView> producer_of(const Value& value) {
  const GraphData::Node* node = node_behind(value);
  std::optional<NodeView> view;
  if (node != nullptr) look_at(view.emplace(), Access::owner(value), *node);
  return view;
}

std::optional<NodeView> producer_of(const Value& value, std::string_view name) {
  const GraphData::Node* node = node_behind(value);
  return node != nullptr && node->op->name() == name ? producer_of(value) : std::nullopt;
}

SourcePtr source_of(const Value& value) {
  return value ? Access::owner(value)->values[Access::id(value)].constant : nullptr;
}

std::optional<double> literal_of(const Value& value) {
  if (!value) return std::nullopt;
  const GraphData& graph = *Access::owner(value);
  const GraphData::ValueInfo* inner = &graph.values[Access::id(value)];
  while (inner->producer >= 0) {
    const GraphData::Node& node = graph.nodes[inner->producer];
    if (dynamic_cast<const ViewOp*>(node.op.get()) == nullptr) return std::nullopt;
    inner = &graph.values[node.inputs.front()];
  }
  const Progression* literal = as_literal(inner->constant);
  if (literal == nullptr) return std::nullopt;
  return is_integer(value.type().dtype) ? static_cast<double>(literal->whole()) : literal->real();
}

bool same_value(const Value& a, const Value& b) { return Access::id(a) == Access::id(b); }

Value reapplied(const NodeView& node, const std::vector<Value>& inputs) {
  return apply_op(node.op->name(), {inputs.begin(), inputs.end()}, node.op->attributes());
}

}  // namespace kingpost
