// Softmax and the norms read a row once, through their formula, and keep it in shared memory as
// f32 for the later passes. A thread only ever reads back its own chunks, so the only barriers are
// those of the sums. It adds up each chunk in f32, and the chunks in f64. The norms follow the
// method of the CPU's simd/norm.cpp.
//
// The scan is parallel in time. A step is the map h -> decay h + addend, and such maps compose: a
// thread composes its eight, the block scans those, and each thread then replays its own steps.
#include "backends/cuda/device/rows.h"

#include "backends/cuda/device/formula.cuh"

namespace kingpost::cuda {
namespace {

/// Every thread of the block takes part.
template <class Combine>
__device__ __forceinline__ float across_team(float x, int team, Combine combine) {
  x = across_lanes(x, team, combine);
  if (team <= warp_size) return x;
  auto* exchange = reinterpret_cast<float*>(shared_memory());
  const int thread = thread_in_block();
  if (thread % warp_size == 0) exchange[thread / warp_size] = x;
  __syncthreads();
  const float* own = exchange + (thread & -team) / warp_size;
  x = own[0];
  for (int warp = 1; warp < team / warp_size; ++warp) x = combine(x, own[warp]);
  __syncthreads();
  return x;
}

/// One thread's share of a row.
class KeptChunks {
 public:
  __device__ __forceinline__ KeptChunks(const RowParams& p, bool exists)
      : start_((thread_in_block() & (p.team - 1)) * chunk_size),
        stride_(p.team * chunk_size),
        length_(exists ? p.length : 0) {
    kept_ = p.spill != nullptr ? p.spill + blockIdx.x * p.rounds * round_floats
                               : reinterpret_cast<float*>(shared_memory() + row_exchange_bytes);
    kept_ += 4 * thread_in_block();
  }

  /// Calls body(chunk, first, count) on each, loading and keeping the chunk as asked.
  template <bool Load, bool Keep, class Body>
  __device__ __forceinline__ void visit(Body body) const {
    float* place = kept_;
#pragma unroll 1
    for (int64_t first = start_; first < length_; first += stride_, place += round_floats) {
      Chunk x{};
      if (Load) for_each<2>([&](int i) { load_quad(place + i * half_round, x.values + 4 * i); });
      body(x, first, present(first, length_));
      if (Keep) for_each<2>([&](int i) { store_quad(place + i * half_round, x.values + 4 * i); });
    }
  }

 private:
  // The halves of a chunk lie apart, so that neighbouring threads use neighbouring banks.
  static constexpr int round_floats = stream_threads * chunk_size;
  static constexpr int half_round = round_floats / 2;
  int start_;
  int stride_;
  int64_t length_;
  float* kept_;
};

/// A row's result is (x * unit - centre - rest) * scale.
struct RowMap {
  float unit = 1;
  float centre = 0;
  float rest = 0;
  float scale = 1;
};

/// Leaves the exponentials in place of the row.
__device__ __forceinline__ RowMap softmax_map(const RowParams& p, const KeptChunks& kept,
                                              float largest) {
  const float origin = across_team(largest, p.team, Largest{});
  double total = 0;
  kept.visit<true, true>([&](Chunk& x, int64_t /*first*/, int count) {
    float sum = 0;
    for_each([&](int i) {
      x[i] = expf(x[i] - origin);
      if (i < count) sum += x[i];
    });
    total += sum;
  });
  return {1, 0, 0, 1 / across_team(static_cast<float>(total), p.team, Sum{})};
}

/// One thread's sums of deviations from a centre, and of their squares.
struct Deviations {
  double sum = 0;
  double squares = 0;

  __device__ __forceinline__ void add(const Chunk& x, int count, const RowMap& map) {
    float own_sum = 0;
    float own_squares = 0;
    for_each([&](int i) {
      const float deviation = i < count ? x[i] * map.unit - map.centre : 0;
      own_sum += deviation;
      own_squares = fmaf(deviation, deviation, own_squares);
    });
    sum += own_sum;
    squares += own_squares;
  }
};

/// Sums the row again, with a better centre or unit, while any row of the block wants one.
__device__ __forceinline__ RowMap norm_map(const RowParams& p, const KeptChunks& kept, bool exists,
                                           Deviations own) {
  constexpr int most_passes = 5;
  constexpr float least_normal = 0x1p-126F;
  const auto mean_of = [&](double sum) {
    return across_team(static_cast<float>(sum), p.team, Sum{}) / static_cast<float>(p.length);
  };
  RowMap map;
  float spread = 0;
#pragma unroll 1
  for (int done = 1;; ++done) {
    map.rest = p.function == RowFunction::layer_norm ? mean_of(own.sum) : 0;
    const float variance = mean_of(own.squares) - map.rest * map.rest;
    spread = variance + p.eps * map.unit * map.unit;
    if (done == most_passes) break;

    const float mean = map.centre + map.rest;
    const bool overflows = !(fabsf(spread) < infinity);
    const bool underflows = spread < 0x1p-100F && fabsf(mean) < 0x1p-20F;
    const bool rescales = map.unit == 1 && (overflows || underflows);
    const bool moves = 2 * map.rest * map.rest > variance && mean != map.centre;
    if (__syncthreads_or(exists && (rescales || moves) ? 1 : 0) == 0) break;
    if (rescales) map.unit = overflows ? 0x1p-90F : 0x1p90F;
    if (rescales || moves) map.centre = rescales ? 0 : mean;
    own = {};
    kept.visit<true, false>(
        [&](Chunk& x, int64_t /*first*/, int count) { own.add(x, count, map); });
  }
  // `eps` may have underflowed, but it still makes zeros of a constant row.
  map.scale = 1 / sqrtf(p.eps > 0 && spread < least_normal ? least_normal : spread);
  return map;
}

__device__ __forceinline__ void transform_row(const RowParams& p, int64_t row) {
  const bool exists = row < p.rows;
  const KeptChunks kept(p, exists);
  const bool softmax = p.function == RowFunction::softmax;

  float largest = -infinity;
  Deviations deviations;
  kept.visit<false, true>([&](Chunk& x, int64_t first, int count) {
    x = evaluate<LeanMachine>(p.formula, row, first, count);
    if (!softmax) return deviations.add(x, count, {});
    for_each([&](int i) {
      if (i < count) largest = fmaxf(largest, x[i]);
    });
  });
  const RowMap map =
      softmax ? softmax_map(p, kept, largest) : norm_map(p, kept, exists, deviations);
  if (!exists) return;

  const Line out = row_of(p.out, row);
  kept.visit<true, false>([&](Chunk& x, int64_t first, int count) {
    for_each([&](int i) { x[i] = (x[i] * map.unit - map.centre - map.rest) * map.scale; });
    if (p.weight.data != nullptr) {
      const Chunk weight = load_chunk(p.weight, first, count);
      for_each([&](int i) { x[i] *= weight[i]; });
    }
    if (p.bias.data != nullptr) {
      const Chunk bias = load_chunk(p.bias, first, count);
      for_each([&](int i) { x[i] += bias[i]; });
    }
    store_chunk(out, first, count, x);
  });
}

__global__ void __launch_bounds__(stream_threads, 3)
    transform_rows(const __grid_constant__ RowParams p) {
  const int64_t teams = stream_threads / p.team;
#pragma unroll 1
  for (int64_t row = blockIdx.x * teams; row < p.rows; row += gridDim.x * teams) {
    transform_row(p, row + thread_in_block() / p.team);
  }
}

struct Recurrence {
  float decay;
  float addend;

