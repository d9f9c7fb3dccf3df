#include "base/layout.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

#include "base/shape.h"

namespace kingpost {
namespace {

int64_t dot(const Dims& a, const Dims& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), int64_t{0});
}

}  // namespace

void merge_axes(Dims& shape, std::span<Dims> strides) {
  int kept = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t size = shape[axis];
    if (size == 1) continue;
    const auto continues = [&](const Dims& each) { return each[kept - 1] == each[axis] * size; };
    if (kept > 0 && std::ranges::all_of(strides, continues)) {
      shape[kept - 1] *= size;
    } else {
      shape[kept++] = size;
    }
    for (Dims& each : strides) each[kept - 1] = each[axis];
  }
  shape = kept == 0 ? Dims{1} : slice(shape, 0, kept);
  for (Dims& each : strides) each = kept == 0 ? Dims{1} : slice(each, 0, kept);
}

Range reach(const Dims& shape, const Dims& strides) {
  if (element_count(shape) == 0) return {};
  Range range{0, 1};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t last = (shape[axis] - 1) * strides[axis];
    (last < 0 ? range.begin : range.end) += last;
  }
  return range;
}

Dims axes_by_stride(const Dims& strides) {
  std::array<int64_t, Dims::max_rank> all{};
  const std::span axes(all.data(), strides.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(),
                           [&](int64_t axis) { return std::abs(strides[static_cast<int>(axis)]); });
  return Dims(axes);
}

Dims permuted(const Dims& dims, const Dims& axes) {
  Dims result;
  for (const int64_t axis : axes) result.push_back(dims[static_cast<int>(axis)]);
  return result;
}

bool is_permutation(const Dims& shape, const Dims& strides) {
  if (is_dense(shape, strides)) return true;
  const Dims order = axes_by_stride(strides);
  return is_dense(permuted(shape, order), permuted(strides, order));
}

// Each of the view's strides is a step in the index of the whole. Strides can say where the view
// lies if no sum of those steps carries from one axis into the next.
std::optional<Layout> compose(const Dims& shape, const Layout& inner, const Dims& whole,
                              const Layout& outer) {
  if (element_count(shape) == 0) return Layout{dense_strides(shape)};
  Dims sizes = whole;
  Dims strides = outer.strides;
  merge_axes(sizes, strides);
  Dims lowest = unravel(inner.offset, sizes);
  Dims highest = lowest;
  Layout result{inner.strides, outer.offset + dot(lowest, strides)};
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    int64_t& stride = result.strides[axis];
    if (shape[axis] == 1) continue;
    const int64_t sign = stride < 0 ? -1 : 1;
    const Dims step = unravel(sign * stride, sizes);
    Dims& end = sign < 0 ? lowest : highest;
    for (int i = 0; i < sizes.rank(); ++i) {
      end[i] += sign * (shape[axis] - 1) * step[i];
      if (end[i] < 0 || end[i] >= sizes[i]) return std::nullopt;
    }
    stride = sign * dot(step, strides);
  }
  return result;
}

}  // namespace kingpost
