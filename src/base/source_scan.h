// Tests of a source's elements, which are read a stretch at a time.
#pragma once

#include <algorithm>
#include <array>

#include "base/dtype.h"
#include "base/shape.h"
#include "kingpost/source.h"

namespace kingpost {

inline constexpr int64_t elements_at_once = 1024;

/// Whether `test(first, count)` holds for each stretch of the source's elements.
template <class Test>
bool holds_throughout(const Source& source, Test test) {
  const int64_t total = element_count(source.type().shape);
  for (int64_t first = 0; first < total; first += elements_at_once) {
    if (!test(first, std::min(elements_at_once, total - first))) return false;
  }
  return true;
}

/// Whether `test` holds for each element, as a double.
template <class Test>
bool holds_for_each(const Source& source, Test test) {
  std::array<int64_t, elements_at_once> stored{};
  std::array<double, elements_at_once> values{};
  return holds_throughout(source, [&](int64_t first, int64_t count) {
    source.read(first, count, stored.data());
    to_doubles(stored.data(), source.type().dtype, count, values.data());
    return std::all_of(values.begin(), values.begin() + count, test);
  });
}

}  // namespace kingpost
