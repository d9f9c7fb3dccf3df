// The errors of the commonest scalar functions, derived by hand. That is tighter than the rule
// which serves the others, and quicker, since the loops vectorise. A new function needs nothing
// here.
#pragma once

#include <numbers>

#include "ops/reference/estimate.h"
#include "ops/scalar/table.h"

namespace kingpost {

/// What an error in x does to an activation, none of which has a slope above 1.2 or a second
/// derivative above 1.
inline double carried_error(Estimate x, double slope) {
  return x.sigma * std::min(std::abs(slope) + 2 * x.sigma, 1.2);
}

/// The error of a function that is computed as a difference from 1 or 1/2, and so is good only to
/// a few ulp of that. It never excuses a zero for a small result.
inline double cancellation_error(double result) {
  return std::min(f32_roundoff / 2, std::abs(result) / (2 * allowed_sigmas));
}

inline Estimate derived_estimate(scalar::Sigmoid /*function*/, Estimate x) {
  const double s = 1 / (1 + exponential(-x.value));
  const double own = s * (f32_roundoff + (1 - s) * exp_error(x.value)) + cancellation_error(s);
  return {s, own + least_sigma + carried_error(x, s * (1 - s))};
}

inline Estimate derived_estimate(scalar::Silu /*function*/, Estimate x) {
  const Estimate s = derived_estimate(scalar::Sigmoid(), {x.value, 0});
  return rounded(x.value * s.value, std::abs(x.value) * s.sigma +
                                        carried_error(x, s.value * (1 + x.value * (1 - s.value))));
}

inline Estimate derived_estimate(scalar::Tanh /*function*/, Estimate x) {
  const double t = std::tanh(x.value);
  return {t, 2 * f32_roundoff * std::abs(t) + cancellation_error(t) + carried_error(x, 1 - t * t)};
}

/// x times a gate that rises from 0 to 1. The usual gates, (1 + erf) / 2 and (1 + tanh) / 2, have
/// an absolute error of a few ulp of 1, however small they are.
inline Estimate gated_estimate(Estimate x, double gate, double gate_slope) {
  return rounded(x.value * gate, f32_roundoff * std::abs(x.value) * (1 + gate) +
                                     carried_error(x, gate + x.value * gate_slope));
}

inline Estimate derived_estimate(scalar::Gelu /*function*/, Estimate x) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  return gated_estimate(x, std::erfc(-x.value / sqrt2) / 2,
                        exponential(-x.value * x.value / 2) * inv_sqrtpi / sqrt2);
}

inline Estimate derived_estimate(scalar::GeluTanh /*function*/, Estimate x) {
  constexpr double outer = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const double cubic = 0.044715 * x.value * x.value;
  const double gate = 1 / (1 + exponential(-outer * x.value * (1 + cubic)));
  return gated_estimate(x, gate, gate * (1 - gate) * outer * (1 + 3 * cubic));
}

inline Estimate derived_estimate(scalar::Relu /*function*/, Estimate x) {
  const bool surely_negative = x.value < -allowed_sigmas * x.sigma;
  return {x.value < 0 ? 0 : x.value, surely_negative ? 0 : x.sigma};
}

inline Estimate derived_estimate(scalar::Mul /*function*/, Estimate a, Estimate b) { return a * b; }

inline Estimate derived_estimate(scalar::Div /*function*/, Estimate a, Estimate b) { return a / b; }

}  // namespace kingpost
