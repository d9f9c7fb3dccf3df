// Blocked attention. A block keeps 64 queries on the chip and passes over the keys that they see,
// 64 at a time, with a running softmax: when a row's largest score rises, its sums so far fade.
//
// In f32, a thread has 8 x 4 scores and 8 rows of the result in registers. Keys and values take
// turns in one buffer, so that two blocks fit on a multiprocessor and cover each other's loads.
//
// In 16 bits, a warp has 16 queries on the tensor cores. The scores' fragments are, once rounded,
// the next product's, so the weights never leave registers. Values load while the scores are
// computed, and the next keys while the values are.
#include "backends/cuda/device/attention.cuh"
#include "backends/cuda/device/settled_sums.cuh"

namespace kingpost::cuda {
namespace {

constexpr int attention_tile = AttentionParams::tile;
template <int Width>
constexpr int settled_pitch = settled_doubles(Width);

/// Starts to fill a padded tile of `T` with `rows` rows of `width`, and zeros. A tile of floats
/// takes any type, and one of 16-bit words takes the bits as they are.
template <class T, int Width>
__device__ __forceinline__ void request_tile(T* tile, const Line& first, int64_t stride, int rows,
                                             int64_t width) {
  constexpr int piece = 16 / sizeof(T);
  constexpr int pieces = Width / piece;
  constexpr int rows_at_once = AttentionParams::threads / pieces;
  const int column = thread_in_block() % pieces * piece;
  const int count = present(column, width, piece);
  const bool as_it_is = sizeof(T) == 2 || first.dtype == DType::f32;
  int row = thread_in_block() / pieces;
  T* to = tile + row * (Width + piece) + column;
  if (as_it_is && first.step == 1 && width % piece == 0 && stride % piece == 0 &&
      is_aligned(first.data)) {
    const T* origin = static_cast<const T*>(first.data);
    const int64_t offset = row * stride + column;
    for_each<attention_tile / rows_at_once>([&](int i) {
      const bool real = count != 0 && row + i * rows_at_once < rows;
      start_copy<16>(to + i * rows_at_once * (Width + piece),
                     origin + (real ? offset + i * rows_at_once * stride : 0), real);
    });
  } else {
#pragma unroll 1
    for (; row < attention_tile; row += rows_at_once, to += rows_at_once * (Width + piece)) {
      RawChunk raw{};
      if (row < rows && count != 0) raw = fetch_chunk(shifted(first, row * stride), column, count);
      if constexpr (sizeof(T) == 4) {
        store_quad(to, widen(raw, first.dtype).values);
      } else {
        store_quad(to, raw.words);
      }
    }
  }
  commit_copies();
}

/// One block's queries.
class QueryTile {
 public:
  /// The last queries come first, because under a causal mask they have the most to do.
  __device__ __forceinline__ explicit QueryTile(const AttentionParams& p)
      : p_(p),
        head_index_(blockIdx.x % p.all_heads),
        first_((tiles() - 1 - blockIdx.x / p.all_heads) * attention_tile),
        head_(p, head_index_),
        count_(present(first_, p.queries, attention_tile)),
        end_(head_.horizon(first_ + count_ - 1)),
        keys_(head_.keys()),
        values_(head_.values()) {}

  /// No query sees a key from here on.
  __device__ __forceinline__ int64_t end() const { return end_; }

  template <class T, int Width>
  __device__ __forceinline__ void request_queries(T* tile) const {
    const int64_t stride = p_.q.strides[2];
    request_tile<T, Width>(tile, shifted(head_.queries(), first_ * stride), stride, count_,
                           p_.width);
  }
  template <class T, int Width>
  __device__ __forceinline__ void request_keys(T* tile, int64_t key) const {
    const int64_t stride = p_.k.strides[2];
    request_tile<T, Width>(tile, shifted(keys_, key * stride), stride,
                           present(key, end_, attention_tile), p_.width);
  }
  template <class T, int Width>
  __device__ __forceinline__ void request_values(T* tile, int64_t key) const {
    const int64_t stride = p_.v.strides[2];
    request_tile<T, Width>(tile, shifted(values_, key * stride), stride,
                           present(key, end_, attention_tile), p_.value_width);
  }

