// Products of a few rows, whose speed is that of reading the matrix. It is widened in registers,
// and read in several streams at once, which keeps more of memory's latency covered.
#include "backends/cpu/simd/access.h"
#include "backends/cpu/simd/parts.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

/// Rows of x that share one pass over a piece of w. More rows take more passes, from L1.
constexpr int pass_rows = 4;
constexpr int64_t thin_prefetch_bytes = 512;

/// The columns are `gap` apart.
template <int Rows, int Columns, DType Type>
KINGPOST_INLINE void dot_block(const ThinProduct& p, int64_t row, int64_t column, int64_t gap) {
  const int64_t pitch = gap * p.w_pitch;
  const float* x = p.x + row * p.x_pitch;
  const In w = In{p.w.data, Type} + column * p.w_pitch;
  Vector sums[Rows][Columns] = {};
  const auto step = [&](int64_t k, int64_t count) KINGPOST_LAMBDA {
    unroll<Columns>([&](auto j) KINGPOST_LAMBDA {
      const Vector values = load(w, j * pitch + k, count);
      unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
        sums[r][j] += load(x + r * p.x_pitch + k, count) * values;
      });
    });
  };
  for_vectors(p.depth, step);
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    unroll<Columns>([&](auto j) KINGPOST_LAMBDA {
      p.c[(row + r) * p.c_pitch + column + j * gap] = sum_of_lanes(sums[r][j]);
    });
  });
}

template <int Rows, DType Type>
__attribute__((noinline)) void dot_rows(const ThinProduct& p, int64_t row, Range columns) {
  constexpr int together = Rows * 8 <= registers / 4 ? 8 : Rows * 4 <= registers / 2 ? 4 : 2;
  // Each stream has its own stretch of the matrix, so that it runs on from one row into the next.
  const int64_t gap = columns.size() / together;
  for (int64_t i = 0; i < gap; ++i) dot_block<Rows, together, Type>(p, row, columns.begin + i, gap);
  for (int64_t column = columns.begin + gap * together; column < columns.end; ++column) {
    dot_block<Rows, 1, Type>(p, row, column, 0);
  }
}

template <int Rows, int Vectors, DType Type>
KINGPOST_INLINE void sum_block(const ThinProduct& p, int64_t row, int64_t column, int64_t count) {
  const float* x = p.x + row * p.x_pitch;
  float* c = p.c + row * p.c_pitch + column;
  In w = In{p.w.data, Type} + column;
  // Along long rows the hardware's prefetcher keeps ahead of all but the widest vectors. But it
  // rests during a later pass, which therefore fetches the rows that come next.
  const int64_t pitch = p.w_pitch * element_size(Type);
  const bool prefetches = p.rows > pass_rows || lanes == 16 || pitch <= 2 * thin_prefetch_bytes;
  const int64_t ahead = row == 0 ? thin_prefetch_bytes : p.depth * pitch;
  Vector sums[Rows][Vectors] = {};
  for (int64_t k = 0; k < p.depth; ++k, w = w + p.w_pitch) {
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
      constexpr int64_t offset = v * lanes * element_size(Type);
      if (offset % 64 == 0 && prefetches) prefetch(w.data, offset + ahead);
      const Vector values = load(w, v * lanes, count);
      unroll<Rows>([&](auto r) KINGPOST_LAMBDA { sums[r][v] += x[r * p.x_pitch + k] * values; });
    });
  }
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
      float* place = c + r * p.c_pitch + v * lanes;
      store(load(place) + sums[r][v], place);
    });
  });
}

template <int Rows, DType Type>
__attribute__((noinline)) void sum_rows(const ThinProduct& p, int64_t row) {
  constexpr int together = Rows * 4 <= registers / 2 ? 4 : 2;
  int64_t column = 0;
  for (; column + together * lanes <= p.columns; column += together * lanes) {
    sum_block<Rows, together, Type>(p, row, column, lanes);
  }
  for_vectors(p.columns - column, [&](int64_t j, int64_t count) KINGPOST_LAMBDA {
    sum_block<Rows, 1, Type>(p, row, column + j, count);
  });
}

/// The streams are stretches of the panel's depth.
template <int Rows, DType Type>
__attribute__((noinline)) void panel_rows(const ThinProduct& p, int64_t row) {
  constexpr int vectors = tile_columns / lanes;
  constexpr int streams = 8;
  constexpr int64_t run = 32;  // Of each stream, summed before it joins the rest.
  const float* x = p.x + row * p.x_pitch;
  float* c = p.c + row * p.c_pitch;
  const int64_t gap = p.depth / streams;
  for (int64_t first = 0; first == 0 || first < gap; first += run) {
    Vector sums[Rows][vectors] = {};
    const auto step = [&](int64_t k) KINGPOST_LAMBDA {
      const In w = In{p.w.data, Type} + k * tile_columns;
      unroll<vectors>([&](auto v) KINGPOST_LAMBDA {
        constexpr int64_t offset = v * lanes * element_size(Type);
        if (offset % 64 == 0) prefetch(w.data, offset + thin_prefetch_bytes);
        const Vector values = load(w, v * lanes, lanes);
        unroll<Rows>([&](auto r) KINGPOST_LAMBDA { sums[r][v] += x[r * p.x_pitch + k] * values; });
      });
    };
    for (int64_t k = first; k < first + run && k < gap; ++k) {
      for (int stream = 0; stream < streams; ++stream) step(k + stream * gap);
    }
    for (int64_t k = streams * gap; first == 0 && k < p.depth; ++k) step(k);
    unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
      unroll<vectors>([&](auto v) KINGPOST_LAMBDA {
        float* place = c + r * p.c_pitch + v * lanes;
        store(first == 0 ? sums[r][v] : load(place) + sums[r][v], place);
      });
    });
  }
}

/// Calls body(row, rows, type) for each pass, with the last two as constants.
template <class Body>
KINGPOST_INLINE void for_passes(const ThinProduct& p, Body body) {
  for (int64_t row = 0; row < p.rows; row += pass_rows) {
    with_constant<pass_rows>(p.rows - row < pass_rows ? p.rows - row : pass_rows, [&](auto rows) {
      switch (p.w.dtype) {
        case DType::f16: return body(row, rows, std::integral_constant<DType, DType::f16>());
        case DType::bf16: return body(row, rows, std::integral_constant<DType, DType::bf16>());
        default: return body(row, rows, std::integral_constant<DType, DType::f32>());
      }
    });
  }
}

void thin_dots(const ThinProduct& p) {
  const int64_t piece = p.rows <= pass_rows ? p.columns : 4;
  for (int64_t first = 0; first < p.columns; first += piece) {
    const Range columns{first, first + piece < p.columns ? first + piece : p.columns};
    for_passes(p,
               [&](int64_t row, auto rows, auto type) { dot_rows<rows, type>(p, row, columns); });
  }
}

void thin_sums(const ThinProduct& p) {
  for_passes(p, [&](int64_t row, auto rows, auto type) { sum_rows<rows, type>(p, row); });
}

void thin_panel(const ThinProduct& p) {
  for_passes(p, [&](int64_t row, auto rows, auto type) { panel_rows<rows, type>(p, row); });
}

}  // namespace

void add_thin(Routines& routines) {
  routines.thin_dots = thin_dots;
  routines.thin_sums = thin_sums;
  routines.thin_panel = thin_panel;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
