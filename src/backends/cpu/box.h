#pragma once

#include "base/sizes.h"
#include "kingpost/tensor.h"

namespace kingpost::cpu {

/// The elements from `begin` up to `end` along each axis.
struct Box {
  Dims begin, end;

  Range along(int axis) const { return {begin[axis], end[axis]}; }
  int64_t size(int axis) const { return end[axis] - begin[axis]; }
  Dims sizes() const {
    Dims all = end;
    for (int axis = 0; axis < all.rank(); ++axis) all[axis] -= begin[axis];
    return all;
  }
  /// Of its first element.
  int64_t offset(const Dims& strides) const {
    int64_t sum = 0;
    for (int axis = 0; axis < begin.rank(); ++axis) sum += begin[axis] * strides[axis];
    return sum;
  }

  friend bool operator==(const Box&, const Box&) = default;
};

}  // namespace kingpost::cpu
