// Rewriting a graph one node at a time.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph_data.h"
#include "kingpost/ops.h"

namespace kingpost {

/// An operator on values of the graph that is being built.
struct NodeView {
  OpPtr op;
  /// One that is left out is empty.
  std::vector<Value> inputs;

  const Value& operator[](std::size_t index) const { return inputs.at(index); }
  bool is(std::string_view name) const { return op->name() == name; }
  const TensorType& type() const { return op->outputs().front(); }

  template <class OpType>
  const OpType* as() const {
    return dynamic_cast<const OpType*>(op.get());
  }
};

/// A node that a rule is asked about. Everything before it has been rewritten.
struct Visit : NodeView {
  Graph graph;
  /// Its index in the graph that the pass was given.
  int index = 0;
  /// The indices of its results, which the graph does not compute yet.
  std::span<const int> outputs;
  /// For each value, how many nodes and outputs read it. What a rule declared counts as read once.
  const std::vector<int>& uses;

  bool is_read_once(const Value& value) const;
};

/// The values that take the place of a node's outputs, or none if the node stays.
struct Replacement {
  Replacement() = default;
  Replacement(const Value& value) {
    if (value) values.push_back(value);
  }
  Replacement(std::vector<Value> all) : values(std::move(all)) {}

  std::vector<Value> values;
};

/// It declares a replacement with the functions of kingpost/ops.h. What it declares and then does
/// not use is dropped, and so is whatever only the old node read.
using Rule = std::function<Replacement(const Visit&)>;

/// Returns whether the rule replaced anything. While it runs, the graph has only the earlier nodes.
bool rewrite(const std::shared_ptr<GraphData>& graph, const Rule& rule);

/// For each value, how many nodes and outputs read it.
std::vector<int> count_uses(const GraphData& graph);

// For rules, to look at what came before.

/// Empty for an input, a constant or a state.
std::optional<NodeView> producer_of(const Value& value);
/// The same, if its operator has this name.
std::optional<NodeView> producer_of(const Value& value, std::string_view name);
/// Null unless the value is a constant.
SourcePtr source_of(const Value& value);
/// The number that every element is known to be, through any views.
std::optional<double> literal_of(const Value& value);
bool same_value(const Value& a, const Value& b);
/// The same operator on other inputs.
Value reapplied(const NodeView& node, const std::vector<Value>& inputs);

}  // namespace kingpost
