// Kernels that move elements of any type, and those that only press on the hardware.
#pragma once

#include "backends/cuda/device/views.h"

namespace kingpost::cuda {

/// Copies rows. A thread takes `move_bytes` of one, or a chunk if it converts the elements.
struct MoveParams {
  static constexpr int move_bytes = 16;

  Strided from, to;
  int element_bytes = 0;
  int64_t rows = 0;
  int64_t length = 0;
  /// If set, row r is read `from_stride * indices[r]` further on.
  const std::int32_t* indices = nullptr;
  int64_t from_stride = 0;
  /// If set, every row is written `to_stride * *position` further on.
  const std::int32_t* position = nullptr;
  int64_t to_stride = 0;
  /// An index or position that is negative or above this moves nothing, and is reported.
  int64_t last_index = 0;
  FaultReporter faults;
};
Entry<MoveParams> move_entry();

/// For each matrix, to[row * to_stride + column] = from[column * from_stride + row].
struct TransposeParams {
  static constexpr int side = 64;
  static constexpr int shared_bytes = side * (side + 1) * 4;

  const void* from = nullptr;
  void* to = nullptr;
  Walk from_matrices, to_matrices;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};
Entry<TransposeParams> transpose_entry(int element_bytes);

struct ProbeParams {
  /// The multiply-adds that a thread does in one pass.
  static constexpr int multiply_adds = 256;

  const void* from = nullptr;
  /// The reading and multiplying probes never write here, but the compiler cannot know that.
  void* to = nullptr;
  /// Of 16 bytes each.
  int64_t pieces = 0;
  int passes = 1;
};
Entry<ProbeParams> multiply_probe_entry();
Entry<ProbeParams> memory_probe_entry(bool copies);

}  // namespace kingpost::cuda
