// Reductions and scans of a block. A lane combines a block's elements in f32, and the totals from
// block to block are in f64, so the error does not grow with the length.
#include "backends/cpu/simd/combine.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/permute.h"
#include "backends/cpu/simd/sums.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

/// Calls body(combine, x) with the reduction and x's type known to the compiler.
template <int Kinds = 4, class Body>
KINGPOST_INLINE void with_combine(const ReduceBlock& block, Body body) {
  with_constant<Kinds>(static_cast<int>(block.reduction) + 1, [&](auto kind) KINGPOST_LAMBDA {
    const Combine<static_cast<Reduction>(kind - 1)> combine;
    if (block.x.dtype == DType::f32) return body(combine, In{block.x.data});
    body(combine, In{block.x.data, block.x.dtype == DType::bf16 ? DType::bf16 : DType::f16});
  });
}

template <class Combiner>
KINGPOST_INLINE Vector read_lanes(Combiner /*combine*/, In x, int64_t index, int64_t count) {
  prefetch(x.data, index * element_size(x.dtype) + prefetch_bytes);
  return first_lanes(load(x, index, count), count, Combiner::identity);
}

template <class Combiner>
KINGPOST_INLINE float fold_row(Combiner combine, In x, int64_t columns) {
  Vector chains[chain_count];
  unroll<chain_count>([&](auto c) KINGPOST_LAMBDA { chains[c] = splat(Combiner::identity); });
  for_chains({0, columns}, [&](auto chain, int64_t i, int64_t count) KINGPOST_LAMBDA {
    chains[chain] = combine(chains[chain], read_lanes(combine, x, i, count));
  });
  return reduce(combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])), combine);
}

/// `Count` vectors hold `lanes` rows, each in `Count` neighbouring lanes. Gives one lane for each.
/// That takes three operations for a row, where folding a vector by itself takes up to eight.
template <int Count, class Combiner>
KINGPOST_INLINE Vector fold_together(Combiner combine, Vector* vectors) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
    unroll<Count / 2>([&](auto i) KINGPOST_LAMBDA {
      unzip(vectors[2 * i], vectors[2 * i + 1]);
      vectors[i] = combine(vectors[2 * i], vectors[2 * i + 1]);
    });
    return fold_together<Count / 2>(combine, vectors);
  }
}

/// Folds `lanes` rows of f32.
template <class Combiner>
KINGPOST_INLINE Vector fold_rows(Combiner combine, In x, int64_t pitch, int64_t columns) {
  Vector sums[lanes];
  unroll<lanes>([&](auto r) KINGPOST_LAMBDA { sums[r] = splat(Combiner::identity); });
  for_vectors(columns, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    In row = x + i;
    unroll<lanes>([&](auto r) KINGPOST_LAMBDA {
      sums[r] = combine(sums[r], read_lanes(combine, row, 0, count));
      row = row + pitch;
    });
  });
  return fold_together<lanes>(combine, sums);
}

void reduce_rows(const ReduceBlock& block) {
  const int64_t rows = block.rows;
  const int64_t columns = block.columns;
  const int64_t pitch = block.x.pitch;
  double* const totals = block.totals;
  with_combine(block, [&](auto combine, In x) KINGPOST_LAMBDA {
    int64_t row = 0;
    for (; x.dtype == DType::f32 && columns <= 8 * lanes && row + lanes <= rows; row += lanes) {
      combine.into(totals + row, fold_rows(combine, In{x.data} + row * pitch, pitch, columns));
    }
    for (; row < rows; ++row) {
      totals[row] = combine(totals[row], double{fold_row(combine, x + row * pitch, columns)});
    }
  });
}

