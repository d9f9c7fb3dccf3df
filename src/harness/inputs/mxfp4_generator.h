// Drawing MXFP4 operands.
#pragma once

#include <cstdint>

#include "kingpost/source.h"
#include "suites/workload.h"

namespace kingpost {

/// The codes or the scales, as `recipe.encoding` says. Those of one key belong together.
SourcePtr generated_mxfp4(const TensorType& type, const Recipe& recipe, std::uint64_t key);

}  // namespace kingpost
