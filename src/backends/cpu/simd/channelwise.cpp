// The routines for `Windows` in which each channel keeps to itself, in a lane.
#include "backends/cpu/simd/combine.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/sink.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

enum class Blend { weighted, maximum, sum };

template <Blend Kind, int Rows, int Vectors>
KINGPOST_INLINE void blend_window_tile(const Windows& w, const PixelSink& sink,
                                       const Windows::Row* rows, int64_t column, int64_t last) {
  Vector sums[Rows][Vectors];
  const float* a[Rows];
  unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
    a[r] = w.a + rows[r].a + column;
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
      sums[r][v] = Kind == Blend::maximum ? splat(-__builtin_inff()) : Vector{};
    });
  });
  for_taps(w, [&](int64_t k, int64_t weights) KINGPOST_LAMBDA {
    unroll<Vectors>([&](auto v) KINGPOST_LAMBDA {
      const Vector b =
          Kind == Blend::weighted ? load(w.b + weights + column + v * lanes) : Vector{};
      unroll<Rows>([&](auto r) KINGPOST_LAMBDA {
        const Vector x = load(a[r] + k + v * lanes, v + 1 < Vectors ? lanes : last);
        Vector& sum = sums[r][v];
        sum = Kind == Blend::weighted  ? sum + x * b
              : Kind == Blend::maximum ? Combine<Reduction::max>()(sum, x)
                                       : sum + x;
      });
    });
  });
  unroll<Rows * Vectors>([&](auto i) KINGPOST_LAMBDA {
    Vector& sum = sums[i / Vectors][i % Vectors];
    if constexpr (Kind == Blend::sum) sum *= w.scale;
    if constexpr (Kind == Blend::weighted) sum += load(w.bias + column + i % Vectors * lanes);
  });
  store_pixels(
      sums, sink, [&](int r) KINGPOST_LAMBDA { return rows[r].pixel; }, column, last);
}

template <Blend Kind, int Rows>
__attribute__((noinline)) void blend_window_rows(const Windows& w, const PixelSink& sink,
                                                 const Windows::Row* rows) {
  constexpr int wide = registers / 8;
  int64_t column = 0;
  for (; column + wide * lanes <= w.columns; column += wide * lanes) {
    blend_window_tile<Kind, Rows, wide>(w, sink, rows, column, lanes);
  }
  if (wide > 2 && column + 2 * lanes <= w.columns) {
    blend_window_tile<Kind, Rows, 2>(w, sink, rows, column, lanes);
    column += 2 * lanes;
  }
  for_vectors(w.columns - column, [&](int64_t i, int64_t count) KINGPOST_LAMBDA {
    blend_window_tile<Kind, Rows, 1>(w, sink, rows, column + i, count);
  });
}

template <Blend Kind>
void blend_windows(const Windows& w, const PixelSink& sink) {
  constexpr int together = 4;
  int64_t row = 0;
  for (; row + together <= w.row_count; row += together) {
    blend_window_rows<Kind, together>(w, sink, w.rows + row);
  }
  for (; row < w.row_count; ++row) blend_window_rows<Kind, 1>(w, sink, w.rows + row);
}

/// Neighbours along a row share most of their inputs, so each is loaded once for all of them.
constexpr int sliding_pixels = 6;

template <int Taps, int Stride>
KINGPOST_INLINE void slide_tile(const Windows& w, const PixelSink& sink, Windows::Row first,
                                int64_t column, int64_t count) {
  const auto& z = w.taps[0];
  const auto& y = w.taps[1];
  const auto& x = w.taps[2];
  Vector sums[sliding_pixels][1] = {};
  for (int64_t i = 0; i < z.count; ++i) {
    const float* a = w.a + first.a + column + i * z.a;
    const float* b = w.b + column + i * z.b;
    for (int64_t left = y.count; left > 0; --left, a += y.a, b += y.b) {
      Vector weights[Taps];
      unroll<Taps>([&](auto t) KINGPOST_LAMBDA { weights[t] = load(b + t * x.b); });
      const float* input = a;
      unroll<(sliding_pixels - 1) * Stride + Taps>([&](auto place) KINGPOST_LAMBDA {
        const Vector value = load(input, count);
        input += x.a;
        disguise(input);  // Or each offset would take a register.
        unroll<Taps>([&](auto t) KINGPOST_LAMBDA {
          constexpr int start = place - t;
          if constexpr (start >= 0 && start % Stride == 0 && start / Stride < sliding_pixels) {
            add_product(sums[start / Stride][0], value, weights[t]);
          }
        });
      });
    }
  }
  unroll<sliding_pixels>([&](auto r) KINGPOST_LAMBDA { sums[r][0] += load(w.bias + column); });
  store_pixels(
      sums, sink, [&](int r) KINGPOST_LAMBDA { return first.pixel + r; }, column, count);
}

template <int Taps, int Stride>
__attribute__((noinline)) void slide_windows(const Windows& given, const PixelSink& given_sink) {
  const Windows w = given;
  const PixelSink sink = given_sink;
  for (int64_t row = 0; row < w.row_count; row += w.run) {
    for (int64_t i = 0; i < w.run; i += sliding_pixels) {
      // The last tile steps back, and computes some pixels again.
      const Windows::Row first =
          w.rows[row + (i + sliding_pixels < w.run ? i : w.run - sliding_pixels)];
      for_vectors(w.columns, [&](int64_t column, int64_t count) KINGPOST_LAMBDA {
        slide_tile<Taps, Stride>(w, sink, first, column, count);
      });
    }
  }
}

void depthwise_windows(const Windows& w, const PixelSink& sink) {
  const int64_t taps = w.taps[2].count;
  if (w.run < sliding_pixels || w.run_stride < 1 || w.run_stride > 2 || taps % 2 == 0 || taps < 3 ||
      taps > 7) {
    return blend_windows<Blend::weighted>(w, sink);
  }
  with_constant<3>(taps / 2, [&](auto half) {
    with_constant<2>(w.run_stride, [&](auto stride) {
      slide_windows<2 * decltype(half)::value + 1, stride>(w, sink);
    });
  });
}

void blend_four(const float* const* inputs, const float* weights, int64_t columns,
                const PixelSink& sink, int64_t pixel) {
  for_vectors(columns, [&](int64_t column, int64_t count) KINGPOST_LAMBDA {
    const auto term = [&](int i)
                          KINGPOST_LAMBDA { return load(inputs[i] + column, count) * weights[i]; };
    Vector sum[1][1] = {{(term(0) + term(1)) + (term(2) + term(3))}};
    store_pixels(
        sum, sink, [&](int) KINGPOST_LAMBDA { return pixel; }, column, count);
  });
}

}  // namespace

void add_channelwise(Routines& routines) {
  WindowRoutines& own = routines.windows;
  own.depthwise = depthwise_windows;
  own.maximum = blend_windows<Blend::maximum>;
  own.sum = blend_windows<Blend::sum>;
  own.blend = blend_four;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
