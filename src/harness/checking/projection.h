// Checking a plain product that is too large to recompute.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "harness/checking/checker.h"

namespace kingpost {

/// Whether the graph is one product of two matrices, for which `expect` would take far longer than
/// a kernel does, or too much memory.
bool needs_projection(const Graph& graph);

/// Like `expect`, for a graph that is one product of two matrices that are not empty. It reads the
/// sources again in `check`. `seed` should be one that no kernel can know.
std::unique_ptr<Expectation> expect_by_projection(const Graph& graph,
                                                  const std::vector<SourcePtr>& inputs,
                                                  std::uint64_t seed, Parallel& parallel,
                                                  Math math = Math::exact);

/// The most memory that it holds at once.
int64_t projection_bytes(const Graph& graph);

}  // namespace kingpost
