// The four reductions, on vectors.
#pragma once

#include "backends/cpu/simd/access.h"
#include "ops/primitives/reduction.h"

namespace kingpost::cpu::KINGPOST_ISA {

template <Reduction Kind>
struct Combine {
  static constexpr auto identity = static_cast<float>(identity_of(Kind));

  /// For vectors and for single numbers.
  template <class T>
  KINGPOST_INLINE T operator()(T a, T b) const {
    if constexpr (Kind == Reduction::sum) {
      return a + b;
    } else if constexpr (Kind == Reduction::prod) {
      return a * b;
    } else if constexpr (std::is_same_v<T, Vector>) {
      // It tests b, so that a running total in a waits for one instruction and not two.
      return b == T(b) ? (Kind == Reduction::max ? max(b, a) : min(b, a)) : b;
    } else {
      return a != T(a) || (Kind == Reduction::max ? a > b : a < b) ? a : b;
    }
  }

  /// Combines a vector of totals with x, and gives them.
  KINGPOST_INLINE Vector into(double* totals, Vector x) const {
    WideVector wide;
    std::memcpy(&wide, totals, sizeof wide);
    if constexpr (Kind == Reduction::sum || Kind == Reduction::prod) {
      wide = (*this)(wide, widen(x));
    } else {
      wide = widen((*this)(narrow(wide), x));
    }
    std::memcpy(totals, &wide, sizeof wide);
    return narrow(wide);
  }
};

}  // namespace kingpost::cpu::KINGPOST_ISA
