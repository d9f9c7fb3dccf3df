// Loops over a line, for use inside `vectorised`.
#pragma once

#include "ops/reference/estimate.h"

namespace kingpost {

/// The largest element that is not NaN.
inline double largest_of(const double* values, int64_t count) {
  double largest = -infinite;
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < count; ++i) largest = values[i] > largest ? values[i] : largest;
  return largest;
}

inline double sum_of(const double* values, int64_t count) {
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (int64_t i = 0; i < count; ++i) total += values[i];
  return total;
}

/// Replaces each x by exp(x - top), and returns their sum.
inline double exponentiate(double* values, int64_t count, double top) {
  for (int64_t i = 0; i < count; ++i) values[i] = exponential(values[i] - top);
  return sum_of(values, count);
}

/// The most terms that a kernel may add one after another. A longer sum must be blocked, or the
/// bound would grow until it meant nothing. A softmax's is longer, to cover a vocabulary.
inline constexpr int64_t longest_norm_run = 1 << 15;
inline constexpr int64_t longest_softmax_run = 1 << 18;

/// The relative error of an f32 sum of positive terms, in runs of up to `longest_run`. Those too
/// small to change their run's total may all be lost.
inline double positive_sum_error(const double* terms, int64_t count, double total,
                                 int64_t longest_run) {
  double lost = 0;
  for (int64_t first = 0; first < count; first += longest_run) {
    const int64_t end = std::min(first + longest_run, count);
    const double run_total = count <= longest_run ? total : sum_of(terms + first, end - first);
    const double unnoticed = 2 * f32_roundoff * run_total;
#pragma omp simd reduction(+ : lost)
    for (int64_t i = first; i < end; ++i) lost += terms[i] < unnoticed ? terms[i] : 0;
  }
  return 0.4 * f32_roundoff * std::sqrt(static_cast<double>(std::min(count, longest_run))) +
         (total > 0 ? lost / total / allowed_sigmas : 0);
}

}  // namespace kingpost
