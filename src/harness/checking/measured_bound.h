// A bound from samples of the error: runs of the reference in which values were rounded or
// disturbed. It shows how a computation really amplifies rounding, however deep it is. Deep graphs,
// Llama, task files and PyTorch models all get theirs here, and differ only in how they sample.
#pragma once

#include <vector>

#include "harness/checking/wanted_output.h"

namespace kingpost {

/// For each element, one run's value less the true one.
using ErrorSample = std::vector<float>;

/// An output that allows no error yet. Its values are for the caller to fill.
WantedOutput unmeasured_output(const std::string& name, const TensorType& type);

ErrorSample error_sample(const WantedOutput& wanted, std::span<const double> run);

struct Sampling {
  /// An honest kernel's error is about this many times a sample's.
  double gain = 1;
  /// It is also at least this share of each value.
  double least_share = 0;
  /// What each sigma is multiplied by. Deep models' errors have heavier tails than a normal's.
  double margin = 2;
};

/// Adds to the output's bound what these samples show, which are independent draws of one kind.
void widen_by_samples(WantedOutput& output, std::span<const ErrorSample> samples,
                      const Sampling& sampling = {});

/// The median of |error / value|, over some of the elements whose values are not zero.
double typical_share(std::span<const float> errors, std::span<const double> values);

}  // namespace kingpost
