// The attention kernels. None of them stores the scores.
#pragma once

#include "backends/cuda/device/views.h"

namespace kingpost::cuda {

/// [batch, heads, length, width]. The line is the first row.
struct Heads : Line {
  int64_t strides[3]{};
};

struct AttentionParams {
  static constexpr int threads = 128;
  /// The queries that a block takes, and the keys that it takes at a time.
  static constexpr int tile = 64;

  Heads q, k, v;
  /// Bool or floats; there may be none.
  Heads mask;
  Line out;
  const std::int32_t* position = nullptr;
  int64_t all_heads = 0;  ///< Over the whole batch.
  int64_t heads = 0;
  int64_t heads_per_key_head = 1;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t width = 0;
  int64_t value_width = 0;
  bool causal = false;
  int64_t causal_offset = 0;
  float blind_result = 0;
  float scale = 1;

  /// For each tile of queries, whether it gave a NaN. A tile multiplies hidden values by zero,
  /// which is wrong if they are not finite. Where this is set, the thin kernel takes a tile for
  /// each block, and does those again.
  int* spoilt = nullptr;

  /// Null unless there are several spans of keys. For each tile of queries, what its threads have
  /// summed over the earlier ones.
  double* settled = nullptr;
  /// A power of two, and whole tiles.
  int64_t span_keys = 0;

  // The rest is for the thin kernel.
  /// The lanes that share a key, each with one chunk of a slab of the values.
  int lanes = 1;
  int64_t slabs = 1;
  /// The runs into which the keys are cut. With several, each writes its largest score, its sum of
  /// weights and its weighted values to `partial`, for the merging kernel.
  int parts = 1;
  float* partial = nullptr;
};

/// Rows in shared memory are padded by 16 bytes, which spreads neighbours over the banks.
constexpr int padded_tile_bytes(int width, int element_bytes) {
  return AttentionParams::tile * (width * element_bytes + 16);
}
inline constexpr int weights_pitch = AttentionParams::tile + 16;

// `width` is 64 or 128, and at least both of the tensors' widths.
/// The doubles in `settled` for a tile: each thread's share of the results, and two more for each
/// of its 8 queries or fewer.
constexpr int settled_doubles(int width) {
  return AttentionParams::tile * width + AttentionParams::threads * 8 * 2;
}
Entry<AttentionParams> f32_attention_entry(int width);
constexpr int f32_attention_bytes(int width) {
  return 2 * padded_tile_bytes(width, 4) + AttentionParams::tile * weights_pitch * 4;
}
Entry<AttentionParams> tensor_attention_entry(DType dtype, int width);
constexpr int tensor_attention_bytes(int width) { return 3 * padded_tile_bytes(width, 2); }

Entry<AttentionParams> thin_attention_entry();
inline constexpr int thin_attention_bytes = AttentionParams::threads * (chunk_size + 2) * 4;
/// A thread takes one element of the output.
Entry<AttentionParams> merge_attention_entry();

}  // namespace kingpost::cuda
