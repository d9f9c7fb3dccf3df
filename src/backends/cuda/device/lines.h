// The kernels for the passes along one axis, which backends/generic/passes.h describes. They take
// any type, in blocks of `stream_threads`.
#pragma once

#include "backends/cuda/device/views.h"
#include "ops/primitives/reduction.h"

namespace kingpost::cuda {

struct CumulativeParams {
  /// `carries` may be without data.
  Line x, carries, out;
  Reduction reduction = Reduction::sum;
  bool gives_totals = false;
  int64_t outer = 0, length = 0, inner = 0, run = 0, runs = 0;
};
Entry<CumulativeParams> cumulative_entry();

struct MergeParams {
  /// Any but x may be without data.
  Line x, places, new_values, new_places;
  bool largest = false;
  int64_t wrap = 0;
  int64_t outer = 0, length = 0, inner = 0;
  int64_t run = 0, ways = 0, held = 0, slots = 0, new_held = 0, new_slots = 0;
};
Entry<MergeParams> merge_entry();

// In these two, a tensor's `rows` turn a position in the output into an offset, and its step is
// along the axis.

struct TakeParams {
  Strided x, indices;
  Line out;
  int64_t elements = 0, length = 0;
  FaultReporter faults;
};
Entry<TakeParams> take_entry();

struct PutParams {
  Line x, order, out;
  Strided indices, values;
  bool adds = false;
  int64_t elements = 0, length = 0, inner = 0, count = 0;
  FaultReporter faults;
};
Entry<PutParams> put_entry();

}  // namespace kingpost::cuda