void reduce_columns(const ReduceBlock& given) {
  const Grid grid{given.x.data, given.x.pitch, 1, given.x.dtype, false};
  const ReduceBlock b{given.reduction, given.rows, given.columns, grid, given.totals};
  with_combine(b, [&](auto combine, In x) KINGPOST_LAMBDA {
    // The hardware follows rows that have no gaps.
    const int64_t ahead = b.x.pitch > b.columns ? b.rows * b.x.pitch * element_size(x.dtype) : 0;
    const auto strip = [&](auto width, int64_t column, int64_t count) KINGPOST_LAMBDA {
      for_runs(b.rows, 2 * run_terms, [&](Range rows) KINGPOST_LAMBDA {
        Vector sums[width];
        unroll<width>([&](auto v) KINGPOST_LAMBDA { sums[v] = splat(combine.identity); });
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          unroll<width>([&](auto v) KINGPOST_LAMBDA {
            const int64_t i = row * b.x.pitch + column + v * lanes;
            const int64_t own = v + 1 < width ? lanes : count;
            if (v * lanes % 16 == 0 && ahead != 0) {
              prefetch(x.data, i * element_size(x.dtype) + ahead);
            }
            sums[v] = combine(sums[v], first_lanes(load(x, i, own), own, combine.identity));
          });
        }
        unroll<width>(
            [&](auto v) KINGPOST_LAMBDA { combine.into(b.totals + column + v * lanes, sums[v]); });
      });
    };
    int64_t done = 0;
    for (; done + chain_count * lanes <= b.columns; done += chain_count * lanes) {
      strip(std::integral_constant<int, chain_count>(), done, lanes);
    }
    // Two vectors hide each other's latency.
    for (; b.columns - done > lanes; done += 2 * lanes) {
      const int64_t rest = b.columns - done - lanes;
      strip(std::integral_constant<int, 2>(), done, rest < lanes ? rest : lanes);
    }
    for_vectors(b.columns > done ? b.columns - done : 0,
                [&](int64_t i, int64_t count)
                    KINGPOST_LAMBDA { strip(std::integral_constant<int, 1>(), done + i, count); });
  });
}

void round_totals(const double* totals, float* to, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    WideVector wide;
    std::memcpy(&wide, totals + i, sizeof wide);
    store(narrow(wide), to + i);
  }
}

/// Each lane, combined with those before it.
template <int Distance = 1, class Combiner>
KINGPOST_INLINE Vector prefixes(Combiner combine, Vector x) {
  if constexpr (Distance == lanes) {
    return x;
  } else {
    const Vector before =
        shuffle(splat(Combiner::identity), x, [](int lane) { return lanes + lane - Distance; });
    return prefixes<2 * Distance>(combine, combine(x, before));
  }
}

void accumulate_rows(const ReduceBlock& given, Grid out) {
  const ReduceBlock b = given;
  with_combine<2>(b, [&](auto combine, In x) KINGPOST_LAMBDA {
    for (int64_t row = 0; row < b.rows; ++row) {
      const Out to = Out{out.data, out.dtype} + row * out.pitch;
      double total = combine.identity;
      for_vectors(b.columns, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
        const Vector own = prefixes(combine, load(x, row * b.x.pitch + i, count));
        store(combine(own, splat(static_cast<float>(total))), to, i, count);
        total = combine(total, double{own[lanes - 1]});
      });
    }
  });
}

void accumulate_columns(const ReduceBlock& given, Grid out) {
  const ReduceBlock b = given;
  with_combine<2>(b, [&](auto combine, In x) KINGPOST_LAMBDA {
    for (int64_t row = 0; row < b.rows; ++row) {
      for_vectors(b.columns, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
        const Vector total = combine.into(b.totals + i, load(x, row * b.x.pitch + i, count));
        store(total, Out{out.data, out.dtype}, row * out.pitch + i, count);
      });
    }
  });
}

}  // namespace

void add_totals(Routines& routines) {
  routines.reduce_rows = reduce_rows;
  routines.reduce_columns = reduce_columns;
  routines.round_totals = round_totals;
  routines.accumulate_rows = accumulate_rows;
  routines.accumulate_columns = accumulate_columns;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
