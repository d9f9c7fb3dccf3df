// The inner loops that are compiled once for each instruction set. They know nothing of threads,
// graphs or caches: the kernels beside this file plan the work, and call them on small pieces.
#pragma once

#include <cstdint>

#include "backends/cpu/byte_routines.h"
#include "backends/cpu/mxfp4_routines.h"
#include "backends/cpu/pointers.h"
#include "backends/cpu/register_routines.h"
#include "backends/cpu/window_routines.h"
#include "base/fp8.h"

namespace kingpost::cpu {

/// Whether each word of a product's operands is a pair of bf16, and how those are multiplied.
enum class Pairs : std::uint8_t {
  none,
  native,   ///< By the processor's dot product, which takes subnormal numbers for zero.
  widened,  ///< In f32, at half the speed.
};

/// The contract of the micro-kernel, which matmul, attention and ConvTranspose all feed:
///
///     c[r][j] = sum over k of a(r, k) * b(k, j) + earlier[r][j] * column_scale[j] + row_bias[r]
///
/// It walks c in register tiles of `tile_rows` by `tile_columns`, along each strip of rows in turn.
/// Rows of b, `earlier` and `column_scale` are read in whole vectors, so they must be padded.
struct Product {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  /// Up to this depth there is a leaner loop, unless something is added or prefetched.
  static constexpr int64_t most_shallow_depth = 12;

  /// a(r, k) = a[r / tile_rows * a_strip + k * a_step + r % tile_rows]. With b in panels, the step
  /// is always `tile_rows`.
  const float* a = nullptr;
  int64_t a_step = 0;
  int64_t a_strip = 0;
  /// If set, a is not packed, and a(r, k) = a[r * a_pitch + k]. Only for f32, with b in panels.
  int64_t a_pitch = 0;

  /// In panels, b(k, j) = b[j / tile_columns * b_panel + k * tile_columns + j % tile_columns].
  /// With a list of offsets, as for the taps of a convolution, b(k, j) = b[b_offsets[k] + j].
  /// The list then has `offsets_ahead` more entries, of any value, and `columns` is whole vectors.
  const float* b = nullptr;
  int64_t b_panel = 0;
  const std::int32_t* b_offsets = nullptr;
  static constexpr int64_t offsets_ahead = 8;

  float* c = nullptr;
  int64_t c_pitch = 0;

  // The epilogue. Each part is optional.
  const float* earlier = nullptr;
  int64_t earlier_pitch = 0;
  const float* column_scale = nullptr;
  const float* row_bias = nullptr;  ///< Only with a list of offsets.
  /// Only for f32 in panels, and not with `column_scale`.
  const Finishing* finishing = nullptr;

  /// A pair is neighbours along the depth, and `depth` then counts pairs. Only for
  /// `Routines::has_pairs`, and only in panels.
  Pairs pairs = Pairs::none;

  /// Each tile gives these one turn for every `turn_depth` of depth. They count only if the first
  /// is set, and then the second must be too.
  static constexpr int64_t least_turn_depth = 4;
  int64_t turn_depth = least_turn_depth;
  Prefetcher* a_ahead = nullptr;
  Prefetcher* b_ahead = nullptr;
  Prefetcher* c_ahead = nullptr;  ///< A third, which is optional.
};

/// A few f32 vectors against a matrix that is read once, in its own type.
struct ThinProduct {
  /// With more, tiles are usually faster. The routines take any number.
  static constexpr int64_t most_rows = 8;

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  const float* x = nullptr;
  int64_t x_pitch = 0;
  In w{};
  int64_t w_pitch = 0;
  float* c = nullptr;  ///< Rows are padded to whole vectors.
  int64_t c_pitch = 0;
};

/// For each of `rows` rows, out[j] = phases[j % count][j / count] for j below `length`. Each phase
/// may be read up to a vector beyond what that needs.
struct Interleaving {
  const float* const* phases = nullptr;
  int64_t count = 0;
  int64_t phase_pitch = 0;
  Out out{};
  int64_t out_pitch = 0;
  int64_t length = 0;
  int64_t rows = 1;
};

/// sums[places[pixel][tap]][channel] += patches[pixel][tap - taps.begin][channel].
struct Scattering {
  int64_t pixels = 0;
  Range taps{};
  int64_t channels = 0;
  float* patches = nullptr;
  int64_t patch_pitch = 0;
  const int64_t* places = nullptr;
  int64_t place_pitch = 0;
  float* sums = nullptr;
};

/// One block of an online softmax, over a panel of scores[key][query].
struct SoftmaxBlock {
  float* scores = nullptr;  ///< Become the weights, exp(scale * (score - maximum)).
  float scale = 1;          ///< Positive.
  bool pairs = false;       ///< Whether to leave the weights as pairs of bf16, for two keys each.
  int64_t keys = 0;
  int64_t queries = 0;
  // One for each query.
  float* maximum = nullptr;
  float* sum = nullptr;
  float* rescale = nullptr;  ///< Set to the factor by which earlier sums have shrunk.
};

/// Turns scores[row][key] into weights that add up to 1, or to 0 if a row has no score above minus
/// infinity. Rows are padded to whole vectors.
struct SoftmaxRows {
  float* scores = nullptr;
  int64_t pitch = 0;
  int64_t rows = 0;
  /// The keys of each row. Its weights are 0 from there to the most in its strip of `tile_rows`.
  const int64_t* limits = nullptr;
  float scale = 1;          ///< Positive.
  float* totals = nullptr;  ///< Set to what each row was divided by.
};

/// Turns pairs (p, q) into (p cos - q sin, p sin + q cos). Where the second of two pointers is
/// null, the first holds both, interleaved.
struct Rotation {
  In p, q;
  In cos, sin;
  Out new_p, new_q;
  int64_t pairs = 0;
};

/// out[r][j] = shift + the sum over i of weights[i] * terms[i][r][j]. The terms have one type.
struct WeightedSum {
  static constexpr int most_terms = 6;