  /// Whether every query sees the whole tile of keys that starts here.
  __device__ __forceinline__ bool sees_all(int64_t key) const {
    return !head_.is_masked() && key + attention_tile <= head_.horizon(first_);
  }

  /// Bit i says whether the query sees `key + offset(i)`.
  template <int Count, class Offset>
  __device__ __forceinline__ uint32_t seen(int row, int64_t key, Offset offset) const {
    const int64_t horizon = row < count_ ? head_.horizon(first_ + row) : 0;
    uint32_t bits = 0;
#pragma unroll 1
    for (int i = 0; i < Count; ++i) {
      const int64_t own = key + offset(i);
      if (own < horizon && head_.bias(first_ + row, own) != -infinity) bits |= 1U << i;
    }
    return bits;
  }

  __device__ __forceinline__ bool has_additive_mask() const { return head_.has_additive_mask(); }

  /// Adds such a mask to `score(i)`, for the keys that `seen` gave.
  template <int Count, class Offset, class Score>
  __device__ __forceinline__ void add_mask(int row, int64_t key, Offset offset, uint32_t seen,
                                           Score score) const {
    const Line line = shifted(p_.mask, head_.mask_offset(first_ + row, key));
    for_each<Count>([&](int i) {
      if ((seen >> i & 1) != 0) score(i) += load_element(line, offset(i));
    });
  }

  /// If the tile of keys that starts here ends one of several spans, settles each of the thread's
  /// `Rows` queries. `value(row, i)` is one of its weighted values.
  template <int Width, int Rows, class Value, class Fade>
  __device__ __forceinline__ void settle_after(int64_t key, const float (&tops)[Rows],
                                               float (&totals)[Rows], Value value,
                                               Fade fade) const {
    constexpr int threads = AttentionParams::threads;
    constexpr int count = attention_tile * Width / threads / Rows;
    const int64_t span = p_.span_keys;
    const int64_t next = key + attention_tile;
    if (end_ <= span || ((next & (span - 1)) != 0 && next < end_)) return;
    constexpr int64_t pitch = settled_pitch<Width>;
    double* kept = p_.settled + blockIdx.x * pitch + thread_in_block();
    for_each<Rows>([&](int row) {
      settle<count, threads>(
          kept + row * (count + 2) * threads, {key < span, next >= end_}, tops[row], totals[row],
          [&](int i) -> float& { return value(row, i); }, fade);
    });
  }

  /// Stores the block's results, which lie in shared memory as f32, and notes any NaN.
  __device__ __forceinline__ void store(const float* results, int pitch) const {
    const int chunks = static_cast<int>(p_.value_width + chunk_size - 1) / chunk_size;
    const int64_t first_row = head_index_ * p_.queries + first_;
    bool spoilt = false;
    __syncthreads();
    for (int item = thread_in_block(); item < count_ * chunks; item += AttentionParams::threads) {
      const int row = item / chunks;
      const int column = item % chunks * chunk_size;
      Chunk x;
      for_each<2>(
          [&](int i) { load_quad(results + row * pitch + column + 4 * i, x.values + 4 * i); });
      for_each([&](int i) { spoilt = spoilt || isnan(x[i]); });
      store_chunk(p_.out, (first_row + row) * p_.value_width + column,
                  present(column, p_.value_width), x);
    }
    const int any = __syncthreads_or(spoilt ? 1 : 0);
    if (thread_in_block() == 0) p_.spoilt[head_index_ * tiles() + first_ / attention_tile] = any;
  }

 private:
  __device__ __forceinline__ int64_t tiles() const {
    return (p_.queries + attention_tile - 1) / attention_tile;
  }

