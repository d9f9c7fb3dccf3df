// A graph as it was declared.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "graph/op_table.h"
#include "kingpost/graph.h"
#include "ops/op.h"

namespace kingpost {

/// Values and nodes are named by their index, and nodes are in an order in which they can run.
struct GraphData {
  struct ValueInfo {
    std::string name;
    TensorType type;
    SourcePtr constant;     ///< Set for a constant.
    int producer = -1;      ///< The node that computes it, or -1 for an input, constant or state.
    int varying_axis = -1;  ///< Set for an input whose length each run chooses.
    bool is_state = false;
  };
  struct Node {
    OpPtr op;
    std::vector<int> inputs;   ///< One for each of op->inputs(); -1 for one that is left out.
    std::vector<int> outputs;  ///< They are consecutive.
    /// As they were given, so that the node can be declared again at another length.
    std::shared_ptr<const Attributes> attributes{};
    std::string layer{};
  };
  struct Output {
    std::string name;
    int value = -1;
  };

  std::vector<ValueInfo> values;
  std::vector<Node> nodes;
  std::vector<int> inputs;
  std::vector<Output> outputs;
  /// That of the nodes to come.
  std::string layer;
  OpTable ops;

  /// Adds a node to the current layer, with new values for its outputs.
  const Node& append(Node node);
};

/// For each value, whether an output or a state depends on it.
std::vector<bool> live_values(const GraphData& graph);

inline bool is_live(const GraphData::Node& node, const std::vector<bool>& live) {
  return std::ranges::any_of(node.outputs, [&](int value) { return live[value]; });
}

/// Removes the nodes that are not live. Values keep their indices.
void drop_dead_nodes(GraphData& graph);

/// The most that the varying inputs' length can be, or 0 if there are none.
int64_t maximum_length(const GraphData& graph);

/// The same graph, with the same indices, for varying inputs of this length.
GraphData at_length(const GraphData& graph, int64_t length);

/// The least that any implementation must do.
struct Cost {
  int64_t flops = 0;
  int64_t bytes_read = 0;     ///< Each input and constant, once.
  int64_t bytes_written = 0;  ///< Each output, once.
  /// The parts of `flops` that narrower multiplications can do.
  int64_t bf16_flops = 0;
  int64_t int8_flops = 0;
};
Cost cost_of(const GraphData& graph);

}  // namespace kingpost
