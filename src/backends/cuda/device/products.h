// Our own matrix products. Both factors are sets of lines along the depth. The depth may be cut
// into `parts`, each of which gives a dense f32 tensor of sums.
#pragma once

#include "backends/cuda/device/views.h"

namespace kingpost::cuda {

/// A batch of matrices of floats. The line is the first of the first.
struct Matrices : Line {
  Walk batch{};
  int64_t lines = 0;
  int64_t line_stride = 0;
};

/// A few vectors times a matrix, which is read once.
struct ThinParams {
  static constexpr int lines_at_once = 4;
  static constexpr int most_vectors = 4;
  static constexpr int shared_bytes = stream_threads / warp_size * lines_at_once * most_vectors * 4;

  Matrices vectors, matrix;
  /// If set, the matrix is dense MXFP4 codes.
  const std::uint8_t* scales = nullptr;
  /// Its step is from one of the matrix's lines to the next.
  Line out;
  int64_t out_vector_stride = 0;
  int64_t batch = 0;
  int64_t depth = 0;
  /// A multiple of the chunk.
  int64_t part_depth = 0;
  /// Multiplies the sums.
  float gain = 1;
};
/// `vectors` is 1 or `most_vectors`: how many a block takes.
Entry<ThinParams> thin_entry(int vectors, bool mxfp4);

/// The tensor cores' tile. Eight warps each take one panel of rows by one of columns, which fills
/// half of a thread's registers with sums.
struct TensorTile {
  static constexpr int panel_lines = 64;
  static constexpr int rows = 2 * panel_lines;
  static constexpr int columns = 4 * panel_lines;
  static constexpr int threads = 256;
  /// What a line gives to one step: 32 values in two bf16 parts, or 64 in one.
  static constexpr int step_bytes = 128;
  static constexpr int split_depth = 32;
  static constexpr int mxfp4_depth = 64;
  static constexpr int panel_bytes = panel_lines * step_bytes;
  /// With this padding, eight lines that are read together use every bank once.
  static constexpr int pitch = step_bytes + 16;
  static constexpr int stage_bytes = (rows + columns) * pitch;
  /// Three fit in an A100's shared memory. MXFP4 passes through registers, and needs only two.
  static constexpr int split_stages = 3;
  static constexpr int mxfp4_stages = 2;
};

/// Splits floats into [matrix][panel][step][line][2][high 16, low 16], padded with zeros. A block
/// of `stream_threads` takes one step of a panel.
struct SplitParams {
  Matrices from;
  void* to = nullptr;
  int64_t depth = 0;
};
Entry<SplitParams> split_entry();

struct TensorParams {
  struct Factor {
    /// Split panels, or dense MXFP4 codes.
    const char* data = nullptr;
    const std::uint8_t* scales = nullptr;
    int64_t lines = 0;
    int64_t batch_bytes = 0;
  };
  Factor a, b;
  Line out;
  int64_t batch = 1;
  int64_t depth = 0;
  int64_t part_steps = 0;
  int parts = 1;
};
Entry<TensorParams> split_product_entry();
Entry<TensorParams> mxfp4_product_entry();
/// Recomputes the rows and columns in which a scale is too large for its values to fit in bf16. A
/// warp takes a line of either factor, in blocks of `stream_threads`.
Entry<TensorParams> mxfp4_repair_entry();

}  // namespace kingpost::cuda
