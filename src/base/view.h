// Moving elements between strided views and dense memory.
#pragma once

#include <string_view>

#include "base/sizes.h"
#include "kingpost/tensor.h"

namespace kingpost {

/// Throws unless the view has data, and either no strides or one for each axis.
void check_view(const ConstView& view, std::string_view name);

/// Copies the view's elements [first, first + count), in row-major order, to `out`.
void gather(const ConstView& view, int64_t first, int64_t count, void* out);
/// Fills the whole view from dense elements.
void scatter(const void* elements, const View& view);

}  // namespace kingpost