  /// A product of many decays may overflow while the state is still zero.
  __device__ __forceinline__ float operator()(float h) const {
    return h == 0 ? addend : fmaf(decay, h, addend);
  }
};

/// The state before this thread's steps, given their map and the state before the block's.
__device__ __forceinline__ float state_before(Recurrence own, float h, Recurrence* warps) {
  const int lane = thread_in_block() % warp_size;
  const int warp = thread_in_block() / warp_size;
  const auto from_below = [&](int reach) {
    return Recurrence{__shfl_up_sync(whole_warp, own.decay, reach),
                      __shfl_up_sync(whole_warp, own.addend, reach)};
  };
  for_each<5>([&](int level) {
    const Recurrence earlier = from_below(1 << level);
    if (lane >= 1 << level) own = {own.decay * earlier.decay, own(earlier.addend)};
  });
  if (lane == warp_size - 1) warps[warp] = own;
  const Recurrence earlier = from_below(1);
  __syncthreads();
  for (int other = 0; other < warp; ++other) h = warps[other](h);
  return lane == 0 ? h : earlier(h);
}

__global__ void __launch_bounds__(stream_threads, 2) scan(const __grid_constant__ ScanParams p) {
  const int64_t channel = blockIdx.x;
  float* carried = p.carried + channel * p.states;
  auto* warps = reinterpret_cast<Recurrence*>(shared_memory());
  for (int64_t start = 0; start < p.steps; start += blockDim.x * chunk_size) {
    const int count = present(start + thread_in_block() * chunk_size, p.steps);
    const int64_t first = count == 0 ? 0 : start + thread_in_block() * chunk_size;
    const Chunk delta = load_chunk(p.delta, channel * p.steps + first, count);
    const Chunk u = load_chunk(p.u, channel * p.steps + first, count);
    // The states are summed in runs, so that the error grows slowly with their number.
    constexpr int run_states = 64;
    Chunk y{};
    Chunk earlier_runs{};
#pragma unroll 1
    for (int64_t state = 0; state < p.states; ++state) {
      const RawChunk raw_b = fetch_chunk(p.b, state * p.steps + first, count);
      const RawChunk raw_c = fetch_chunk(p.c, state * p.steps + first, count);
      const float a = load_element(p.a, channel * p.states + state);
      const float carry = start == 0 ? 0 : carried[state];
      Chunk addend = widen(raw_b, p.b.dtype);
      Chunk decay;
      Recurrence own{1, 0};
      for_each([&](int i) {
        decay[i] = expf(delta[i] * a);
        addend[i] *= delta[i] * u[i];
        own = {own.decay * decay[i], fmaf(decay[i], own.addend, addend[i])};
      });
      // Two sets of places in turn, so that one barrier for each state is enough.
      float h = state_before(own, carry, warps + state % 2 * (stream_threads / warp_size));
      const Chunk c = widen(raw_c, p.c.dtype);
      for_each([&](int i) {
        h = fmaf(decay[i], h, addend[i]);
        y[i] = fmaf(c[i], h, y[i]);
      });
      if (threadIdx.x == blockDim.x - 1) carried[state] = h;
      if ((state + 1) % run_states == 0) {
        for_each([&](int i) { earlier_runs[i] += y[i]; });
        y = {};
      }
    }
    for_each([&](int i) { y[i] += earlier_runs[i]; });
    store_chunk(p.out, channel * p.steps + first, count, y);
    __syncthreads();
  }
}

}  // namespace

Entry<RowParams> row_entry() { return entry<RowParams, transform_rows>(); }
Entry<ScanParams> scan_entry() { return entry<ScanParams, scan>(); }

}  // namespace kingpost::cuda
