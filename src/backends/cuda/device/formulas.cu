// A map is one pass over memory. A thread takes eight neighbouring elements, by 16-byte accesses
// wherever they are aligned, so a warp covers whole cache lines. In a reduction it takes several
// such chunks, and neighbouring threads take neighbouring ones.
#include "backends/cuda/device/formulas.h"

#include "backends/cuda/device/formula.cuh"

namespace kingpost::cuda {
namespace {

/// That takes in the usual activations.
using MapMachine = RealMachine<10, true>;

template <class Machine>
__global__ void __launch_bounds__(stream_threads, 3) map(const __grid_constant__ MapParams p) {
  const ChunkSite site = chunk_site(p.rows, p.length, Machine::width);
  if (site.count != 0) evaluate<Machine, true>(p.formula, site.row, site.first, site.count);
}

/// A total for each element of a chunk.
class ChunkTotals {
 public:
  __device__ __forceinline__ explicit ChunkTotals(const ReduceParams& p) : reduction_(p.reduction) {
    for_each([&](int i) { value[i] = real_identity(reduction_); });
  }

  __device__ __forceinline__ void add(const Chunk& x, int count) {
    for_each([&](int i) {
      if (i < count) value[i] = combined(reduction_, value[i], x[i]);
    });
  }

  /// Leaves the total of them all in the first.
  __device__ __forceinline__ void fold() {
    for_each<chunk_size - 1>([&](int step) {
      const int i = chunk_size - 1 - step;
      value[i / 2] = combined(reduction_, value[i / 2], value[i]);
    });
  }

  Chunk value;

 private:
  Reduction reduction_;
};

class CellTotal {
 public:
  __device__ __forceinline__ explicit CellTotal(const ReduceParams& p)
      : combine_{p.reduction, holds_integers(p.out.dtype)} {
    value = combine_.identity();
  }

  __device__ __forceinline__ void add(Cell x, int /*count*/) { value = combine_(value, x); }
  __device__ __forceinline__ void fold() {}

  Cell value;

 private:
  CellReduction combine_;
};

template <class Machine, class Totals>
__global__ void __launch_bounds__(stream_threads, 2)
    reduce(const __grid_constant__ ReduceParams p) {
  constexpr int width = Machine::width;
  const int64_t chunks = (p.length + width - 1) / width;
  // A step is a chunk of this thread's line, or the same chunk of the next outer index.
  const bool along = p.lines_are_rows;
  int64_t rest = thread_in_grid();
  const int64_t own = peel(rest, along ? p.parts : p.rows * chunks);
  if (rest >= (along ? p.outer : p.parts)) return;
  const int64_t steps = along ? p.rows * chunks : p.outer;

  Totals totals(p);
#pragma unroll 1
  for (int64_t step = along ? own : rest; step < steps; step += p.parts) {
    int64_t row = along ? step : own;
    const int64_t first = peel(row, chunks) * width;
    const int count = present(first, p.length, width);
    row += (along ? rest : step) * p.rows;
    totals.add(evaluate<Machine>(p.formula, row, first, count), count);
  }

  int64_t place = thread_in_grid();
  int count = 1;
  if (along) {
    totals.fold();
  } else {
    const int64_t first = peel(place, chunks) * width;
    place = place * p.length + first;
    count = present(first, p.length, width);
  }
  Machine::store(p.out, place, count, totals.value);
}

}  // namespace

Entry<MapParams> map_entry(bool has_integers) {
  return has_integers ? entry<MapParams, map<CellMachine>>() : entry<MapParams, map<MapMachine>>();
}

Entry<ReduceParams> reduce_entry(bool has_integers) {
  return has_integers ? entry<ReduceParams, reduce<CellMachine, CellTotal>>()
                      : entry<ReduceParams, reduce<LeanMachine, ChunkTotals>>();
}

}  // namespace kingpost::cuda
