// The inner loops on MXFP4. mxfp4/product.cpp describes the folding of scales into int8.
#pragma once

#include <cstdint>

#include "backends/cpu/pointers.h"

namespace kingpost::cpu {

/// Rows of MXFP4 blocks.
struct Mxfp4Rows {
  static constexpr int64_t block_elements = 32;
  static constexpr int64_t block_bytes = 16;
  /// The largest elements are beyond f32, though their products need not be. So against floats they
  /// are all divided by this, which is exact, and the sums are multiplied by it.
  static constexpr float headroom = 4;

  const std::uint8_t* codes = nullptr;
  const std::uint8_t* scales = nullptr;
  int64_t pitch = 0;  ///< In blocks.
  int64_t rows = 0;
  int64_t blocks = 0;

  Mxfp4Rows part(Range row_range, Range block_range) const {
    const int64_t first = row_range.begin * pitch + block_range.begin;
    return {codes + first * block_bytes, scales + first, pitch, row_range.size(),
            block_range.size()};
  }
  Region code_region() const { return {codes, rows, blocks * block_bytes, pitch * block_bytes}; }
  Region scale_region() const { return {scales, rows, blocks, pitch}; }
};

struct Mxfp4Prefetcher {
  Prefetcher codes, scales;

  Mxfp4Prefetcher() = default;
  /// The two share the turns.
  Mxfp4Prefetcher(const Mxfp4Rows& rows, int64_t turns)
      : codes(rows.code_region(), ceil_div(turns, 2)),
        scales(rows.scale_region(), ceil_div(turns, 2)) {}
};

/// c[r][j] = the sum over one span of a[r][k] * b[j][k], for at most `lanes` rows of a.
struct FoldedProduct {
  /// The most blocks in a span. A strip of a, expanded, then takes a quarter of the smallest L1.
  static constexpr int64_t span_blocks = 32;

  Mxfp4Rows a{};
  const void* b = nullptr;  ///< From `fold_panels`.
  int64_t columns = 0;
  float* c = nullptr;  ///< Padded to `lanes` rows and to whole vectors.
  int64_t c_pitch = 0;
  bool adds = false;  ///< Whether to add to what c holds.

  /// Each gets a turn for each block in the tiles of one strip: the first, and the second.
  Mxfp4Prefetcher* a_ahead = nullptr;
  Mxfp4Prefetcher* b_ahead = nullptr;
};

/// The part that needs int8 dot products.
struct FoldedRoutines {
  int64_t lanes;
  int64_t tile_rows;
  int64_t tile_columns;
  /// Multiply-adds that a core does in a cycle, roughly.
  int64_t rate;

  /// The bytes of one folded panel of `tile_columns` rows of b.
  int64_t (*panel_bytes)(int64_t blocks);
  /// `out` is aligned to a cache line. The panels will meet `a_rows` rows.
  void (*fold_panels)(const Mxfp4Rows& b, int64_t a_rows, void* out);
  void (*multiply)(const FoldedProduct&);
  /// Does nothing but the dot products, and returns twice the multiply-adds that it did.
  int64_t (*spin)(int64_t rounds);
};

}  // namespace kingpost::cpu
