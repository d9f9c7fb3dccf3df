// A running softmax's sums are moved into f64 after each span of keys, so that their error does not
// grow with the number of keys.
#pragma once

#include "backends/cuda/device/access.cuh"

namespace kingpost::cuda {

/// Which of a query's spans has just ended.
struct SpanEnd {
  bool is_first;
  bool is_last;
};

/// One thread's share of one query: its largest score, its sum of weights, and `Count` weighted
/// values, which are `Stride` apart in `kept`. After the last span the running sums hold the
/// totals, and after any other zeros. `fade(x)` is the weight of a score that is x from the
/// largest.
template <int Count, int Stride, class Value, class Fade>
__device__ __forceinline__ void settle(double* kept, SpanEnd span, float top, float& weights,
                                       Value value, Fade fade) {
  const float factor = span.is_first ? 0 : fade(static_cast<float>(kept[0]) - exp_origin(top));
  kept[0] = top;
  for_each<Count + 1>([&](int i) {
    float& running = i == 0 ? weights : value(i - 1);
    double& total = kept[(i + 1) * Stride];
    total = span.is_first ? running : total * factor + running;
    running = span.is_last ? static_cast<float>(total) : 0;
  });
}

}  // namespace kingpost::cuda
