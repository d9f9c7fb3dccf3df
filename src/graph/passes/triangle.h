// Masks that follow from ranges and numbers, which are known without reading a tensor.
#pragma once

#include <optional>

#include "graph/passes/rewriter.h"

namespace kingpost {

/// Matrices that hold `lower` in the columns up to the row's index plus `offset`, and `upper` in
/// the rest.
struct Triangle {
  int64_t offset = 0;
  double lower = 0;
  double upper = 0;
};

/// Set if the value, when broadcast to `shape`, is known to be one, as are `tril` of ones and a
/// comparison of two ranges.
std::optional<Triangle> as_triangle(const Value& value, const Dims& shape);

}  // namespace kingpost
