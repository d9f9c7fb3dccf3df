// Sums whose error does not grow with their length. Each lane adds a few dozen terms in f32, and
// those runs are gathered in f64. A short sum is one run, and pays nothing for that.
#pragma once

#include "backends/cpu/simd/access.h"

namespace kingpost::cpu::KINGPOST_ISA {

/// About as many terms as one lane adds in f32.
inline constexpr int64_t run_terms = 32;

/// Calls body(range) over [0, total), in runs of `length` and what is left.
template <class Body>
KINGPOST_INLINE void for_runs(int64_t total, int64_t length, Body body) {
  for (int64_t first = 0; first < total; first += length) {
    body(Range{first, total - first < length ? total : first + length});
  }
}

/// Vectors that are folded side by side, which hides the latency of each step.
inline constexpr int chain_count = 4;

/// Calls step(chain, index, count) on the vectors of a range, dealing them out to the chains.
template <class Step>
KINGPOST_INLINE void for_chains(Range range, Step step) {
  int64_t done = range.begin;
  for (; done + chain_count * lanes <= range.end; done += chain_count * lanes) {
    unroll<chain_count>([&](auto c) KINGPOST_LAMBDA { step(c, done + c * lanes, lanes); });
  }
  for_vectors(range.end - done,
              [&](int64_t i, int64_t count) KINGPOST_LAMBDA { step(0, done + i, count); });
}

KINGPOST_INLINE float sum_of_chains(const Vector (&chains)[chain_count]) {
  return sum_of_lanes((chains[0] + chains[1]) + (chains[2] + chains[3]));
}

}  // namespace kingpost::cpu::KINGPOST_ISA
