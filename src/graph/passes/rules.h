// Each pass, as the rule that it applies to every node in turn.
#pragma once

#include "graph/passes/rewriter.h"
#include "runtime/constant_cache.h"

namespace kingpost {

/// What a pass may look at before it starts.
struct PassInput {
  const GraphData& graph;
  ConstantCache& constants;
};

/// Replaces each composite by its decomposition.
Rule expand(const PassInput& input);
/// Drops what does nothing, and spells each thing in one way.
Rule simplify(const PassInput& input);
/// Computes once what is declared twice.
Rule merge_duplicates(const PassInput& input);
/// Moves transposes after the maps that read them, so that those can join what came before.
Rule sink_views(const PassInput& input);
/// Replaces what depends only on constants by a constant, which is computed when it is read.
Rule fold_constants(const PassInput& input);

}  // namespace kingpost
