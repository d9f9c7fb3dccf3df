#include "harness/inputs/call_inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "base/dtype.h"
#include "base/shape.h"
#include "harness/checking/variation.h"

namespace kingpost {
namespace {

constexpr int64_t elements_at_once = 1024;

/// Whether `test(first, count)` holds for each stretch of the source's elements.
template <class Test>
bool holds_throughout(const Source& source, Test test) {
  const int64_t total = element_count(source.type().shape);
  for (int64_t first = 0; first < total; first += elements_at_once) {
    if (!test(first, std::min(elements_at_once, total - first))) return false;
  }
  return true;
}

bool has_fraction(const SourcePtr& source) {
  std::array<float, elements_at_once> stored{};
  std::array<double, elements_at_once> values{};
  return !holds_throughout(*source, [&](int64_t first, int64_t count) {
    source->read(first, count, stored.data());
    to_doubles(stored.data(), source->type().dtype, count, values.data());
    return std::all_of(values.begin(), values.begin() + count,
                       [](double value) { return value == std::floor(value); });
  });
}

}  // namespace

bool have_same_elements(const Source& a, const Source& b) {
  std::array<float, elements_at_once> of_a{};
  std::array<float, elements_at_once> of_b{};
  return holds_throughout(a, [&](int64_t first, int64_t count) {
    a.read(first, count, of_a.data());
    b.read(first, count, of_b.data());
    return std::memcmp(of_a.data(), of_b.data(), count * element_size(a.type().dtype)) == 0;
  });
}

void scale_at_random(std::vector<SourcePtr>& inputs) {
  std::random_device secrets;
  const bool all_whole = std::ranges::none_of(inputs, has_fraction);
  for (SourcePtr& input : inputs) {
    if (!is_float(input->type().dtype) || (!all_whole && !has_fraction(input))) continue;
    const float factor = std::uniform_real_distribution(0.5F, 1.0F)(secrets);
    input = scaled_source(input, factor);
  }
}

}  // namespace kingpost
