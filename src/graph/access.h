#pragma once

#include <memory>
#include <utility>

#include "graph/running/checkpoint.h"
#include "kingpost/context.h"
#include "kingpost/graph.h"
#include "kingpost/program.h"

namespace kingpost {

class RunList;

/// What lies behind the public handles, for the rest of kingpost.
class Access {
 public:
  static const std::shared_ptr<Backend>& backend(const Context& context) {
    return context.backend_;
  }
  static const GraphData& data(const Graph& graph) { return *graph.data_; }
  static const std::shared_ptr<GraphData>& owner(const Value& value) { return value.graph_; }
  static const std::shared_ptr<GraphData>& owner(const Graph& graph) { return graph.data_; }
  static int id(const Value& value) { return value.id_; }

  static Value value(std::shared_ptr<GraphData> graph, int id) {
    Value value;
    value.graph_ = std::move(graph);
    value.id_ = id;
    return value;
  }

  static Program program(std::unique_ptr<RunLists>&& steps);
  /// The run list for the declared sizes.
  static RunList& run_list(const Program& program);
  /// `Program::run`, which may be stopped between two kernels.
  static void run(Program& program, std::span<const ConstView> inputs,
                  std::span<const View> outputs, const Checkpoint& checkpoint);

  static Graph graph(std::shared_ptr<GraphData> data) { return Graph(std::move(data)); }
};

}  // namespace kingpost
