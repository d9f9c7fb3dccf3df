// What a pass can know of a value that follows from constants.
#pragma once

#include "graph/passes/rewriter.h"
#include "runtime/constant_cache.h"

namespace kingpost {

/// Whether it is empty, or follows from constants by a few maps and views.
bool is_from_constants(const Value& value);

/// Whether it follows from constants, and has no infinity or NaN. It is read to find out.
/// A placeholder counts as finite, so that a preview shows the usual plan.
bool is_finite_constant(const Value& value, ConstantCache& constants);

}  // namespace kingpost
