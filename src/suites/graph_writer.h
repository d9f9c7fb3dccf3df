#pragma once

#include "suites/workload.h"

namespace kingpost {

/// A graph as kingpost's own format states it, with inputs that suit their uses. Constants are
/// drawn too, unless they are numbers. Null if it has no nodes, or has state.
Json write_graph(const GraphData& graph);

}  // namespace kingpost
