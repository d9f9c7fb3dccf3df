// The rewrites that every front end shares. Each is in the file of its name.
#pragma once

#include <string_view>

#include "graph/graph_data.h"
#include "kingpost/program.h"
#include "runtime/backend.h"

namespace kingpost {

/// The graph with its composites expanded, and rewritten by the passes that the options allow.
/// Every value that was declared keeps its index, though it may no longer be used.
GraphData run_passes(const GraphData& graph, const CompileOptions& options, Backend& backend);

bool runs_pass(const CompileOptions& options, std::string_view name);

/// What `Weights::int8` computes, with no other rewrite, for a reference.
Graph with_int8_weights(const Graph& graph);

}  // namespace kingpost
