// Attention for few queries, as in decoding, is bound by reading the keys and values. A block takes
// one query and a run of the keys that it sees. Groups of lanes take those keys in turn, each with
// a running softmax of its own, and the groups and then the runs are merged. A hidden key is never
// read.
#include "backends/cuda/device/attention.cuh"
#include "backends/cuda/device/settled_sums.cuh"

namespace kingpost::cuda {
namespace {

/// A softmax so far, with one column of its weighted values.
struct Running {
  float top;
  float weights;
  float sum;
};

/// Each record is a largest score, a sum of weights, and then weighted values.
__device__ __forceinline__ Running merge_records(const float* records, int count, int64_t stride,
                                                 int64_t column) {
  Running all{-infinity, 0, 0};
  for (int i = 0; i < count; ++i) all.top = fmaxf(all.top, records[i * stride]);
  for (int i = 0; i < count; ++i) {
    const float* record = records + i * stride;
    const float fade = expf(record[0] - exp_origin(all.top));
    all.weights = fmaf(fade, record[1], all.weights);
    all.sum = fmaf(fade, record[2 + column], all.sum);
  }
  return all;
}

/// Merges the block's groups, and stores a slab of the result or of the part's record.
__device__ __forceinline__ void store_slab(const AttentionParams& p, int64_t row, int64_t slab,
                                           int64_t part) {
  const int slab_width = p.lanes * chunk_size;
  const auto* records = reinterpret_cast<const float*>(shared_memory());
  for (int i = thread_in_block(); i < slab_width; i += AttentionParams::threads) {
    const int64_t column = slab * slab_width + i;
    if (column >= p.value_width) break;
    const Running all =
        merge_records(records, AttentionParams::threads / p.lanes, slab_width + 2, i);
    if (p.parts == 1) {
      store_element(p.out, row * p.value_width + column, weighted_mean(p, all.sum, all.weights));
      continue;
    }
    float* record = p.partial + (row * p.parts + part) * (p.value_width + 2);
    record[2 + column] = all.sum;
    if (column == 0) {
      record[0] = all.top;
      record[1] = all.weights;
    }
  }
}

__device__ __forceinline__ void attend_one(const AttentionParams& p, int64_t head_index,
                                           int64_t query, int64_t slab, int64_t part) {
  const Head head(p, head_index);
  const Line q = shifted(head.queries(), query * p.q.strides[2]);
  const Line keys = head.keys();
  const Line values = head.values();
  const int64_t horizon = head.horizon(query);
  const int64_t run = (horizon + p.parts - 1) / p.parts;
  const int64_t end = smaller((part + 1) * run, horizon);
  const int lane = thread_in_block() % p.lanes;
  const int group = thread_in_block() / p.lanes;
  const int slab_width = p.lanes * chunk_size;
  const int64_t column = slab * slab_width + lane * chunk_size;
  const int columns = present(column, p.value_width);

  float top = -infinity;
  float weights = 0;
  Chunk sums{};
  const auto attend = [&](int64_t key) {
    const float bias = key < end ? head.bias(query, key) : -infinity;
    const bool seen = bias != -infinity;
    RawChunk raw{};
    float score = 0;
    if (seen) {
      if (columns != 0) raw = fetch_chunk(shifted(values, key * p.v.strides[2]), column, columns);
#pragma unroll 1
      for (int64_t at = lane * chunk_size; at < p.width; at += slab_width) {
        const Chunk b = load_chunk(shifted(keys, key * p.k.strides[2]), at, present(at, p.width));
        const Chunk a = load_chunk(q, at, present(at, p.width));
        for_each([&](int i) { score = fmaf(a[i], b[i], score); });
      }
    }
    score = across_lanes(score, p.lanes, Sum{}) * p.scale + bias;
    if (!seen) return;
    const float origin = exp_origin(fmaxf(top, score));
    const float fade = expf(top - origin);
    const float weight = expf(score - origin);
    top = fmaxf(top, score);
    weights = fmaf(weights, fade, weight);
    const Chunk value = widen(raw, p.v.dtype);
    for_each([&](int i) { sums[i] = fmaf(weight, value[i], sums[i] * fade); });
  };
  constexpr int span_turns = 128;
  const int groups = AttentionParams::threads / p.lanes;
  double kept[chunk_size + 2]{};
#pragma unroll 1
  for (int64_t first = part * run; first < end; first += span_turns * groups) {
    const int64_t stop = smaller(first + span_turns * groups, end);
#pragma unroll 1
    for (int64_t key = first; key < stop; key += groups) attend(key + group);
    const SpanEnd span{first == part * run, stop == end};
    if (span.is_first && span.is_last) break;
    settle<chunk_size, 1>(
        kept, span, top, weights, [&](int i) -> float& { return sums[i]; },
        [](float x) { return expf(x); });
  }

  float* record = reinterpret_cast<float*>(shared_memory()) + group * (slab_width + 2);
  if (lane == 0) {
    record[0] = top;
    record[1] = weights;
  }
  for_each([&](int i) { record[2 + lane * chunk_size + i] = sums[i]; });
  __syncthreads();
  store_slab(p, head_index * p.queries + query, slab, part);
  __syncthreads();
}

__global__ void __launch_bounds__(AttentionParams::threads)
    thin_attention(const __grid_constant__ AttentionParams p) {
  int64_t head = blockIdx.x;
  const int64_t slab = peel(head, p.slabs);
  const int64_t part = peel(head, p.parts);
  const bool repairs = p.spoilt != nullptr;
  if (repairs && p.spoilt[head] == 0) return;
  const int share = repairs ? AttentionParams::tile : 1;
  const int64_t first = peel(head, (p.queries + share - 1) / share) * share;
#pragma unroll 1
  for (int i = 0; i < present(first, p.queries, share); ++i) {
    attend_one(p, head, first + i, slab, part);
  }
}

__global__ void __launch_bounds__(stream_threads)
    merge_attention(const __grid_constant__ AttentionParams p) {
  int64_t row = thread_in_grid();
  const int64_t column = peel(row, p.value_width);
  if (row >= p.all_heads * p.queries) return;
  const int64_t stride = p.value_width + 2;
  const Running all = merge_records(p.partial + row * p.parts * stride, p.parts, stride, column);
  store_element(p.out, thread_in_grid(), weighted_mean(p, all.sum, all.weights));
}

}  // namespace

Entry<AttentionParams> thin_attention_entry() { return entry<AttentionParams, thin_attention>(); }
Entry<AttentionParams> merge_attention_entry() { return entry<AttentionParams, merge_attention>(); }

}  // namespace kingpost::cuda
