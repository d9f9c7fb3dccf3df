// Winograd's transforms of inputs and outputs, a vector of channels at a time. The points come in
// pairs of opposite signs, which share their even and odd parts.
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/sink.h"

namespace kingpost::cpu::KINGPOST_ISA {
namespace {

constexpr float near_point = WinogradPoints::of_six[1];
constexpr float far_point = WinogradPoints::of_six[3];

/// A point's value has the coefficients of the product of x - p over all other finite points p.
template <int Points>
KINGPOST_INLINE void evaluate_line(Vector (&d)[Points]) {
  if constexpr (Points == 4) {
    const Vector zero = d[2] - d[0];
    const Vector plus = d[2] + d[1];
    d[3] -= d[1];
    d[2] -= d[1];
    d[1] = plus;
    d[0] = zero;
  } else if constexpr (Points == 6) {
    constexpr float a = near_point * near_point;
    constexpr float b = far_point * far_point;
    const Vector near_even = d[4] - b * d[2];
    const Vector near_odd = d[3] - b * d[1];
    const Vector far_even = d[4] - a * d[2];
    const Vector far_odd = d[3] - a * d[1];
    d[0] = near_even - a * (d[2] - b * d[0]);
    d[5] = d[5] - b * d[3] - a * near_odd;
    d[1] = near_even + near_point * near_odd;
    d[2] = near_even - near_point * near_odd;
    d[3] = far_even + far_point * far_odd;
    d[4] = far_even - far_point * far_odd;
  }
}

constexpr int most_outputs(int points) { return points == 6 ? 4 : points == 4 ? 3 : 1; }

/// Output i is the sum of each point's value times its ith power. Infinity counts for the last.
template <int Points>
KINGPOST_INLINE void interpolate_line(Vector (&m)[Points], int64_t outputs) {
  if constexpr (Points > 1) {
    const Vector sum = m[1] + m[2];
    const Vector difference = m[1] - m[2];
    const Vector top = m[Points - 1];
    if constexpr (Points == 4) {
      m[0] += sum;
      m[1] = difference;
      m[2] = sum;
    } else {
      constexpr float a = near_point;
      constexpr float b = far_point;
      const Vector far_sum = m[3] + m[4];
      const Vector far_difference = m[3] - m[4];
      m[0] += sum + far_sum;
      m[1] = a * difference + b * far_difference;
      m[2] = a * a * sum + b * b * far_sum;
      m[3] = a * a * a * difference + b * b * b * far_difference;
    }
    unroll<most_outputs(Points) - 1>([&](auto i) KINGPOST_LAMBDA {
      if (outputs == i + 2) m[i + 1] += top;
    });
  }
}

/// Calls body(y, x) with the numbers of points known to the compiler.
template <class Body>
KINGPOST_INLINE void with_points(const WinogradTile& tile, Body body) {
  const auto with = [](int64_t points, auto inner) KINGPOST_LAMBDA {
    if (points == 6) return inner(std::integral_constant<int, 6>());
    if (points == 4) return inner(std::integral_constant<int, 4>());
    inner(std::integral_constant<int, 1>());
  };
  with(tile.y.points, [&](auto y) KINGPOST_LAMBDA {
    with(tile.x.points, [&](auto x) KINGPOST_LAMBDA { body(y, x); });
  });
}

template <int Y, int X>
__attribute__((noinline)) void tile_to_points(const WinogradTile& tile,
                                              const float* const* inputs) {
  const int64_t pitch = tile.point_pitch;
  for_vectors(tile.columns, [&](int64_t column, int64_t count) KINGPOST_LAMBDA {
    Vector rows[Y][X];
    for (int x = 0; x < X; ++x) {
      Vector line[Y];
      unroll<Y>([&](auto y) KINGPOST_LAMBDA { line[y] = load(inputs[y * X + x] + column, count); });
      evaluate_line(line);
      unroll<Y>([&](auto y) KINGPOST_LAMBDA { rows[y][x] = line[y]; });
    }
    float* out = tile.values + column;
    for (int y = 0; y < Y; ++y) {
      Vector line[X];
      unroll<X>([&](auto x) KINGPOST_LAMBDA { line[x] = rows[y][x]; });
      evaluate_line(line);
      unroll<X>([&](auto x) KINGPOST_LAMBDA {
        store(line[x], out);
        out += pitch;
      });
    }
  });
}

template <int Y, int X>
__attribute__((noinline)) void tile_from_points(const WinogradTile& tile,
                                                const WindowRoutines::Outputs& outputs,
                                                const PixelSink& sink) {
  constexpr int width = most_outputs(X);
  const int64_t pitch = tile.point_pitch;
  for_vectors(tile.columns, [&](int64_t column, int64_t count) KINGPOST_LAMBDA {
    Vector rows[most_outputs(Y)][X];
    for (int x = 0; x < X; ++x) {
      Vector line[Y];
      const float* values = tile.values + x * pitch + column;
      unroll<Y>([&](auto y) KINGPOST_LAMBDA { line[y] = load(values + y * X * pitch); });
      interpolate_line(line, tile.y.outputs);
      unroll<most_outputs(Y)>([&](auto y) KINGPOST_LAMBDA { rows[y][x] = line[y]; });
    }
    const Vector bias = load(outputs.bias + column);
    for (int64_t y = 0; y < outputs.rows; ++y) {
      Vector line[X];
      unroll<X>([&](auto x) KINGPOST_LAMBDA { line[x] = rows[y][x]; });
      interpolate_line(line, tile.x.outputs);
      const auto store_from = [&](auto x, auto pixels) KINGPOST_LAMBDA {
        Vector sums[pixels][1];
        unroll<pixels>([&](auto i) KINGPOST_LAMBDA { sums[i][0] = line[x + i] + bias; });
        const int64_t first = outputs.pixel + y * outputs.row_pitch + x;
        store_pixels(
            sums, sink, [&](int r) KINGPOST_LAMBDA { return first + r; }, column, count);
      };
      if (outputs.width == width) {
        store_from(std::integral_constant<int, 0>(), std::integral_constant<int, width>());
        continue;
      }
      unroll<width - 1>([&](auto x) KINGPOST_LAMBDA {
        if (x < outputs.width) store_from(x, std::integral_constant<int, 1>());
      });
    }
  });
}

void to_points(const WinogradTile& tile, const float* const* inputs) {
  with_points(tile, [&](auto y, auto x) KINGPOST_LAMBDA { tile_to_points<y, x>(tile, inputs); });
}

void from_points(const WinogradTile& tile, const WindowRoutines::Outputs& outputs,
                 const PixelSink& sink) {
  with_points(tile,
              [&](auto y, auto x) KINGPOST_LAMBDA { tile_from_points<y, x>(tile, outputs, sink); });
}

}  // namespace

void add_winograd(Routines& routines) {
  routines.windows.to_points = to_points;
  routines.windows.from_points = from_points;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
