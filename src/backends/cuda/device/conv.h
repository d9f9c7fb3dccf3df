// The kernels of both convolutions.
#pragma once

#include "backends/cuda/device/views.h"

namespace kingpost::cuda {

/// Along one axis, the outputs phase + n * stride. For each j below `taps`, output n takes input
/// n * input_stride + first_input - j * input_step times tap first_tap + j * tap_step. An ordinary
/// convolution has one phase, and a transposed one an input stride of 1.
struct alignas(16) Phase {
  int outputs = 0;
  int taps = 0;
  int first_tap = 0;
  int first_input = 0;
};

struct ConvParams {
  static constexpr int threads = 128;
  /// The input channels in one step of a tile, in f32 and on the tensor cores.
  static constexpr int f32_depth = 16;
  static constexpr int tensor_depth = 32;

  struct Axis {
    int in = 1, out = 1, taps = 1, stride = 1, tap_step = 1, input_step = 1;
    int phase_count = 1;
    int input_stride = 1;
    const Phase* phases = nullptr;
  };
  struct WeightStrides {
    int64_t group = 0, tap = 0, in_channel = 0, out_channel = 0;
  };

  Axis axes[3];
  /// The bias may be without data.
  Line x, w, bias, out;
  WeightStrides w_strides;
  int64_t batch = 0;
  int64_t groups = 1;
  int64_t in_channels = 0;   ///< In each group.
  int64_t out_channels = 0;  ///< In each group.
  int64_t in_pixels = 1;
  int64_t out_pixels = 1;
  /// Those of the largest phase, over the whole batch.
  int64_t pixel_tiles = 0;
};

/// A thread takes one output, in blocks of `stream_threads`.
Entry<ConvParams> direct_conv_entry();

/// A kernel whose block takes a tile of one phase. Its weights are [group, tap, in, out], with
/// zeros up to whole steps and tiles.
struct ConvTile {
  Entry<ConvParams> entry;
  int channels = 0;
  int pixels = 0;
  int shared_bytes = 0;
};
/// The largest come first.
inline constexpr int f32_conv_tiles = 4;
ConvTile f32_conv_tile(int index);
ConvTile tensor_conv_tile(DType dtype);

}  // namespace kingpost::cuda
