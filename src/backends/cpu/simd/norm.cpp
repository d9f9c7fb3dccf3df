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

/// The mean is `centre` plus `rest`, so that a large offset costs no accuracy.
struct Moments {
  float centre = 0;
  double rest = 0;
  double variance = 0;
};

template <bool Centred, class Read>
KINGPOST_INLINE Moments moments_about(float centre, Read read, int64_t total) {
  const double share = 1 / static_cast<double>(total);
  double sum = 0;
  double squares = 0;
  for_runs(total, run_terms * chain_count * lanes, [&](Range run) KINGPOST_LAMBDA {
    Vector sums[chain_count] = {};
    Vector square_sums[chain_count] = {};
    for_chains(run, [&](int c, int64_t i, int64_t count) KINGPOST_LAMBDA {
      const Vector value = Centred ? first_lanes(read(i, count) - centre, count) : read(i, count);
      if constexpr (Centred) sums[c] += value;
      square_sums[c] += value * value;
    });
    if constexpr (Centred) sum += sum_of_chains(sums);
    squares += sum_of_chains(square_sums);
  });
  const double rest = Centred ? sum * share : 0;
  return {centre, rest, squares * share - rest * rest};
}

template <bool Centred, class Read>
KINGPOST_INLINE Moments moments_of(Read read, int64_t total) {
  // The first mean is good to a few ulp, and the second is the nearest float.
  constexpr int most_moves = 2;
  float centre = 0;
  for (int moves = 0;; ++moves) {
    const Moments m = moments_about<Centred>(centre, read, total);
    centre += static_cast<float>(m.rest);
    const bool cancels = Centred && 2 * m.rest * m.rest > m.variance;
    if (!cancels || centre == m.centre || moves == most_moves) return m;
  }
}

/// A power of two that brings the row's squares into range, or 1 if they are. A row that is far
/// from zero has no deviation so small that its square underflows.
KINGPOST_INLINE float unit_for(const Moments& m, float spread) {
  if (!(spread <= __FLT_MAX__)) return 0x1p-90F;
  return spread < 0x1p-100F && __builtin_fabs(m.centre + m.rest) < 0x1p-20 ? 0x1p90F : 1;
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
  auto spread = static_cast<float>(m.variance) + row.eps * unit * unit;
  if constexpr (Scaled) {
    // `eps` may have underflowed, but it still makes zeros of a constant row.
    if (row.eps > 0 && spread < __FLT_MIN__) spread = __FLT_MIN__;
  } else if (const float better = unit_for(m, spread); better != 1) {
    return normalise_in_units<Centred>({row.x, row.weight, row.bias, row.eps, row.out, row.total},
                                       better);
  }
  const float scale = 1 / __builtin_sqrtf(spread);
  const auto rest = static_cast<float>(m.rest);
  for_vectors(row.total, row.out, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    prefetch(row.x.data, (row.total + i) * element_size(row.x.dtype));  // The next row.
    Vector value = (Centred ? read(i, count) - m.centre - rest : read(i, count)) * scale;
    if (row.weight) value *= load(row.weight, i, count);
    if (Centred && row.bias) value += load(row.bias, i, count);
    store(value, row.out, i, count);
  });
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
