// The routines for images whose pixels have their channels side by side.
#pragma once

#include <cstdint>

#include "backends/cpu/pointers.h"

namespace kingpost::cpu {

/// What a tile does to each finished sum x while it is still in its register:
///
///     clip(x * scale[j] + bias[j] + before[r][j], low, high) + after[r][j]
///
/// Each pointer is optional, and nothing is read beyond the columns.
struct Finishing {
  const float* scale = nullptr;  ///< Only in a `PixelSink`.
  const float* bias = nullptr;
  const float* before = nullptr;
  const float* after = nullptr;
  int64_t pitch = 0;
  float low = -__builtin_inff();
  float high = __builtin_inff();
};

/// A run of channels for each pixel, at c + pixel * pitch. Nothing beyond a run is touched.
struct PixelSink {
  float* c = nullptr;
  int64_t pitch = 0;
  /// Its rows are the pixels too.
  Finishing finishing{};

  /// The same from a later channel on.
  __attribute__((always_inline)) PixelSink from(int64_t channel) const {
    PixelSink sink = *this;
    sink.c += channel;
    if (finishing.scale != nullptr) sink.finishing.scale += channel;
    if (finishing.bias != nullptr) sink.finishing.bias += channel;
    if (finishing.before != nullptr) sink.finishing.before += channel;
    if (finishing.after != nullptr) sink.finishing.after += channel;
    return sink;
  }
};

/// Pixels that lie anywhere, and that the same taps reach. Three nested loops count the taps.
struct Windows {
  struct Row {
    int64_t a, pixel;
  };
  /// Each turn moves on by so many inputs and weights.
  struct Loop {
    int64_t count = 1, a = 0, b = 0;
  };

  const Row* rows = nullptr;
  int64_t row_count = 0;  ///< At least 1.
  Loop taps[3]{};
  const float* a = nullptr;
  const float* b = nullptr;
  int64_t columns = 0;
  /// Padded to whole vectors, and optional for a product. It is added last, or every term would be
  /// rounded to its precision.
  const float* bias = nullptr;

  // Only for a product.
  Loop depth{};
  /// Whether the sums start from what the sink holds.
  bool continues = false;
  /// If set, these offsets in a and b take the place of all four loops.
  struct Step {
    int64_t a, b;
  };
  const Step* steps = nullptr;
  int64_t step_count = 0;
  /// Weights to bring into L2 under the arithmetic, by so many bytes with each step of each tile.
  const void* ahead = nullptr;
  int64_t ahead_step = 0;
  /// Cache lines to bring in likewise. The rate is at most `most_rate`, and two more may be read.
  struct Lines {
    static constexpr int unit_bits = 16;
    static constexpr int64_t most_rate = 3 << (unit_bits - 2);

    const void* const* list = nullptr;
    int64_t position = 0;
    int64_t rate = 0;
  };
  Lines lines{};

  /// Not for a product: so many rows at a time are neighbours along the last axis, at this stride.
  int64_t run = 1;
  int64_t run_stride = 0;
  float scale = 1;  ///< Only for a sum.
};

/// One axis of a tile under Winograd's method. It has 1, 4 or 6 points: the finite ones below, and
/// infinity. Those of 6 are small binary fractions whose powers stay near 1.
struct WinogradPoints {
  static constexpr int most = 6;
  static constexpr float of_four[] = {0, 1, -1};
  static constexpr float of_six[] = {0, 0.625F, -0.625F, 1.5F, -1.5F};

  int64_t points = 1;
  int64_t outputs = 1;  ///< At most 4.
};

/// A tile's values at its points are values[point * point_pitch + channel].
struct WinogradTile {
  WinogradPoints y, x;
  float* values = nullptr;
  int64_t point_pitch = 0;
  int64_t columns = 0;
};

struct WindowRoutines {
  /// The most columns of a product.
  int64_t block_columns;
  /// How many rows a tile of so many columns has.
  int64_t (*tile_rows)(int64_t columns);

  /// sink[pixel][j] = bias[j] + the sum over taps and depth of a[row] * b[j], on the register tile.
  /// Rows of b are padded to whole vectors.
  void (*multiply)(const Windows&, const PixelSink&);
  /// sink[pixel][j] = bias[j] + the sum over taps of a[row + j] * b[j], with b padded likewise.
  void (*depthwise)(const Windows&, const PixelSink&);
  /// The same without weights or bias: the greatest, and the sum times the scale.
  void (*maximum)(const Windows&, const PixelSink&);
  void (*sum)(const Windows&, const PixelSink&);
  /// sink[pixel][j] = the sum over i of weights[i] * inputs[i][j], for four inputs.
  void (*blend)(const float* const* inputs, const float* weights, int64_t columns, const PixelSink&,
                int64_t pixel);

  /// From a pointer for each of the tile's inputs, row by row. It pads the values to whole vectors.
  void (*to_points)(const WinogradTile&, const float* const* inputs);
  /// Writes the first `rows` by `width` outputs, of which `pixel` is the first.
  struct Outputs {
    int64_t pixel, row_pitch, rows, width;
    const float* bias;
  };
  void (*from_points)(const WinogradTile&, const Outputs&, const PixelSink&);
};

}  // namespace kingpost::cpu
