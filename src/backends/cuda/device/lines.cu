// Scans, merges, gathers and scatters, in which every thread works alone, on one element at a time.
#include "backends/cuda/device/lines.h"

#include "backends/cuda/device/cell.cuh"

namespace kingpost::cuda {
namespace {

/// How many of the first `count` items pass the test. Those that do must come first.
template <class Test>
__device__ __forceinline__ int64_t count_leading(int64_t count, Test test) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = low + (count - low) / 2;
    if (test(middle)) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

__device__ __forceinline__ int64_t wrapped_index(int64_t index, int64_t length) {
  return index < 0 ? index + length : index;
}

__global__ void __launch_bounds__(stream_threads)
    accumulate_runs(const __grid_constant__ CumulativeParams p) {
  int64_t outer = thread_in_grid();
  const int64_t inner = peel(outer, p.inner);
  const int64_t run = peel(outer, p.runs);
  if (outer >= p.outer) return;
  const CellReduction combine{p.reduction, holds_integers(p.out.dtype)};
  const Cell carry = p.carries.data != nullptr && run > 0
                         ? load_cell(p.carries, thread_in_grid() - p.inner)
                         : combine.identity();
  Cell total = combine.identity();
#pragma unroll 1
  for (int64_t i = run * p.run; i < smaller((run + 1) * p.run, p.length); ++i) {
    const int64_t offset = (outer * p.length + i) * p.inner + inner;
    Cell x = load_cell(p.x, offset);
    if (p.x.dtype == DType::boolean) x = {x.real() != 0 ? 1 : 0};
    total = combine(total, x);
    if (!p.gives_totals) store_cell(p.out, offset, combine(carry, total));
  }
  if (p.gives_totals) store_cell(p.out, thread_in_grid(), total);
}

/// An integer that is less for what comes earlier. Both zeros have one, and so has every NaN.
__device__ __forceinline__ int64_t sorting_key(const MergeParams& p, Cell x) {
  int64_t key = wrapped_index(x.whole, p.wrap);
  if (!holds_integers(p.x.dtype)) {
    const int64_t size = x.whole & 0x7fffffff;
    key = isnan(x.real()) ? INT64_MAX : size == x.whole ? size : -size;
  }
  return p.largest ? ~key : key;
}

__global__ void __launch_bounds__(stream_threads)
    merge_runs(const __grid_constant__ MergeParams p) {
  int64_t outer = thread_in_grid();
  const int64_t inner = peel(outer, p.inner);
  int64_t own_run = peel(outer, p.slots);
  int64_t rank = peel(own_run, p.held);
  const auto held_in = [&](int64_t run) { return smaller(p.held, p.length - run * p.run); };
  if (outer >= p.outer || rank >= held_in(own_run)) return;

  const auto place_at = [&](int64_t run, int64_t i) {
    if (p.places.data == nullptr) return run;
    return element_at<int64_t>(p.places, (outer * p.slots + run * p.held + i) * p.inner + inner);
  };
  const auto element = [&](int64_t place) {
    return load_cell(p.x, (outer * p.length + place) * p.inner + inner);
  };
  const int64_t place = place_at(own_run, rank);
  const Cell x = element(place);
  const int64_t key = sorting_key(p, x);
  const int64_t group = own_run / p.ways;
#pragma unroll 1
  for (int64_t run = group * p.ways; run < (group + 1) * p.ways && rank < p.new_held; ++run) {
    if (run == own_run) continue;
    rank += count_leading(held_in(run), [&](int64_t i) {
      const int64_t other = sorting_key(p, element(place_at(run, i)));
      return other < key || (other == key && run < own_run);
    });
  }
  if (rank >= p.new_held) return;
  const int64_t offset = (outer * p.new_slots + group * p.new_held + rank) * p.inner + inner;
  if (p.new_values.data != nullptr) store_cell(p.new_values, offset, x);
  if (p.new_places.data != nullptr) element_at<int64_t>(p.new_places, offset) = place;
}

__global__ void __launch_bounds__(stream_threads)
    take_elements(const __grid_constant__ TakeParams p) {
  const int64_t position = thread_in_grid();
  if (position >= p.elements) return;
  const int64_t index = load_cell(p.indices, offset_at(p.indices.rows, position)).whole;
  const int64_t place = wrapped_index(index, p.length);
  if (place < 0 || place >= p.length) {
    report(p.faults, index);
    return;
  }
  store_cell(p.out, position, load_cell(p.x, offset_at(p.x.rows, position) + place * p.x.step));
}

__global__ void __launch_bounds__(stream_threads)
    put_elements(const __grid_constant__ PutParams p) {
  const int64_t position = thread_in_grid();
  if (position >= p.elements) return;
  const int64_t place = position / p.inner % p.length;
  const int64_t indices = offset_at(p.indices.rows, position);
  const auto source_of = [&](int64_t rank) {
    return element_at<int64_t>(p.order, indices + rank * p.indices.step);
  };
  const auto index_of = [&](int64_t rank) {
    return load_cell(p.indices, indices + source_of(rank) * p.indices.step).whole;
  };
  const auto ranks_before = [&](int64_t limit) {
    return count_leading(
        p.count, [&](int64_t rank) { return wrapped_index(index_of(rank), p.length) < limit; });
  };
  const int64_t begin = ranks_before(place);
  const int64_t end = ranks_before(place + 1);
  if (place == 0 && begin > 0) report(p.faults, index_of(0));
  if (place == p.length - 1 && end < p.count) report(p.faults, index_of(end));

  const CellReduction sum{Reduction::sum, holds_integers(p.out.dtype)};
  const int64_t values = offset_at(p.values.rows, position);
  Cell x = load_cell(p.x, position);
#pragma unroll 1
  for (int64_t rank = p.adds || begin == end ? begin : end - 1; rank < end; ++rank) {
    const Cell value = load_cell(p.values, values + source_of(rank) * p.values.step);
    x = p.adds ? sum(x, value) : value;
  }
  store_cell(p.out, position, x);
}

}  // namespace

Entry<CumulativeParams> cumulative_entry() { return entry<CumulativeParams, accumulate_runs>(); }
Entry<MergeParams> merge_entry() { return entry<MergeParams, merge_runs>(); }
Entry<TakeParams> take_entry() { return entry<TakeParams, take_elements>(); }
Entry<PutParams> put_entry() { return entry<PutParams, put_elements>(); }

}  // namespace kingpost::cuda
