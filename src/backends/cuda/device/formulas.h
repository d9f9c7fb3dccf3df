// The kernels that store a formula's values, or reduce them, in blocks of `stream_threads`. A
// thread takes a chunk at a time, or one element if the formula has integers.
#pragma once

#include "backends/cuda/device/views.h"
#include "ops/primitives/reduction.h"

namespace kingpost::cuda {

struct MapParams {
  Formula formula;
  int64_t rows = 0;
  int64_t length = 0;
};
Entry<MapParams> map_entry(bool has_integers);

/// See generic::Reduce. The values are [outer, rows, length], of which the formula's rows are the
/// first two axes. If `lines_are_rows`, the last two are reduced, and otherwise the first.
struct ReduceParams {
  Formula formula;
  Line out;
  Reduction reduction = Reduction::sum;
  bool lines_are_rows = true;
  int64_t outer = 0;
  int64_t rows = 0;
  int64_t length = 0;
  int64_t parts = 1;
};
Entry<ReduceParams> reduce_entry(bool has_integers);

}  // namespace kingpost::cuda
