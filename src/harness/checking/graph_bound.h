// The true outputs of a graph, with their bounds.
#pragma once

#include "harness/checking/evaluation.h"

namespace kingpost {

/// The bound is the one that the references carry from operator to operator, unless that has
/// compounded. Then it is measured, which takes a few more evaluations.
std::vector<WantedOutput> bounded_outputs(const Graph& graph, const std::vector<SourcePtr>& inputs,
                                          Parallel& parallel, Math math, bool varied);

/// The most memory that it holds at once.
int64_t bounded_outputs_bytes(const Graph& graph);

}  // namespace kingpost
