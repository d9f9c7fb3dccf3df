// Comparing elements with their true values.
#pragma once

#include "harness/checking/mismatches.h"
#include "ops/reference/call.h"

namespace kingpost {

/// How far an element of one output may be from its true value.
struct Allowance {
  Precision precision;
  double rtol = 0;
  double atol = infinite;

  double by_bound(double wanted, double sigma) const {
    const double spread = allowed_sigmas * sigma;
    const double stored = spread + precision.rounding(std::abs(wanted) + spread);
    return sigma > 0 ? stored : 0;
  }
  double by_rule(double wanted) const { return atol + rtol * std::abs(wanted); }
};

/// At most `reference_chunk` elements of an output, at the positions first, first + step, ...
struct CheckedChunk {
  ElementRun run;
  const double* got;
  const double* wanted;
  const float* sigmas;
};

struct Tally {
  explicit Tally(const Dims& output_shape) : shape(output_shape), mismatches(output_shape) {}

  void add(const CheckedChunk& chunk, const Allowance& allowance);
  void merge(const Tally& other);
  /// The norm of the error over the norm of the reference.
  double relative_error() const {
    return error_squares == 0 ? 0 : std::sqrt(error_squares / wanted_squares);
  }

  Dims shape;
  double error_squares = 0;
  double wanted_squares = 0;
  double worst_share = 0;
  int64_t beyond_bound = 0;  ///< The other mismatches break only the suite's rule.
  Mismatches mismatches;
};

}  // namespace kingpost
