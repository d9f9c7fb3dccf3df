#pragma once

#include <cstdint>

namespace kingpost {

/// `max` and `min` give NaN if any element is.
enum class Reduction : std::uint8_t { sum, prod, max, min };

/// What a reduction starts from. Integers start from the nearest that they have.
constexpr double identity_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return 0;
    case Reduction::prod: return 1;
    case Reduction::max: return -__builtin_inf();
    default: return __builtin_inf();
  }
}

constexpr double combine_reals(Reduction reduction, double a, double b) {
  if (reduction == Reduction::sum) return a + b;
  if (reduction == Reduction::prod) return a * b;
  return __builtin_isnan(a) != 0 || (reduction == Reduction::max ? a > b : a < b) ? a : b;
}

}  // namespace kingpost
