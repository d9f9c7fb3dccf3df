// Reductions and scans of a block. A lane combines a block's elements in f32, and the totals from
// block to block are in f64, so the error does not grow with the length.
#include "backends/cpu/simd/math.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/permute.h"
#include "backends/cpu/simd/sums.h"
#include "ops/reduction.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

template <Reduction Kind>
struct Combine {
  static constexpr auto identity = static_cast<float>(identity_of(Kind));

  /// For vectors and for single numbers.
  template <class T>
  KINGPOST_INLINE T operator()(T a, T b) const {
    if constexpr (Kind == Reduction::sum) {
      return a + b;
    } else if constexpr (Kind == Reduction::prod) {
      return a * b;
    } else if constexpr (std::is_same_v<T, Vector>) {
      return a == T(a) ? (Kind == Reduction::max ? max(a, b) : min(a, b)) : a;
    } else {
      return a != T(a) || (Kind == Reduction::max ? a > b : a < b) ? a : b;
    }
  }

  /// Combines a vector of totals with x, and gives them.
  KINGPOST_INLINE Vector into(double* totals, Vector x) const {
    WideVector wide;
    std::memcpy(&wide, totals, sizeof wide);
    if constexpr (Kind == Reduction::sum || Kind == Reduction::prod) {
      wide = (*this)(wide, widen(x));
    } else {
      wide = widen((*this)(narrow(wide), x));
    }
    std::memcpy(totals, &wide, sizeof wide);
    return narrow(wide);
  }
};

/// Calls body(combine, x) with the reduction and x's type known to the compiler.
template <int Kinds = 4, class Body>
KINGPOST_INLINE void with_combine(const ReduceBlock& block, Body body) {
  with_constant<Kinds>(static_cast<int>(block.reduction) + 1, [&](auto kind) KINGPOST_LAMBDA {
    const Combine<static_cast<Reduction>(kind - 1)> combine;
    if (block.x.dtype == DType::f32) return body(combine, In{block.x.data});
    body(combine, In{block.x.data, block.x.dtype});
  });
}

template <class Combiner>
KINGPOST_INLINE Vector fold_row(Combiner combine, In x, int64_t columns) {
  const auto read = [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    prefetch(x.data, i * element_size(x.dtype) + 2048);
    return first_lanes(load(x, i, count), count, Combiner::identity);
  };
  if (columns <= lanes) return read(0, columns == lanes ? lanes : columns & (lanes - 1));
  Vector chains[chain_count];
  unroll<chain_count>([&](auto c) KINGPOST_LAMBDA { chains[c] = splat(Combiner::identity); });
  for_chains({0, columns}, [&](auto chain, int64_t i, int64_t count) KINGPOST_LAMBDA {
    chains[chain] = combine(chains[chain], read(i, count));
  });
  return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

/// `count` vectors hold `lanes` rows, each in `count` neighbouring lanes. Gives one lane for each.
/// That takes three operations for a row, where folding a vector by itself takes up to eight.
template <class Combiner>
KINGPOST_INLINE Vector fold_together(Combiner combine, Vector* vectors, int64_t count) {
  for (; count > 1; count /= 2) {
    for (int64_t i = 0; i < count / 2; ++i) {
      Vector a = vectors[2 * i];
      Vector b = vectors[2 * i + 1];
      unzip(a, b);
      vectors[i] = combine(a, b);
    }
  }
  return vectors[0];
}

void reduce_rows(const ReduceBlock& given) {
  const ReduceBlock b = given;
  const bool are_packed = b.columns < lanes && lanes % b.columns == 0 && b.x.pitch == b.columns;
  with_combine(b, [&](auto combine, In x) KINGPOST_LAMBDA {
    for (int64_t first = 0; first < b.rows; first += lanes) {
      const int64_t rows = b.rows - first < lanes ? b.rows - first : lanes;
      const In start = x + first * b.x.pitch;
      Vector vectors[lanes];
      const bool loads_packed = are_packed && rows == lanes;
      for (int64_t i = 0; i < (loads_packed ? b.columns : rows); ++i) {
        vectors[i] = loads_packed ? load(start, i * lanes) : fold_row(combine, start + i * b.x.pitch, b.columns);
      }
      if (rows == lanes) {
        combine.into(b.totals + first, fold_together(combine, vectors, loads_packed ? b.columns : lanes));
        continue;
      }
      for (int64_t i = 0; i < rows; ++i) {
        b.totals[first + i] = combine(b.totals[first + i], double{reduce(vectors[i], combine)});
      }
    }
  });
}

void reduce_columns(const ReduceBlock& given) {
  const ReduceBlock b = given;
  with_combine(b, [&](auto combine, In x) KINGPOST_LAMBDA {
    const int64_t ahead = b.rows * b.x.pitch * element_size(x.dtype);
    const auto strip = [&](auto width, int64_t column, int64_t count) KINGPOST_LAMBDA {
      for_runs(b.rows, 2 * run_terms, [&](Range rows) KINGPOST_LAMBDA {
        Vector sums[width];
        unroll<width>([&](auto v) KINGPOST_LAMBDA { sums[v] = splat(combine.identity); });
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          unroll<width>([&](auto v) KINGPOST_LAMBDA {
            const int64_t i = row * b.x.pitch + column + v * lanes;
            if (v * lanes % 16 == 0) prefetch(x.data, i * element_size(x.dtype) + ahead);
            sums[v] = combine(sums[v], first_lanes(load(x, i, count), count, combine.identity));
          });
        }
        unroll<width>([&](auto v) KINGPOST_LAMBDA { combine.into(b.totals + column + v * lanes, sums[v]); });
      });
    };
    int64_t done = 0;
    for (; done + chain_count * lanes <= b.columns; done += chain_count * lanes) {
      strip(std::integral_constant<int, chain_count>(), done, lanes);
    }
    for_vectors(b.columns - done, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
      strip(std::integral_constant<int, 1>(), done + i, count);
    });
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
    const Vector before = shuffle(splat(Combiner::identity), x, [](int lane) { return lanes + lane - Distance; });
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
