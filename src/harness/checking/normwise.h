// The bound for fast mathematics. docs/checking.md gives its reasons.
#pragma once

#include <cmath>

#include "ops/op.h"
#include "ops/reference/call.h"

namespace kingpost {

/// What a method that multiplies less may add to the error of a product's element. It mixes the
/// elements, so this is in proportion to them all, and not only to the one.
class NormwiseError {
 public:
  /// Each element is a sum of `terms` products, and `mean_square` is that of the elements.
  NormwiseError(int64_t terms, double mean_square)
      : share_(short_factors * short_factors +
               mixing * mixing * f32_roundoff * f32_roundoff * static_cast<double>(terms)),
        mean_square_(mean_square) {}
  /// Adds nothing.
  NormwiseError() = default;

  /// `sigma` is that of an exact method.
  double widened(double value, double sigma) const {
    if (share_ == 0) return sigma;
    return std::sqrt(sigma * sigma + share_ * (mean_square_ + value * value));
  }

 private:
  /// Factors that keep 16 bits, as two bf16 do, or the constants of a Winograd transform.
  static constexpr double short_factors = 0x1p-16;
  /// Strassen's sums are a few times larger than the elements that they end in.
  static constexpr double mixing = 2;

  double share_ = 0;
  double mean_square_ = 0;
};

/// Widens the sigmas that `op.reference(call)` gave, if `op` is a product with inexact methods.
void allow_inexact_methods(const Op& op, const ReferenceCall& call);

}  // namespace kingpost
