// Drawing a case's inputs.
#pragma once

#include <cstdint>
#include <vector>

#include "base/parallel.h"
#include "kingpost/source.h"
#include "suites/workload.h"

namespace kingpost {

/// A counter-based generator: each element depends only on the recipe, `seed` and its position,
/// and is the same on every platform.
SourcePtr generated_source(const TensorType& type, const Recipe& recipe, std::uint64_t seed);

/// A source for each input. Constants depend on `seed` alone; the others on `draw` as well.
std::vector<SourcePtr> draw_inputs(const Workload& workload, std::uint64_t seed,
                                   std::uint64_t draw = 0);

/// Whether all of an input's elements are 1, or all are 0.
bool is_neutral(const Workload::Input& input);

/// Writes all of a source's elements to `out`.
void materialise(const Source& source, void* out, Parallel& parallel);

}  // namespace kingpost
