#pragma once

#include "graph/graph_data.h"
#include "runtime/constant_cache.h"

namespace kingpost {

/// A constant that stands for a value of `graph` which depends only on constants.
///
/// It is computed on the processor when it is first read, and dropped once all of it has been read.
/// So compiling holds one such tensor at a time beside the packed forms, and a preview holds none.
SourcePtr computed_source(const GraphData& graph, int value, ConstantCache& constants);

}  // namespace kingpost
