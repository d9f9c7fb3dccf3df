// Where a tensor's elements lie in memory that may hold others too.
#pragma once

#include <optional>
#include <span>

#include "base/sizes.h"
#include "kingpost/tensor.h"

namespace kingpost {

/// The element at an index is at `offset` plus the index times `strides`. A stride may be zero or
/// negative, so this expresses transposes, slices, flips, broadcasts and sliding windows.
struct Layout {
  Dims strides{};
  int64_t offset = 0;

  friend bool operator==(const Layout&, const Layout&) = default;
};

/// Joins the neighbouring axes that every one of the tensors walks as one, and drops those of size
/// 1. At least one axis remains.
void merge_axes(Dims& shape, std::span<Dims> strides);
inline void merge_axes(Dims& shape, Dims& strides) { merge_axes(shape, std::span(&strides, 1)); }

/// The elements that the strides reach, counted from the one at index 0.
Range reach(const Dims& shape, const Dims& strides);

/// The axes from the largest stride to the smallest, whatever their signs.
Dims axes_by_stride(const Dims& strides);
/// Entry i is entry `axes[i]` of `dims`.
Dims permuted(const Dims& dims, const Dims& axes);
/// Whether the strides are those of a dense tensor whose axes may have been reordered.
bool is_permutation(const Dims& shape, const Dims& strides);

/// A view of `shape` takes its elements by `inner` from a dense tensor of shape `whole`. If that
/// tensor really lies at `outer`, this is where the view lies. Empty if no strides can say it.
std::optional<Layout> compose(const Dims& shape, const Layout& inner, const Dims& whole,
                              const Layout& outer);

}  // namespace kingpost
