#pragma once

#include <vector>

#include "graph/scheduling/step.h"
#include "runtime/backend.h"

namespace kingpost {

/// A graph as steps that read and write storages. A storage has the index of the value that owns
/// it; outputs that need a copy get new ones after those.
struct Schedule {
  std::vector<GraphData::ValueInfo> storages;
  std::vector<Step> steps;
  /// The storages that a run's caller supplies.
  std::vector<int> inputs;
  std::vector<int> outputs;
  /// The graph's, for profiles.
  std::vector<GraphData::Node> nodes{};
};

/// Drops what no output needs, resolves the views, and fuses. The graph has only primitives.
Schedule make_schedule(GraphData graph, Backend& backend, const CompileOptions& options);

}  // namespace kingpost
