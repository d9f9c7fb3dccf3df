// The error model: a true value, and the standard deviation of an honest f32 kernel's error in it.
// docs/checking.md derives the constants.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "base/sizes.h"
#include "kingpost/tensor.h"

namespace kingpost {

/// A result may be this many standard deviations from its true value.
inline constexpr double allowed_sigmas = 8;
/// The largest relative error of one rounding to f32.
inline constexpr double f32_roundoff = 0x1p-24;
/// The least error of any arithmetic. It lets results below about 1e-37 be flushed to zero.
inline constexpr double least_sigma = 0x1p-125;
/// For an element of which nothing can be said, such as one behind an uncertain index.
inline constexpr double unbounded_sigma = 0x1p120;
inline constexpr double infinite = std::numeric_limits<double>::infinity();

struct Precision {
  double roundoff = 0;
  double least_normal = 0;
  double largest = 0;

  /// The most that storing `value` can change it.
  double rounding(double value) const { return roundoff * std::max(std::abs(value), least_normal); }
};

constexpr Precision precision_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return {f32_roundoff, 0x1p-126, std::numeric_limits<float>::max()};
    case DType::f16: return {0x1p-11, 0x1p-14, 65504};
    case DType::bf16: return {0x1p-8, 0x1p-126, 0x1.fep127};
    default: return {0, 0, infinite};
  }
}

/// The errors of two operands may be one and the same, as in x + x, so they add linearly.
struct Estimate {
  double value = 0;
  double sigma = 0;
};

/// The result of one f32 operation.
inline Estimate rounded(double value, double sigma = 0) {
  return {value, sigma + f32_roundoff / 2 * std::abs(value)};
}

/// A step inside an operator, which a kernel may or may not round to the operator's own type.
inline Estimate maybe_stored(Estimate x, Precision precision) {
  return {x.value, x.sigma + 2 / allowed_sigmas * precision.rounding(x.value)};
}

inline Estimate operator+(Estimate a, Estimate b) {
  return rounded(a.value + b.value, a.sigma + b.sigma);
}

inline Estimate operator-(Estimate a, Estimate b) {
  return rounded(a.value - b.value, a.sigma + b.sigma);
}

inline Estimate operator*(Estimate a, Estimate b) {
  const double largest_b = std::abs(b.value) + allowed_sigmas / 2 * b.sigma;
  return rounded(a.value * b.value, a.sigma * largest_b + std::abs(a.value) * b.sigma);
}

/// Leaves room for a refined reciprocal in place of a true division.
inline Estimate operator/(Estimate a, Estimate b) {
  const double quotient = a.value / b.value;
  const double least_b = std::max(std::abs(b.value) - allowed_sigmas / 2 * b.sigma, 0.0);
  const double inherited = (a.sigma + std::abs(quotient) * b.sigma) / least_b;
  return {quotient, inherited + f32_roundoff * std::abs(quotient)};
}

inline Estimate square_root(Estimate x) {
  const double root = std::sqrt(x.value);
  return {root, x.sigma / (std::sqrt(x.value + x.sigma) + least_sigma) + f32_roundoff * root};
}

/// The relative error of an f32 exp(x): a few ulp, and the rounding of its scaled argument.
inline double exp_error(double x) { return f32_roundoff * (2 + std::min(std::abs(x), 128.0) / 2); }

/// The relative error of exp(x) when x has the error `sigma`, which may be far from small.
inline double exp_growth(double sigma) {
  const double growth = (1 + sigma) * (1 + sigma);
  return sigma * growth * growth;
}

/// exp(x) to 1e-14, in a form that vectorises. Results below 1e-300 are zero.
inline double exponential(double x) {
  constexpr double shifter = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
  const double shifted = x * 1.4426950408889634 + shifter;
  const double power = shifted - shifter;
  const double r = (x - power * 0x1.62e42feep-1) - power * 0x1.a39ef35793c76p-33;
  const double r2 = r * r;
  const double r4 = r2 * r2;
  const double low = (1 + r) + r2 * (1.0 / 2 + r * (1.0 / 6));
  const double middle = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040));
  const double high =
      (1.0 / 40320 + r * (1.0 / 362880)) + r2 * (1.0 / 3628800 + r * (1.0 / 39916800));
  const auto scale = std::bit_cast<double>((std::bit_cast<std::uint64_t>(shifted) + 1023) << 52);
  const double result = (low + r4 * (middle + r4 * high)) * scale;
  const double unless_tiny = x < -690 ? 0 : result;
  return x > 709 ? infinite : unless_tiny;
}

/// The error of an f32 sum of `terms` products, taken in any order that ignores their values.
class SumError {
 public:
  explicit SumError(int64_t terms) {
    const auto n = static_cast<double>(terms);
    const double walk = f32_roundoff * f32_roundoff * n;
    const double absorbed = std::pow(n * f32_roundoff, 1.5) / 16;
    per_square_ = walk / 4;
    per_total_ = walk / 8 + absorbed * absorbed;
  }

  /// `squares` is at least the sum of the squared terms, and `inherited` is the variance that the
  /// factors' own errors give if they are independent. If they are not, they scale the total.
  double sigma(double total, double squares, double inherited) const {
    const double coherence = total * total / (2 * squares + least_sigma * least_sigma);
    return std::sqrt(per_square_ * squares + per_total_ * total * total +
                     inherited * std::max(coherence, 1.0));
  }

 private:
  double per_square_;  ///< Partial sums wander, whatever their total.
  double per_total_;   ///< They also climb towards it, and then lose the smallest terms.
};

}  // namespace kingpost
