#include "harness/inputs/call_inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "base/dtype.h"
#include "base/shape.h"
#include "base/source_scan.h"
#include "harness/checking/variation.h"

namespace kingpost {
namespace {

bool has_fraction(const SourcePtr& source) {
  return !holds_for_each(*source, [](double value) { return value == std::floor(value); });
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
