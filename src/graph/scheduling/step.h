// From a group of nodes to the task that a back end is asked to run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/scheduling/views.h"
#include "ops/primitives/reduce.h"
#include "runtime/task.h"

namespace kingpost {

/// Nodes that run as one kernel, each in the role that `Task` gives it, and each list in graph
/// order.
struct Group {
  std::vector<int> prologue{};
  int before = -1;
  std::vector<int> calls{};
  std::vector<int> epilogue{};
  int after = -1;
  /// The values that are seen from outside, besides the last node's.
  std::vector<int> kept{};

  /// In the order in which they run.
  std::vector<int> nodes() const;
};

/// Whether the node can be a term of an expression: a map or a reduction.
bool is_term(const GraphData::Node& node);
/// The group of one node.
Group group_of(const GraphData& graph, int node);

/// An address that a task is given: so many bytes into a storage.
struct Binding {
  int storage = -1;
  int64_t offset = 0;
};

struct Step {
  Task task;
  /// One for each of the task's operands and outputs. An output that is not stored has no storage.
  std::vector<Binding> reads;
  std::vector<Binding> writes;
  /// The operators, and the layers that they came from, for a person to read.
  std::string label;
  std::vector<std::string> layers{};
  /// Its nodes in the schedule. A copy has none.
  std::vector<int> nodes{};

  void add_layer(const std::string& layer);
  /// Moves as much of each tensor's offset into its address as the alignment allows.
  void settle_offsets(int64_t alignment);
};

/// Empty if the nodes do not fit together. One alone always does. The offsets are not settled.
std::optional<Step> make_step(const GraphData& graph, const Views& views,
                              const std::vector<bool>& live, const Group& group);

/// A step that copies a value from one place to another.
Step make_copy_step(const GraphData& graph, const Views& views, int value, const Place& from,
                    const Place& to);

}  // namespace kingpost
