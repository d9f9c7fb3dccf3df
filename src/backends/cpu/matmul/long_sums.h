#pragma once

#include <cstdint>

namespace kingpost::cpu {

/// Rows of f32 sums that are gathered in f64, a span of the depth at a time, so that their error
/// does not grow with the depth.
struct LongSums {
  float* sums;
  double* totals;  ///< With the same pitch.
  int64_t rows, columns, pitch;

  /// Takes one span's sums. After the last, `sums` holds the totals.
  void gather(bool is_first, bool is_last) const {
    if (is_first && is_last) return;
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t i = r * pitch; i < r * pitch + columns; ++i) {
        totals[i] = is_first ? sums[i] : totals[i] + sums[i];
        if (is_last) sums[i] = static_cast<float>(totals[i]);
      }
    }
  }
};

}  // namespace kingpost::cpu
