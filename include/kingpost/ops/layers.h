// Products, attention, and the other parts of models.
#pragma once

#include "kingpost/ops/apply.h"

namespace kingpost {

struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  /// Gives the product's transpose, which is the product in column-major order.
  bool transpose_out = false;
  /// The result's type, if not that of `a`.
  std::optional<DType> dtype{};
};
Value matmul(const Value& a, const Value& b, const MatmulOptions& options = {});

struct AttentionOptions {
  /// Query i sees the keys up to i + causal_offset.
  bool causal = false;
  std::int64_t causal_offset = 0;
  /// The default is 1 / sqrt(width).
  std::optional<double> scale{};
  /// An i32 scalar that each run adds to `causal_offset`: where the queries stand in a cache.
  Value position{};
  /// Whether a query that sees no key gives NaN, as a plain softmax would, and not zeros.
  bool blind_gives_nan = false;
};
/// Tensors are [batch, heads, length, width]. A true in `mask` means attend, and a float is added
/// to the scaled score.
Value attention(const Value& q, const Value& k, const Value& v, const Value& mask = {},
                const AttentionOptions& options = {});

struct RopeOptions {
  /// "halves" pairs element i with i + n/2; "neighbours" pairs 2i with 2i + 1.
  std::string method = "halves";
  std::int64_t axis = -1;
};
/// With `sin` left out, `cos` is one table that interleaves cosines and sines along the axis.
Value rope(const Value& x, const Value& cos, const Value& sin, const RopeOptions& options = {});

/// The rows of `table` [rows, ...] that the i32 `indices` name, converted to `dtype` if one is
/// given.
Value lookup(const Value& table, const Value& indices, std::optional<DType> dtype = {});
/// Writes `x` into `state` in place, along `axis` from the i32 scalar `position` on, and gives the
/// state as it then is. Nothing else may read the `state` that is passed in.
Value update(const Value& state, const Value& x, const Value& position, std::int64_t axis);

/// Unsigned 4-bit codes, two to a byte with the low nibble first, times one scale for each group.
Value dequantize_u4(const Value& codes, const Value& scales, std::int64_t group = 32);

/// A tensor [..., K] in MXFP4, as u8 codes [..., K/2] and u8 scales [..., K/32]: see docs/mxfp4.md.
struct Mxfp4 {
  Value codes, scales;
};
Mxfp4 quantize_mxfp4(const Value& x);
Value dequantize_mxfp4(const Value& codes, const Value& scales, DType dtype = DType::f32);
/// The product of `a` [..., K] and the transpose of `b` [N, K]. With `a_scales` left out, `a` holds
/// floats, which are used as they are.
Value matmul_mxfp4(const Value& a, const Value& a_scales, const Value& b, const Value& b_scales,
                   DType dtype = DType::f32);

/// Mamba's scan. delta and u are [channels, steps], a is [channels, states], and b and c are
/// [states, steps].
Value selective_scan(const Value& delta, const Value& u, const Value& a, const Value& b,
                     const Value& c);

/// The steps of a recurrent layer. x is [steps, batch, gates × width], and holds the input's share
/// of each gate. r is [gates × width, width], and the first states are [batch, width].
struct LstmResult {
  Value y, last_c;
};
inline LstmResult lstm(const Value& x, const Value& r, const Value& h, const Value& c,
                       const Value& bias = {}, bool reverse = false) {
  const std::vector<Value> all = apply_op_all("lstm", {x, r, h, c, bias}, {{"reverse", reverse}});
  return {all[0], all[1]};
}
inline Value gru(const Value& x, const Value& r, const Value& h, const Value& bias = {},
                 bool reverse = false) {
  return apply_op("gru", {x, r, h, bias}, {{"reverse", reverse}});
}
inline Value rnn(const Value& x, const Value& r, const Value& h, const Value& bias = {},
                 bool reverse = false, const std::string& nonlinearity = "tanh") {
  return apply_op("rnn", {x, r, h, bias}, {{"reverse", reverse}, {"nonlinearity", nonlinearity}});
}

struct AdamwOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
  std::int64_t step = 1;
};
struct AdamwResult {
  Value theta, m, v;
};
/// The new moments are stored only if the graph uses them.
AdamwResult adamw(const Value& theta, const Value& gradient, const Value& m, const Value& v,
                  const AdamwOptions& options = {});

}  // namespace kingpost
