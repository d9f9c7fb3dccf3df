#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace kingpost::cpu {

/// One query's online softmax in f32: its weighted values and its weights, as shares of the weight
/// of its largest score so far.
struct RunningSums {
  float* values;
  int64_t stride;
  float& weights;
  float maximum;
};

/// The same in f64, for the spans of keys that are done. Sums are moved here after each span, so
/// that their error does not grow with the number of keys.
class SettledSums {
 public:
  /// The 4-byte words of memory that one query needs.
  static int64_t words(int64_t width) { return 2 * (width + 2); }

  /// A score's weight is exp(scale * score).
  SettledSums(float* memory, int64_t width, double scale)
      : values_(reinterpret_cast<double*>(memory)), width_(width), scale_(scale) {}

  void clear() const {
    std::fill_n(values_, width_ + 1, 0.0);
    maximum() = -std::numeric_limits<double>::infinity();
  }

  /// Adds the running sums, which then start again from zero.
  void take(const RunningSums& running) const {
    const double fade =
        running.maximum == maximum() ? 1 : std::exp((maximum() - running.maximum) * scale_);
    for (int64_t j = 0; j < width_; ++j) {
      values_[j] = values_[j] * fade + running.values[j * running.stride];
      running.values[j * running.stride] = 0;
    }
    weights() = weights() * fade + running.weights;
    running.weights = 0;
    maximum() = running.maximum;
  }

  /// Leaves the sums of all the spans in `running`.
  void finish(const RunningSums& running) const {
    take(running);
    for (int64_t j = 0; j < width_; ++j) {
      running.values[j * running.stride] = static_cast<float>(values_[j]);
    }
    running.weights = static_cast<float>(weights());
  }

 private:
  double& weights() const { return values_[width_]; }
  double& maximum() const { return values_[width_ + 1]; }

  double* values_;
  int64_t width_;
  double scale_;
};

}  // namespace kingpost::cpu
