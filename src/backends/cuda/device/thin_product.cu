// A product with few rows or few columns is bound by reading the other factor. A block takes four
// of that one's lines, and its threads spread along the depth with four loads in flight each. The
// vectors stay in cache.
#include "backends/cuda/device/mxfp4.cuh"
#include "backends/cuda/device/products.h"

namespace kingpost::cuda {
namespace {

constexpr int thin_lines = ThinParams::lines_at_once;

/// A chunk of each of the block's lines. Beyond the last line, the last is read again.
template <bool Mxfp4>
__device__ __forceinline__ void load_lines(const ThinParams& p, const Line& matrix, int64_t line,
                                           int64_t first, int count, Chunk (&to)[thin_lines]) {
  RawChunk raw[thin_lines];
  for_each<thin_lines>([&](int i) {
    const int64_t offset = smaller(line + i, p.matrix.lines - 1) * p.matrix.line_stride;
    if constexpr (Mxfp4) {
      raw[i].words[0] = static_cast<const uint32_t*>(matrix.data)[(offset + first) / chunk_size];
      raw[i].words[1] = p.scales[(offset + first) / block_elements];
    } else {
      raw[i] = fetch_chunk(shifted(matrix, offset), first, count);
    }
  });
  for_each<thin_lines>([&](int i) {
    to[i] = Mxfp4 ? decode_chunk(raw[i].words[0], raw[i].words[1], 1 / mxfp4_headroom)
                  : widen(raw[i], matrix.dtype);
  });
}

template <int Vectors, bool Mxfp4>
__global__ void __launch_bounds__(stream_threads)
    thin_product(const __grid_constant__ ThinParams p) {
  int64_t part = blockIdx.x;
  const int64_t vector = peel(part, (p.vectors.lines + Vectors - 1) / Vectors) * Vectors;
  const int64_t line = peel(part, (p.matrix.lines + thin_lines - 1) / thin_lines) * thin_lines;
  const int64_t batch = peel(part, p.batch);
  const int vector_count = present(vector, p.vectors.lines, Vectors);
  const Line vectors =
      shifted(p.vectors, offset_at(p.vectors.batch, batch) + vector * p.vectors.line_stride);
  const Line matrix = shifted(p.matrix, offset_at(p.matrix.batch, batch));
  const int64_t end = smaller((part + 1) * p.part_depth, p.depth);
  const int thread = thread_in_block();

  float sums[Vectors][thin_lines]{};
#pragma unroll 1
  for (int64_t first = part * p.part_depth + thread * chunk_size; first < end;
       first += blockDim.x * chunk_size) {
    const int count = present(first, end);
    Chunk lines[thin_lines];
    load_lines<Mxfp4>(p, matrix, line, first, count, lines);
    for_each<Vectors>([&](int v) {
      if (v >= vector_count) return;
      const Chunk x = load_chunk(shifted(vectors, v * p.vectors.line_stride), first, count);
      for_each<thin_lines>([&](int l) {
        for_each([&](int i) { sums[v][l] = fmaf(x[i], lines[l][i], sums[v][l]); });
      });
    });
  }

  constexpr int outputs = Vectors * thin_lines;
  auto* exchange = reinterpret_cast<float*>(shared_memory());
  for_each<outputs>([&](int i) {
    const float total = across_lanes(sums[i / thin_lines][i % thin_lines], warp_size, Sum{});
    if (thread % warp_size == 0) exchange[thread / warp_size * outputs + i] = total;
  });
  __syncthreads();
  const int64_t own_line = line + thread % thin_lines;
  if (thread / thin_lines >= vector_count || own_line >= p.matrix.lines) return;
  float total = 0;
  for (unsigned warp = 0; warp < blockDim.x / warp_size; ++warp) {
    total += exchange[warp * outputs + thread];
  }
  const int64_t offset = (part * p.batch + batch) * p.vectors.lines * p.matrix.lines +
                         (vector + thread / thin_lines) * p.out_vector_stride;
  store_element(shifted(p.out, offset), own_line, total * p.gain);
}

}  // namespace

Entry<ThinParams> thin_entry(int vectors, bool mxfp4) {
  constexpr int most = ThinParams::most_vectors;
  if (mxfp4) {
    return vectors == 1 ? entry<ThinParams, thin_product<1, true>>()
                        : entry<ThinParams, thin_product<most, true>>();
  }
  return vectors == 1 ? entry<ThinParams, thin_product<1, false>>()
                      : entry<ThinParams, thin_product<most, false>>();
}

}  // namespace kingpost::cuda