  DType dtype = DType::f32;
  int64_t term_pitch = 0;
  float shift = 0;
  Out out{};
  int64_t out_pitch = 0;
  int64_t rows = 1;
  int64_t length = 0;

  int count = 0;
  const void* terms[most_terms] = {};
  float weights[most_terms] = {};

  /// A term whose weight is zero is left out, and never read.
  void add(float weight, In term) {
    if (weight == 0) return;
    dtype = term.dtype;
    terms[count] = term.data;
    weights[count++] = weight;
  }
};

/// out = function(arguments), on floats. Each has a step of 1, except that an argument in f32 may
/// have 0. `out` may be one of them.
struct MapBlock {
  Function function;
  int64_t rows;
  int64_t columns;
  const Grid* arguments[3];
  const Grid* out;
};

/// Combines floats with the totals so far, which are padded to whole vectors. x has a step of 1.
struct ReduceBlock {
  Reduction reduction;
  int64_t rows;
  int64_t columns;
  const Grid& x;
  double* totals;
};

struct AdamwStep {
  In theta, gradient, m, v;
  Out new_theta, new_m, new_v;  ///< Each is optional.
  int64_t count = 0;
  float decay = 0;       ///< 1 - lr * weight_decay.
  float rate = 0;        ///< lr over the first moment's bias correction.
  float root_scale = 0;  ///< 1 over the root of the second moment's.
  float beta1 = 0, one_minus_beta1 = 0, beta2 = 0, one_minus_beta2 = 0, eps = 0;
};

/// Some steps of the selective scan, for one vector of channels.
struct ScanBlock {
  int64_t steps = 0;
  int64_t states = 0;
  const float *delta = nullptr, *u = nullptr;  ///< [step][channel]
  const float* a = nullptr;                    ///< [state][channel]
  const float *b = nullptr, *c = nullptr;      ///< [step][state]
  float* h = nullptr;                          ///< [state][channel]
  float* out = nullptr;                        ///< [step][channel]
  Prefetcher* ahead = nullptr;                 ///< Three, which each get a turn in every step.
};

struct Routines {
  int64_t lanes;
  int64_t tile_rows;
  int64_t tile_columns;
  /// The `Product::turn_depth` at which the turns cost next to nothing.
  int64_t easy_turn_depth;
  /// Whether the processor multiplies pairs of bf16 faster than it does f32.
  bool has_pairs;

  /// The `Product::turn_depth` to take if the prefetchers need a turn for every `wanted` of depth.
  int64_t turn_depth(int64_t wanted) const {
    constexpr int64_t least = Product::least_turn_depth;
    return wanted >= easy_turn_depth ? easy_turn_depth
           : wanted < least          ? least
                                     : wanted / least * least;
  }

  void (*multiply)(const Product&);
  /// c[r][j] = sum over k of x[r][k] * w[j][k].
  void (*thin_dots)(const ThinProduct&);
  /// c[r][j] += sum over k of x[r][k] * w[k][j].
  void (*thin_sums)(const ThinProduct&);
  /// c[r][j] = the same, where w is one whole panel.
  void (*thin_panel)(const ThinProduct&);

  void (*convert)(In from, Out to, int64_t count);
  /// Copies `rows` rows of `columns`, and fills the gaps between them with zeros.
  void (*copy_rows)(In from, int64_t from_pitch, int64_t rows, int64_t columns, float* to,
                    int64_t to_pitch);
  /// to[i] = from[2 * i].
  void (*take_even)(const float* from, float* to, int64_t count);
  /// to[r][c] += from[r][c]. It reads both in whole vectors, and writes back what it read beyond.
  void (*add_rows)(const float* from, int64_t from_pitch, int64_t rows, int64_t columns, float* to,
                   int64_t to_pitch);
  /// to[c / width * group_pitch + r * width + c % width] = from[r][c], where the width is
  /// `tile_rows` or `tile_columns`. What pads the last group may be set to zero.
  void (*deal_rows)(In from, int64_t from_pitch, int64_t rows, int64_t columns, int64_t width,
                    float* to, int64_t group_pitch);
  /// The same for bf16, but each two rows become one of pairs. `rows` counts those.
  void (*deal_pairs)(In from, int64_t from_pitch, int64_t rows, int64_t columns, int64_t width,
                     float* to, int64_t group_pitch);
  /// to[c][r] = from[r][c].
  void (*transpose)(In from, int64_t from_pitch, int64_t rows, int64_t columns, Out to,
                    int64_t to_pitch);
  /// The same with a pitch of `tile_rows`. What pads fewer rows than that may be set to zero.
  void (*pack_strip)(In from, int64_t from_pitch, int64_t rows, int64_t columns, float* to);
  void (*interleave)(const Interleaving&);
  void (*scatter)(const Scattering&);
  bool (*all_finite)(In values, int64_t count);
  /// The least size of the bf16 elements that are not zero, or infinity. Rows are whole words.
  float (*least_of_pairs)(const Region& pairs);

