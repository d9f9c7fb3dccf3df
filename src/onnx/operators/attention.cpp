// ONNX's attention and rotary embedding, and the forms that ONNX Runtime's optimisers write.
#include <cmath>

#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

/// [batch, heads, length, width], from that or from [batch, length, heads × width].
Value by_heads(const Value& x, int64_t heads) {
  require_rank(x, 3, 4);
  if (rank_of(x) == 4) return x;
  const Dims shape = shape_of(x);
  const int64_t width = shape[2] / require_positive("the number of heads", heads);
  return transpose(reshape(x, {shape[0], shape[1], heads, width}), {0, 2, 1, 3});
}

Value side_by_side(const Value& x) {
  const Dims shape = shape_of(x);
  return reshape(transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

Value after_past(const Value& past, const Value& x) { return past ? concatenate({past, x}, 2) : x; }

/// Either mask may be empty, bool or additive.
Value both_masks(const Value& a, const Value& b) {
  if (!a || !b) return a ? a : b;
  if (!is_float(dtype_of(a))) {
    return is_float(dtype_of(b)) ? where(a, b, hidden) : logical_and(a, b);
  }
  return is_float(dtype_of(b)) ? a + b : where(b, a, hidden);
}

struct Attending {
  Value q, k, v, mask{};
  bool causal = false;
  int64_t past = 0;

  /// The result and, if they are wanted, the scores: scaled, masked, capped and as weights.
  std::vector<Value> results(const NodeCall& call, bool wants_scores = false) const {
    const double given = call.real("scale", 0);
    const double scale = given != 0 ? given : 1 / std::sqrt(static_cast<double>(size_of(q, 3)));
    const double cap = call.real("softcap", 0);
    const Value whole = attention(
        q, k, v, mask, {.causal = causal, .causal_offset = causal ? past : 0, .scale = scale});
    if (cap == 0 && !wants_scores) return {whole};

    const int64_t group = size_of(q, 1) / require_positive("the number of heads", size_of(k, 1));
    const Value scaled =
        matmul(q, repeat(k, group, 1), {.transpose_b = true, .dtype = DType::f32}) * scale;
    const Value capped = cap == 0 ? scaled : tanh(scaled / cap) * cap;
    const Value earlier =
        less_equal(call.counting(size_of(k, 2)), call.counting(size_of(q, 2), 0, 2) + past);
    const Value masked = both_masks(capped, both_masks(mask, causal ? earlier : Value()));
    const Value weights = softmax(masked);
    const Value y = cap == 0 ? whole : matmul(weights, repeat(v, group, 1), {.dtype = dtype_of(q)});
    return {y, scaled, masked, masked, weights};
  }
};

Results onnx_attention(NodeCall& call) {
  const int64_t key_heads = call.integer("kv_num_heads", 0);
  Attending heads{.q = by_heads(call[0], call.integer("q_num_heads", 0)),
                  .k = after_past(call[4], by_heads(call[1], key_heads)),
                  .v = after_past(call[5], by_heads(call[2], key_heads)),
                  .causal = call.flag("is_causal"),
                  .past = call.has(4) ? size_of(call[4], 2) : 0};
  const int64_t keys = size_of(heads.k, 2);
  const int64_t mode = call.integer("qk_matmul_output_mode", 0);
  const bool adds = call.has(3) && call.dtype(3) != DType::boolean;
  if (call.real("softcap", 0) != 0 && (adds || (call.wants(3) && (mode == 1 || mode == 2)))) {
    fail(ErrorKind::unsupported, "runtimes disagree on whether softcap comes before the mask");
  }
  if (call.has(3)) {
    const Value given = adds && !is_float(call.dtype(3)) ? widened(call[3]) : call[3];
    heads.mask = padded(given, -1, 0, keys - size_of(given, -1), adds ? hidden : 0);
  }
  if (call.has(6)) {
    heads.mask =
        both_masks(heads.mask, less(call.counting(keys), along_axis(flatten(call[6]), 0, 4)));
  }
  const std::vector<Value> results = heads.results(call, call.wants(3));
  return {call.rank() == 3 ? side_by_side(results[0]) : results[0], heads.k, heads.v,
          call.wants(3) ? as_type(results[1 + mode], call.dtype()) : Value()};
}

/// From each sequence's length, or a 0 for each hidden key.
Value padding_mask(const NodeCall& call, int input, const Attending& heads) {
  if (!call.has(input)) return {};
  require_rank(call[input], 1, 3);
  const int64_t batch = size_of(heads.q, 0);
  const int64_t keys = size_of(heads.k, 2);
  if (call.rank(input) == 1 && call.shape(input)[0] != batch) {
    fail(ErrorKind::unsupported, "kingpost reads a mask of one axis only as lengths");
  }
  const Value seen = call.rank(input) == 1
                         ? less(call.counting(keys), along_axis(call[input], 0, 4))
                         : greater(reshape(call[input], {batch, 1, -1, keys}), 0);
  return where(seen, 0.0, call.real("mask_filter_value", -10000));
}

Results multi_head_attention(NodeCall& call) {
  if (!call.has(1) || !call.has(2) || call.rank(1) > 4) {
    fail(ErrorKind::unsupported, "kingpost needs its queries, keys and values apart");
  }
  const int64_t width = size_of(call[0], 2);
  const auto projected = [&](int input) {
    const bool has_bias = call.has(3) && call.rank(input) == 3;
    const Value bias =
        has_bias ? part_of(call[3], 0, input * width, input * width + size_of(call[input], 2))
                 : Value();
    return by_heads(bias ? call[input] + bias : call[input], call.integer("num_heads"));
  };
  Attending heads{.q = projected(0),
                  .k = after_past(call[6], projected(1)),
                  .v = after_past(call[7], projected(2)),
                  .causal = call.flag("unidirectional"),
                  .past = call.has(6) ? size_of(call[6], 2) : 0};
  heads.mask = both_masks(padding_mask(call, 4, heads), call[5]);
  return {side_by_side(heads.results(call)[0]), heads.k, heads.v};
}

Results projecting_attention(NodeCall& call) {
  const Integers widths = call.list("qkv_hidden_sizes", Integers(3, size_of(call[1], 1) / 3));
  if (widths.size() != 3) reject("qkv_hidden_sizes needs 3 values");
  const Value product = matmul(call[0], call[1]);
  const std::vector<Value> parts = split_at(call.has(2) ? product + call[2] : product,
                                            {widths[0], checked_add(widths[0], widths[1])}, -1);
  const auto part = [&](int index) {
    const Value past = index > 0 && call.has(4) ? at_place(call[4], 0, index - 1) : Value();
    return after_past(past, by_heads(parts[index], call.integer("num_heads")));
  };
  Attending heads{.q = part(0),
                  .k = part(1),
                  .v = part(2),
                  .causal = call.flag("unidirectional"),
                  .past = call.has(4) ? size_of(call[4], 3) : 0};
  heads.mask = both_masks(padding_mask(call, 3, heads), call[5]);
  return {side_by_side(heads.results(call)[0]),
          call.wants(1) ? stack({heads.k, heads.v}) : Value()};
}

/// Turns as many pairs as the tables [batch, length, pairs] have, at the start of each head.
Value rotated(const Value& x, const Value& cos, const Value& sin, bool interleaved) {
  require_rank(cos, 3, 3);
  const int64_t turned = 2 * size_of(cos, 2);
  const int64_t width = size_of(x, 3);
  const Value front = rope(part_of(x, 3, 0, turned), expand_dims(cos, 1), expand_dims(sin, 1),
                           {interleaved ? "neighbours" : "halves"});
  return turned == width ? front : concatenate({front, part_of(x, 3, turned, width)}, 3);
}

/// `positions` are the rows of the tables, if those are not for each token already.
Value rotary_embedding(const NodeCall& call, const Value& cos, const Value& sin,
                       const Value& positions) {
  const int64_t given = call.integer("num_heads", 0);
  const int64_t pairs = require_positive("the tables' width", size_of(cos, -1));
  const Value x = by_heads(call[0], given != 0 ? given : size_of(call[0], -1) / (2 * pairs));
  const int64_t turned = call.integer("rotary_embedding_dim", 0);
  const auto rows = [&](const Value& table) {
    return slice(positions ? take(table, positions) : table, {0},
                 {(turned != 0 ? turned : size_of(x, 3)) / 2}, {-1});
  };
  const Value y = rotated(x, rows(cos), rows(sin), call.flag("interleaved"));
  return call.rank() == 3 ? side_by_side(y) : y;
}

Value runtime_rotary_embedding(NodeCall& call) {
  const bool is_start = element_count(call.shape(1)) == 1;
  const Value positions =
      is_start ? reshape(call[1], {1, 1}) + call.counting(size_of(call[0], -2)) : call[1];
  return rotary_embedding(call, call[2], call[3], positions);
}

/// Each sequence's new keys and values go after its own past, in a cache that may have more room.
Results grouped_attention(NodeCall& call) {
  require_rank(call[0], 3, 3);
  const int64_t total = call.whole(6);
  const int64_t heads = require_positive("num_heads", call.integer("num_heads"));
  const int64_t key_heads = require_positive("kv_num_heads", call.integer("kv_num_heads"));
  const int64_t length = call.shape()[1];
  std::vector<Value> parts;
  if (call.has(1) && call.has(2)) {
    parts = {by_heads(call[0], heads), by_heads(call[1], key_heads), by_heads(call[2], key_heads)};
  } else {
    const Value packed = by_heads(call[0], checked_add(heads, checked_mul(2, key_heads)));
    parts = split_at(packed, {heads, heads + key_heads}, 1);
  }
  const bool is_prompt = total == length;
  Value positions = call.counting(length, 1, 2);
  if (!is_prompt) positions = positions + (reshape(call[5], {-1, 1}) + (1 - length));
  if (call.flag("do_rotary")) {
    if (!call.has(7) || !call.has(8)) reject("do_rotary needs cos_cache and sin_cache");
    const Value rows = call.has(9) ? call[9] : positions;
    for (int i = 0; i < 2; ++i) {
      parts[i] = rotated(parts[i], take(call[7], rows), take(call[8], rows),
                         call.flag("rotary_interleaved"));
    }
  }
  const Value places = reshape(positions, {size_of(positions, 0), 1, length, 1});
  const int64_t room = std::max(total, call.has(3) ? size_of(call[3], 2) : 0);
  const auto cached = [&](const Value& past, const Value& x) {
    if (is_prompt || !past) return padded(x, 2, 0, room - length);
    return put_along_axis(padded(past, 2, 0, room - size_of(past, 2)), places, x, 2);
  };
  const Value keys = cached(call[3], parts[1]);
  const Value values = cached(call[4], parts[2]);
  Attending attending{.q = parts[0],
                      .k = part_of(keys, 2, 0, total),
                      .v = part_of(values, 2, 0, total),
                      .causal = is_prompt};
  const Value distance = places - call.counting(total);
  if (!is_prompt) attending.mask = greater_equal(distance, 0);
  if (const int64_t window = call.integer("local_window_size", -1); window >= 0) {
    attending.mask = both_masks(attending.mask, less(distance, window));
  }
  attending.mask = both_masks(attending.mask, call[10]);
  return {side_by_side(attending.results(call)[0]), keys, values};
}

}  // namespace

Translators attention_translators() {
  return {
      {"Attention(Q, K, V, attn_mask?, past_key?, past_value?, nonpad_kv_seqlen?; is_causal, "
       "kv_num_heads, q_num_heads, qk_matmul_output_mode=0|1|2|3, scale, softcap, "
       "softmax_precision)",
       onnx_attention},
      {"RotaryEmbedding(X, cos_cache, sin_cache, position_ids?; interleaved, num_heads, "
       "rotary_embedding_dim)",
       [](NodeCall& call) { return rotary_embedding(call, call[1], call[2], call[3]); }},
      {"com.microsoft.RotaryEmbedding(input, position_ids, cos_cache, sin_cache; interleaved, "
       "num_heads, rotary_embedding_dim, is_packed_batching=0, scale=1)",
       runtime_rotary_embedding},
      {"com.microsoft.MultiHeadAttention(query, key?, value?, bias?, key_padding_mask?, "
       "attention_bias?, past_key?, past_value?; mask_filter_value, num_heads, scale, "
       "unidirectional)",
       multi_head_attention},
      {"com.microsoft.Attention(input, weights, bias?, mask_index?, past?, attention_bias?; "
       "mask_filter_value, num_heads, qkv_hidden_sizes, scale, unidirectional, do_rotary=0, "
       "past_present_share_buffer=0)",
       projecting_attention},
      {"com.microsoft.GroupQueryAttention(query, key?, value?, past_key?, past_value?, seqlens_k, "
       "total_sequence_length, cos_cache?, sin_cache?, position_ids?, attention_bias?; do_rotary, "
       "kv_num_heads, local_window_size, num_heads, rotary_interleaved, scale, softcap, "
       "smooth_softmax=0|-1, qk_output=0)",
       grouped_attention},
  };
}

}  // namespace kingpost::onnx
