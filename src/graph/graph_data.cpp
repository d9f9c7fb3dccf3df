#include "graph/graph_data.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "ops/model_parts/update.h"

namespace kingpost {

const GraphData::Node& GraphData::append(Node node) {
  node.layer = layer;
  node.outputs.clear();
  for (const TensorType& type : node.op->outputs()) {
    node.outputs.push_back(static_cast<int>(values.size()));
    values.push_back(
        {fmt::format("%{}", values.size()), type, nullptr, static_cast<int>(nodes.size())});
  }
  return nodes.emplace_back(std::move(node));
}

std::vector<bool> live_values(const GraphData& graph) {
  std::vector<bool> live(graph.values.size());
  for (const GraphData::Output& output : graph.outputs) live[output.value] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_update(*node->op)) live[node->outputs.front()] = true;
    if (!is_live(*node, live)) continue;
    for (const int input : node->inputs) {
      if (input >= 0) live[input] = true;
    }
  }
  return live;
}

void drop_dead_nodes(GraphData& graph) {
  const std::vector<bool> live = live_values(graph);
  std::erase_if(graph.nodes, [&](const GraphData::Node& node) { return !is_live(node, live); });
  for (GraphData::ValueInfo& value : graph.values) value.producer = -1;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const int output : graph.nodes[index].outputs) graph.values[output].producer = index;
  }
}

int64_t maximum_length(const GraphData& graph) {
  for (const int input : graph.inputs) {
    const GraphData::ValueInfo& value = graph.values[input];
    if (value.varying_axis >= 0) return value.type.shape[value.varying_axis];
  }
  return 0;
}

GraphData at_length(const GraphData& graph, int64_t length) {
  GraphData result = graph;
  for (GraphData::ValueInfo& value : result.values) {
    if (value.varying_axis >= 0) value.type.shape[value.varying_axis] = length;
  }
  for (GraphData::Node& node : result.nodes) {
    InputTypes types;
    for (const int input : node.inputs) {
      types.push_back(input < 0 ? std::nullopt : std::optional(result.values[input].type));
    }
    try {
      node.op = result.ops.find_or_make(node.op->name(), types, *node.attributes).op;
    } catch (const Error& error) {
      fail(error.kind(), "at a length of {}, {}", length, error.what());
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      result.values[node.outputs[i]].type = node.op->outputs().at(i);
    }
  }
  return result;
}

Cost cost_of(const GraphData& graph) {
  const std::vector<bool> live = live_values(graph);
  Cost cost;
  for (const GraphData::Node& node : graph.nodes) {
    if (is_live(node, live)) {
      cost.flops = checked_add(cost.flops, node.op->flops());
      if (node.op->arithmetic() == Arithmetic::bf16) cost.bf16_flops += node.op->flops();
      if (node.op->arithmetic() == Arithmetic::int8) cost.int8_flops += node.op->flops();
    }
  }
  for (std::size_t id = 0; id < live.size(); ++id) {
    if (live[id] && graph.values[id].producer < 0) {
      cost.bytes_read = checked_add(cost.bytes_read, byte_size(graph.values[id].type));
    }
  }
  for (const GraphData::Output& output : graph.outputs) {
    const int64_t bytes = byte_size(graph.values[output.value].type);
    cost.bytes_written = checked_add(cost.bytes_written, bytes);
  }
  return cost;
}

}  // namespace kingpost