  const AttentionParams& p_;
  int64_t head_index_;
  int64_t first_;
  Head head_;
  int count_;
  int64_t end_;
  Line keys_;
  Line values_;
};

__device__ __forceinline__ void await_tiles() {
  await_copies<0>();
  __syncthreads();
}

/// A thread's rows are 8 apart, and its keys 16.
template <int Width>
__device__ __forceinline__ void score_in_f32(const float* queries, const float* keys,
                                             float (&scores)[8][4]) {
  constexpr int pitch = Width + 4;
#pragma unroll 2
  for (int at = 0; at < Width; at += 4) {
    float k[4][4];
    for_each<4>([&](int j) { load_quad(keys + 16 * j * pitch + at, k[j]); });
    for_each<8>([&](int i) {
      float q[4];
      load_quad(queries + 8 * i * pitch + at, q);
      for_each<16>(
          [&](int n) { scores[i][n % 4] = fmaf(q[n / 4], k[n % 4][n / 4], scores[i][n % 4]); });
    });
  }
}

/// A thread's columns are runs of four, 64 apart.
template <int Width>
__device__ __forceinline__ void weigh_in_f32(const float* weights, const float* values,
                                             float (&sums)[8][Width / 16]) {
  constexpr int pitch = Width + 4;
#pragma unroll 1
  for (int key = 0; key < attention_tile; key += 4) {
    float v[4][Width / 16];
    for_each<4>([&](int j) {
      for_each<Width / 64>(
          [&](int run) { load_quad(values + (key + j) * pitch + 64 * run, v[j] + 4 * run); });
    });
    for_each<8>([&](int i) {
      float w[4];
      load_quad(weights + 8 * i * weights_pitch + key, w);
      for_each<4>([&](int j) {
        for_each<Width / 16>([&](int c) { sums[i][c] = fmaf(w[j], v[j][c], sums[i][c]); });
      });
    });
  }
}

template <int Width>
__global__ void __launch_bounds__(AttentionParams::threads, 2)
    f32_attention(const __grid_constant__ AttentionParams p) {
  constexpr int pitch = Width + 4;
  constexpr int lanes = 16;
  auto* queries = reinterpret_cast<float*>(shared_memory());
  float* buffer = queries + attention_tile * pitch;
  const int row = thread_in_block() / lanes;
  const int lane = thread_in_block() % lanes;
  float* weights = buffer + attention_tile * pitch + row * weights_pitch;
  const QueryTile tile(p);
  tile.request_queries<float, Width>(queries);

  float sums[8][Width / 16]{};
  float totals[8]{};
  float tops[8];
  for_each<8>([&](int i) { tops[i] = -infinity; });
#pragma unroll 1
  for (int64_t key = 0; key < tile.end(); key += attention_tile) {
    tile.request_keys<float, Width>(buffer, key);
    const auto offset = [](int j) { return lanes * j; };
    uint32_t seen = ~0U;
    if (!tile.sees_all(key)) {
      seen = 0;
#pragma unroll 1
      for (int i = 0; i < 8; ++i) {
        seen |= tile.seen<4>(row + 8 * i, key + lane, offset) << (4 * i);
      }
    }
    await_tiles();
    float scores[8][4]{};
    score_in_f32<Width>(queries + row * pitch, buffer + lane * pitch, scores);
    __syncthreads();
    tile.request_values<float, Width>(buffer, key);
    for_each<8>([&](int i) {
      const auto score = [&](int j) -> float& { return scores[i][j]; };
      for_each<4>([&](int j) {
        score(j) = (seen >> (4 * i + j) & 1) != 0 ? score(j) * p.scale : -infinity;
      });
      if (tile.has_additive_mask()) {
        tile.add_mask<4>(row + 8 * i, key + lane, offset, seen >> (4 * i), score);
      }
      float top = tops[i];
      for_each<4>([&](int j) { top = fmaxf(top, score(j)); });
      top = across_lanes(top, lanes, Largest{});
      const float fade = expf(tops[i] - exp_origin(top));
      tops[i] = top;
      totals[i] *= fade;
      for_each<Width / 16>([&](int c) { sums[i][c] *= fade; });
      for_each<4>([&](int j) {
        const float weight = expf(scores[i][j] - exp_origin(top));
        totals[i] += weight;
        weights[8 * i * weights_pitch + lane + lanes * j] = weight;
      });
    });
    await_tiles();
    weigh_in_f32<Width>(weights, buffer + 4 * lane, sums);
    tile.settle_after<Width>(
        key, tops, totals, [&](int i, int c) -> float& { return sums[i][c]; },
        [](float x) { return expf(x); });
    __syncthreads();
  }

  await_copies<0>();  // With no key to see, the queries are still on their way.
  for_each<8>([&](int i) {
    const float inverse = weighted_mean(p, 1, across_lanes(totals[i], lanes, Sum{}));
    for_each<Width / 16>([&](int c) { sums[i][c] *= inverse; });
    for_each<Width / 64>([&](int run) {
      store_quad(buffer + (row + 8 * i) * pitch + 64 * run + 4 * lane, sums[i] + 4 * run);
    });
  });
  tile.store(buffer, pitch);
}

constexpr float log2_e = 1.44269504F;

/// Turns a thread's scores into weights, for its two rows. A score times `unit` is a power of two.
template <int Fragments>
__device__ __forceinline__ void soften_fragments(float (&scores)[8][4], float unit, uint32_t seen,
                                                 float (&tops)[2], float (&totals)[2],
                                                 float (&sums)[Fragments][4]) {
  for_each<2>([&](int lower) {
    const auto score = [&](int i) -> float& { return scores[i / 2][2 * lower + i % 2]; };
    if (seen != ~0U) {
      for_each<16>(
          [&](int i) { score(i) = (seen >> (16 * lower + i) & 1) != 0 ? score(i) : -infinity; });
    }
    float top = tops[lower];
    for_each<16>([&](int i) { top = fmaxf(top, score(i)); });
    top = across_lanes(top, 4, Largest{});
    const float fade = quick_exp2((tops[lower] - exp_origin(top)) * unit);
    tops[lower] = top;
    totals[lower] *= fade;
    for_each<2 * Fragments>([&](int i) { sums[i / 2][2 * lower + i % 2] *= fade; });
    for_each<16>([&](int i) { score(i) -= exp_origin(top); });
    if (unit != 1) for_each<16>([&](int i) { score(i) *= unit; });
    for_each<16>([&](int i) {
      score(i) = quick_exp2(score(i));
      totals[lower] += score(i);
    });
  });
}

template <DType Type, int Width>
__global__ void __launch_bounds__(AttentionParams::threads, 2)
    tensor_attention(const __grid_constant__ AttentionParams p) {
  using Bits = std::uint16_t;
  constexpr int pitch = Width + 8;
  auto* queries = reinterpret_cast<Bits*>(shared_memory());
  Bits* keys = queries + attention_tile * pitch;
  Bits* values = keys + attention_tile * pitch;
  const int lane = thread_in_block() % warp_size;
  const int warp_row = thread_in_block() / warp_size * 16;
  const int row = warp_row + lane / 4;
  const QueryTile tile(p);
  tile.request_queries<Bits, Width>(queries);
  if (tile.end() > 0) tile.request_keys<Bits, Width>(keys, 0);
  await_tiles();
  uint32_t q[Width / 16][4];
  for_each<Width / 16>([&](int k) {
    load_matrices(q[k], queries + (warp_row + lane % 16) * pitch + 16 * k + lane / 16 * 8);
  });

  float sums[Width / 8][4]{};
  float totals[2]{};
  float tops[2] = {-infinity, -infinity};
#pragma unroll 1
  for (int64_t key = 0; key < tile.end(); key += attention_tile) {
    tile.request_values<Bits, Width>(values, key);
    const auto offset = [](int i) { return i / 2 * 8 + i % 2; };
    uint32_t seen = ~0U;
    if (!tile.sees_all(key)) {
      seen = tile.seen<16>(row, key + lane % 4 * 2, offset) |
             tile.seen<16>(row + 8, key + lane % 4 * 2, offset) << 16;
    }
    float scores[8][4]{};
    for_each<Width / 32>([&](int k) {
      for_each<8>([&](int n) {
        uint32_t b[4];
        load_matrices(b, keys + (8 * n + lane % 8) * pitch + 32 * k + lane / 8 * 8);
        multiply_fragments<Type>(scores[n], q[2 * k], b[0], b[1]);
        multiply_fragments<Type>(scores[n], q[2 * k + 1], b[2], b[3]);
      });
    });
    await_tiles();
    if (key + attention_tile < tile.end()) {
      tile.request_keys<Bits, Width>(keys, key + attention_tile);
    }
    // The scale usually takes in the change of base, but the lowest float in a mask would overflow.
    const bool adds = tile.has_additive_mask();
    const float unit = adds ? log2_e : 1;
    const float scale = adds ? p.scale : p.scale * log2_e;
    for_each<32>([&](int i) { scores[i / 4][i % 4] *= scale; });
    for_each<2>([&](int lower) {
      if (!adds) return;
      tile.add_mask<16>(row + 8 * lower, key + lane % 4 * 2, offset, seen >> (16 * lower),
                        [&](int i) -> float& { return scores[i / 2][2 * lower + i % 2]; });
    });
    soften_fragments(scores, unit, seen, tops, totals, sums);
    for_each<4>([&](int k) {
      uint32_t a[4];
      for_each<4>([&](int i) {
        const float* pair = scores[2 * k + i / 2] + i % 2 * 2;
        a[i] = narrow_pair<Type>(pair[0], pair[1]);
      });
      for_each<Width / 16>([&](int n) {
        uint32_t b[4];
        load_matrices<true>(b, values + (16 * k + lane % 16) * pitch + 16 * n + lane / 16 * 8);
        multiply_fragments<Type>(sums[2 * n], a, b[0], b[1]);
        multiply_fragments<Type>(sums[2 * n + 1], a, b[2], b[3]);
      });
    });
    tile.settle_after<Width>(
        key, tops, totals,
        [&](int lower, int i) -> float& { return sums[i / 2][2 * lower + i % 2]; },
        [=](float x) { return quick_exp2(x * unit); });
    await_tiles();
  }

  // As floats, the results fill the tiles of both the keys and the values.
  auto* results = reinterpret_cast<float*>(keys);
  for_each<2>([&](int lower) {
    const float inverse = weighted_mean(p, 1, across_lanes(totals[lower], 4, Sum{}));
    for_each<Width / 8>([&](int n) {
      as<float2>(results + (row + 8 * lower) * pitch + 8 * n + lane % 4 * 2) = {
          sums[n][2 * lower] * inverse, sums[n][2 * lower + 1] * inverse};
    });
  });
  tile.store(results, pitch);
}

template <DType Type>
Entry<AttentionParams> tensor_attention_of(int width) {
  return width == 64 ? entry<AttentionParams, tensor_attention<Type, 64>>()
                     : entry<AttentionParams, tensor_attention<Type, 128>>();
}

}  // namespace

Entry<AttentionParams> f32_attention_entry(int width) {
  return width == 64 ? entry<AttentionParams, f32_attention<64>>()
                     : entry<AttentionParams, f32_attention<128>>();
}

Entry<AttentionParams> tensor_attention_entry(DType dtype, int width) {
  return dtype == DType::f16 ? tensor_attention_of<DType::f16>(width)
                             : tensor_attention_of<DType::bf16>(width);
}

}  // namespace kingpost::cuda
