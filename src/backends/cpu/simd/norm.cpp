// RMS norm and layer norm of one row.
//
// One pass sums the deviations from a centre, and their squares. The centre starts at zero, which
// serves a row whose mean is small beside its spread. For any other the variance would cancel, so
// the centre moves to the mean and the pass is repeated. A row whose squares leave the range of f32
// is done again in other units.
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/sums.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

constexpr int64_t run_length = run_terms * chain_count * lanes;

/// The mean is `centre` plus `rest`, so that a large offset costs no accuracy.
struct Moments {
  float centre = 0;
  float rest = 0;
  float variance = 0;
};

struct RunSums {
  float deviations = 0;
  float squares = 0;
};

template <bool Centred, class Read>
KINGPOST_INLINE RunSums sum_run(float centre, Read read, Range run) {
  Vector sums[chain_count] = {};
  Vector square_sums[chain_count] = {};
  for_chains(run, [&](int c, int64_t i, int64_t count) KINGPOST_LAMBDA {
    const Vector value = Centred ? first_lanes(read(i, count) - centre, count) : read(i, count);
    if constexpr (Centred) sums[c] += value;
    square_sums[c] += value * value;
  });
  return {Centred ? sum_of_chains(sums) : 0, sum_of_chains(square_sums)};
}

template <bool Centred, class Read>
KINGPOST_INLINE Moments moments_about(float centre, Read read, int64_t total) {
  if (total <= run_length) {
    const RunSums sums = sum_run<Centred>(centre, read, {0, total});
    const auto size = static_cast<float>(total);
    const float rest = Centred ? sums.deviations / size : 0;
    return {centre, rest, Centred ? sums.squares / size - rest * rest : sums.squares / size};
  }
  double deviations = 0;
  double squares = 0;
  for_runs(total, run_length, [&](Range run) KINGPOST_LAMBDA {
    const RunSums sums = sum_run<Centred>(centre, read, run);
    if constexpr (Centred) deviations += sums.deviations;
    squares += sums.squares;
  });
  const double share = 1 / static_cast<double>(total);
  const double rest = Centred ? deviations * share : 0;
  return {centre, static_cast<float>(rest), static_cast<float>(squares * share - rest * rest)};
}

template <bool Centred, class Read>
KINGPOST_INLINE Moments moments_of(Read read, int64_t total) {
  // The first mean is good to a few ulp, and the second is the nearest float.
  constexpr int most_moves = 2;
  float centre = 0;
  for (int moves = 0;; ++moves) {
    const Moments m = moments_about<Centred>(centre, read, total);
    centre += m.rest;
    const bool cancels = Centred && 2 * m.rest * m.rest > m.variance;
    if (!cancels || centre == m.centre || moves == most_moves) return m;
  }
}

/// A power of two that brings the row's squares into range, or 1 if they are. A row that is far
/// from zero has no deviation so small that its square underflows.
KINGPOST_INLINE float unit_for(const Moments& m, float spread) {
  if (spread >= 0x1p-100F && spread <= __FLT_MAX__) [[likely]] {
    return 1;
  }
  if (!(__builtin_fabsf(spread) <= __FLT_MAX__)) return 0x1p-90F;
  return __builtin_fabsf(m.centre + m.rest) < 0x1p-20F ? 0x1p90F : 1;
}

struct NormRow {
  In x, weight, bias;
  float eps;
  Out out;
  int64_t total;
};

template <bool Centred>
void normalise_in_units(const NormRow& row, float unit);

template <bool Centred, bool Scaled>
KINGPOST_INLINE void normalise_row(const NormRow row, float unit) {
  const auto read = [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    return Scaled ? load(row.x, i, count) * unit : load(row.x, i, count);
  };
  const Moments m = moments_of<Centred>(read, row.total);
  float spread = m.variance + row.eps * unit * unit;
  if constexpr (Scaled) {
    // `eps` may have underflowed, but it still makes zeros of a constant row.
    if (row.eps > 0 && spread < __FLT_MIN__) spread = __FLT_MIN__;
  } else if (const float better = unit_for(m, spread); better != 1) {
    return normalise_in_units<Centred>({row.x, row.weight, row.bias, row.eps, row.out, row.total},
                                       better);
  }
  const float scale = 1 / __builtin_sqrtf(spread);
  const auto write = [&](bool weighted, Out out) KINGPOST_LAMBDA {
    for_vectors(row.total, out, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
      prefetch(row.x.data, (row.total + i) * element_size(row.x.dtype));  // The next row.
      Vector value = (Centred ? read(i, count) - m.centre - m.rest : read(i, count)) * scale;
      if (weighted) value *= load(row.weight, i, count);
      if (Centred && row.bias) value += load(row.bias, i, count);
      store(value, out, i, count);
    });
  };
  // Rows that stay in the cache are short of time for tests in the loop.
  if (Scaled || row.out.stream) return write(static_cast<bool>(row.weight), row.out);
  const Out cached{row.out.data, row.out.dtype};
  row.weight ? write(true, cached) : write(false, cached);
}

template <bool Centred>
__attribute__((noinline)) void normalise_in_units(const NormRow& row, float unit) {
  normalise_row<Centred, true>(row, unit);
}

void normalise(In x, In weight, In bias, bool centred, float eps, Out out, int64_t total) {
  with_known_type(
      [&](auto known) KINGPOST_LAMBDA {
        const NormRow row{known(x), known(weight), known(bias), eps, known(out), total};
        if (centred) return normalise_row<true, false>(row, 1);
        normalise_row<false, false>(row, 1);
      },
      x, weight, bias, out);
}

}  // namespace

void add_norm(Routines& routines) { routines.normalise = normalise; }

}  // namespace kingpost::cpu::KINGPOST_ISA
