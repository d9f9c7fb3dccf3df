// The register tile for `Windows`. Each row of a tile has a pointer of its own, and all share one
// index that runs over the taps.
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/sink.h"
#include "backends/cpu/simd/tile.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

/// Channels mostly come in multiples of 64, which four vectors divide.
constexpr int window_vectors = registers == 32 ? 4 : 3;

/// Beyond eight rows, their pointers would not fit in registers.
constexpr int64_t window_rows(int64_t vectors) {
  const int64_t rows = registers * 3 / 4 / vectors;
  return rows < 8 ? rows : 8;
}

/// How far the prefetching has come.
struct Fetched {
  const char* weights;
  int64_t lines;
};

template <int Rows, int Vectors>
KINGPOST_INLINE void multiply_window_tile(const Windows& w, const PixelSink& sink,
                                          const Windows::Row* rows, Fetched& fetched) {
  constexpr int64_t width = Vectors * lanes;
  const int64_t last = w.columns - (width - lanes);
  Tile<Rows, Vectors> tile;
  const float* a[Rows];
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA { a[r] = w.a + rows[r].a; });
  if (!w.continues) {
    tile.start();
  } else {
    unroll<Rows * Vectors>([&](auto i) KINGPOST_LAMBDA {
      constexpr int v = i % Vectors;
      tile.sums[i / Vectors][v] = load(sink.c + rows[i / Vectors].pixel * sink.pitch + v * lanes,
                                       v + 1 < Vectors ? lanes : last);
    });
  }
  const auto step = [&](int64_t k, const float* b) KINGPOST_LAMBDA {
    tile.template step<Pairs::none>([&](int r) KINGPOST_LAMBDA { return a[r] + k; }, b, lanes);
  };
  const auto fetch_lines = [&](auto count, int steps) KINGPOST_LAMBDA {
    if (w.lines.rate == 0) return;
    const void* const* next = w.lines.list + (fetched.lines >> Windows::Lines::unit_bits);
    unroll<count>([&](auto i) KINGPOST_LAMBDA { __builtin_prefetch(next[i], 0, 2); });
    fetched.lines += steps * w.lines.rate;
  };
  if (w.steps != nullptr) {
    for (const Windows::Step *each = w.steps, *end = each + w.step_count; each != end; ++each) {
      fetch_lines(std::integral_constant<int, 1>(), 1);
      step(each->a, w.b + each->b);
    }
  } else {
    const int64_t unrolled = w.depth.a == 1 && w.depth.b == width ? w.depth.count & ~3 : 0;
    const int64_t ahead_step = w.ahead_step;
    for_taps(w, [&](int64_t k, int64_t weights) KINGPOST_LAMBDA {
      const float* b = w.b + weights;
      for (const int64_t end = k + unrolled; k != end; k += 4, b += 4 * width) {
        fetch_lines(std::integral_constant<int, 3>(), 4);
        unroll<4>([&](auto i) KINGPOST_LAMBDA {
          if (Vectors * lanes >= 48 || i % 2 == 0) {
            __builtin_prefetch(fetched.weights + i * ahead_step, 0, 2);
          }
          step(k + i, b + i * width);
        });
        fetched.weights += 4 * ahead_step;
      }
      for (int64_t left = w.depth.count - unrolled; left > 0; --left) {
        step(k, b);
        k += w.depth.a;
        b += w.depth.b;
      }
    });
  }
  if (w.bias != nullptr) {
    unroll<Rows * Vectors>([&](auto i) KINGPOST_LAMBDA {
      tile.sums[i / Vectors][i % Vectors] += load(w.bias + i % Vectors * lanes);
    });
  }
  disguise(rows);  // Or the address of every row of c would be kept through the loop.
  const auto pixel = [&](int r) KINGPOST_LAMBDA { return rows[r].pixel; };
  if (last == lanes) return store_pixels(tile.sums, sink, pixel, 0, lanes);
  store_pixels(tile.sums, sink, pixel, 0, last & (lanes - 1));
}

template <int Rows, int Vectors>
__attribute__((noinline)) Fetched multiply_window_tiles(const Windows& w, const PixelSink& sink,
                                                        Range rows, Fetched fetched) {
  for (int64_t row = rows.begin; row < rows.end; row += Rows) {
    multiply_window_tile<Rows, Vectors>(w, sink, w.rows + row, fetched);
  }
  return fetched;
}

void multiply_windows(const Windows& w, const PixelSink& sink) {
  with_constant<window_vectors>(ceil_div(w.columns, lanes), [&](auto vectors) KINGPOST_LAMBDA {
    // The rows are shared evenly, since a very short tile waits for its sums.
    constexpr int most_rows = window_rows(vectors);
    const int64_t tiles = ceil_div(w.row_count, most_rows);
    const int64_t height = ceil_div(w.row_count, tiles);
    const int64_t tall = (w.row_count - tiles * (height - 1)) * height;
    with_constant<most_rows>(height, [&](auto rows) KINGPOST_LAMBDA {
      const Fetched ahead = multiply_window_tiles<rows, decltype(vectors)::value>(
          w, sink, {0, tall}, {static_cast<const char*>(w.ahead), w.lines.position});
      if constexpr (rows > 1) {
        multiply_window_tiles<rows - 1, decltype(vectors)::value>(w, sink, {tall, w.row_count},
                                                                  ahead);
      }
    });
  });
}

}  // namespace

void add_windows(Routines& routines) {
  WindowRoutines& own = routines.windows;
  own.block_columns = window_vectors * lanes;
  own.tile_rows = [](int64_t columns) { return window_rows(ceil_div(columns, lanes)); };
  own.multiply = multiply_windows;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