  WindowRoutines windows;
  RegisterRoutines in_registers;
  void (*map)(const MapBlock&);
  /// Makes a grid of f32 dense, where its rows have fewer than `short_row` elements, at a step of 0
  /// or 1. It may write a vector beyond them.
  void (*spread_rows)(const Grid& from, int64_t rows, int64_t columns, float* to);
  int64_t short_row() const { return 4 * lanes; }
  /// Between f32 and bytes, which are u8, i8 or bool, as the operator `copy` converts.
  void (*widen_bytes)(In from, float* to, int64_t count);
  void (*narrow_to_bool)(const float* from, std::uint8_t* to, int64_t count);
  void (*narrow_to_bytes)(const float* from, std::uint8_t* to, int64_t count);
  /// With a total for each row, or for each column.
  void (*reduce_rows)(const ReduceBlock&);
  void (*reduce_columns)(const ReduceBlock&);
  /// Both are padded to whole vectors.
  void (*round_totals)(const double* totals, float* to, int64_t count);
  /// These also write the sum or product so far at each element. Along rows, there are no totals.
  void (*accumulate_rows)(const ReduceBlock&, Grid out);
  void (*accumulate_columns)(const ReduceBlock&, Grid out);

  /// out = x * scale + shift.
  void (*affine)(In x, float scale, float shift, Out out, int64_t count);
  void (*weighted_sum)(const WeightedSum&);
  void (*rotate)(const Rotation&);
  void (*adamw)(const AdamwStep&);
  void (*dequantize_u4)(const std::uint8_t* codes, In scales, int64_t group, int64_t groups,
                        Out out);
  void (*dequantize_fp8)(const std::uint8_t* codes, const Fp8Layout&, Out out, int64_t count);
  void (*scan)(const ScanBlock&);

  /// The largest element that is not NaN.
  float (*maximum)(In x, int64_t count);
  /// Writes exp(x - shift), and returns the sum.
  float (*exponentials)(In x, float shift, float* out, int64_t count);
  /// Softmax down each column of x[rows][columns].
  void (*softmax_columns)(In x, Out out, int64_t rows, int64_t columns, int64_t pitch);
  void (*softmax_block)(const SoftmaxBlock&);
  void (*softmax_rows)(const SoftmaxRows&);
  /// Sets a panel's scores[key][query] to minus infinity where byte `key` of the mask's row is 0.
  void (*hide_scores)(const Region& mask, float* scores);
  /// scores[key][query] = scores[key][query] * scale + mask[query][key], for a panel. Where the
  /// mask is minus infinity, so is the score.
  void (*mask_panel)(In mask, int64_t pitch, int64_t queries, int64_t keys, float scale,
                     float* scores);
  /// The same for one query's scores. The mask may also be of bool, whose false hides a key.
  void (*mask_row)(In mask, int64_t keys, float scale, float* scores);
  /// RMS norm of one row, or layer norm if `centred`. The weight and bias are optional.
  void (*normalise)(In x, In weight, In bias, bool centred, float eps, Out out, int64_t count);

  void (*quantize_mxfp4)(In x, int64_t blocks, std::uint8_t* codes, std::uint8_t* scales);
  void (*dequantize_mxfp4)(const Mxfp4Rows& row, Out out);
  /// Writes the rows as the columns of panels of b, in whole vectors, over their headroom.
  void (*expand_mxfp4_panels)(const Mxfp4Rows& b, float* out, int64_t panel_pitch);
  /// Puts x into the order in which `thin_mxfp4_dots` decodes a block.
  void (*order_as_decoded)(float* x, int64_t count);
  /// `thin_dots`, with these rows for w.
  void (*thin_mxfp4_dots)(const ThinProduct&, const Mxfp4Rows& w);
  FoldedRoutines folded;
  ByteRoutines bytes;

  // Loops that find the hardware's limits. Their data is a whole number of 4 KiB pages.
  /// Returns the flops that it did.
  int64_t (*spin_multiply_adds)(int64_t rounds);
  int64_t (*spin_pairs)(int64_t rounds);
  void (*read_pages)(const float* data, int64_t count, int streams);
  void (*copy_pages)(const float* from, float* to, int64_t count, bool stream);
};

}  // namespace kingpost::cpu
