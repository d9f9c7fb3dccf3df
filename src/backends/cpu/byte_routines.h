// The inner loops on bytes, whose sums are exact on every instruction set.
//
// A *word* is four bytes along the depth. A panel has `panel_columns` columns, and is
// [word][column], so that a lane's dot product adds four terms of one sum.
#pragma once

#include <cstdint>

#include "backends/cpu/pointers.h"

namespace kingpost::cpu {

/// Memory to bring into L2, by `step` bytes for each word of each whole tile.
struct BytesAhead {
  const std::uint8_t* next = nullptr;
  int64_t step = 0;
};

/// c[r][j] = the sum over all runs of a's unsigned bytes times one panel's signed ones.
struct IntegerProduct {
  int64_t rows = 0;
  int64_t columns = 0;
  /// A run starts at a + row_offsets[r] + run_offsets[i].
  const std::uint8_t* a = nullptr;
  const int64_t* row_offsets = nullptr;
  const int64_t* run_offsets = nullptr;
  int64_t runs = 0;
  int64_t run_words = 0;
  const std::uint8_t* b = nullptr;
  std::int32_t* c = nullptr;  ///< Its pitch is the panel's width.
  BytesAhead* ahead = nullptr;
};

/// What becomes of such a sum s. The arrays by column are padded to whole vectors.
///
///     s += starts[j] - zeros[j] * row_sums[r]
///     x = first(s * scales[j] + shifts[j])
///     x = second(x * factor + offset + residual[r][j] * residual_factor), if it `has_second`
///     out = x * last_factor + last_offset
///
/// An output of i32 takes s. One of bytes needs a last clip that rounds, and a last factor of 1.
struct IntegerFinishing {
  struct Clip {
    float low = -__builtin_inff();
    float high = __builtin_inff();
    /// To a whole number. The ends are then whole too, and below 2^22 in size.
    bool rounds = false;
  };

  int64_t rows = 0;
  int64_t columns = 0;
  std::int32_t* sums = nullptr;  ///< They are spoilt.
  const std::int32_t* starts = nullptr;
  const std::int32_t* zeros = nullptr;
  const std::int32_t* row_sums = nullptr;  ///< Optional.
  const float* scales = nullptr;
  const float* shifts = nullptr;
  Clip first{}, second{};
  bool has_second = false;
  float factor = 1, offset = 0, residual_factor = 0, last_factor = 1, last_offset = 0;
  In residual{};  ///< Optional, of f32 or bytes.
  int64_t residual_pitch = 0;
  Out out{};
  int64_t out_pitch = 0;
};

/// Of one group of a row of activations.
struct GroupFacts {
  float scale;
  /// Minus the sum of its codes, times the weights' zero if they all have the same.
  std::int32_t start;
};

/// How a panel of `CodedMatrix` lies: for each group, its codes, then its scales, then any zeros. A
/// word of 4-bit codes holds two: the first in its low halves, and the next in its high ones.
struct GroupLayout {
  int64_t bits = 8;
  int64_t groups = 0;
  int64_t words = 0;  ///< Of 8 bits in a group, which is padded to an even number.
  DType scale_type = DType::f32;
  bool has_zeros = false;

  __attribute__((always_inline)) int64_t code_bytes() const { return words * bits / 2; }
  __attribute__((always_inline)) int64_t other_bytes() const {
    return element_size(scale_type) + (has_zeros ? 1 : 0);
  }
  /// For each column.
  int64_t bytes() const { return groups * (code_bytes() + other_bytes()); }
};

/// c[r][j] += the sum over groups of both scales times a's signed bytes times (code - zero), for
/// all the columns of one panel.
struct GroupProduct {
  int64_t rows = 0;
  const std::uint8_t* a = nullptr;    ///< [row][group][word]
  const GroupFacts* facts = nullptr;  ///< [row][group]
  const std::uint8_t* b = nullptr;
  GroupLayout layout{};
  float* c = nullptr;
  int64_t c_pitch = 0;
  BytesAhead* ahead = nullptr;
};

/// Rounds a row of x to such an a.
struct GroupRounding {
  In x{};
  int64_t group = 0;
  GroupLayout layout{};
  std::int32_t zero = 1;
  std::uint8_t* codes = nullptr;
  GroupFacts* facts = nullptr;
  float* rest = nullptr;  ///< If set, it gets what the rounding left out. It may be x.
};

/// The part that needs int8 dot products.
struct ByteRoutines {
  int64_t tile_rows;
  int64_t panel_columns;
  /// Multiply-adds that a core does in a cycle, roughly.
  int64_t rate;
  /// With more rows, 4-bit codes are better expanded first.
  int64_t most_rows_for_halves;

  void (*multiply_integers)(const IntegerProduct&);
  void (*finish_integers)(const IntegerFinishing&);
  void (*multiply_groups)(const GroupProduct&);
  void (*round_groups)(const GroupRounding&);
  /// From a panel of 4 bits to the same of 8.
  void (*expand_halves)(const GroupLayout&, const std::uint8_t* from, std::uint8_t* to);
};

}  // namespace kingpost::cpu
