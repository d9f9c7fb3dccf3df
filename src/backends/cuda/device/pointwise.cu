// One pass over memory. A thread takes eight neighbouring elements, by 16-byte accesses wherever
// they are aligned, so a warp covers whole cache lines.
#include "backends/cuda/device/pointwise.h"

#include "backends/cuda/device/access.cuh"
#include "backends/cuda/device/mxfp4.cuh"

namespace kingpost::cuda {
namespace {

/// Interleaved pairs are moved as two dense chunks. This is one of the two, either way.
struct HalfOfPairs {
  Line line;
  int64_t first;
  int count;
};

__device__ __forceinline__ HalfOfPairs half_of(const RopeParams::Pairs& pairs,
                                               const ChunkSite& site, int half) {
  const Line line = row_of(half == 0 || pairs.interleaved ? pairs.first : pairs.second, site.row);
  if (!pairs.interleaved) return {line, site.first, site.count};
  return {{line.data, line.dtype, 1},
          2 * site.first + half * chunk_size,
          present(half * chunk_size, 2 * site.count)};
}

__device__ __forceinline__ void load_pairs(const RopeParams::Pairs& pairs, const ChunkSite& site,
                                           Chunk (&to)[2]) {
  Chunk halves[2];
  for_each<2>([&](int index) {
    const HalfOfPairs half = half_of(pairs, site, index);
    halves[index] = load_chunk(half.line, half.first, half.count);
  });
  for_each<2 * chunk_size>([&](int i) {
    to[i % 2][i / 2] =
        pairs.interleaved ? halves[i / chunk_size][i % chunk_size] : halves[i % 2][i / 2];
  });
}

__global__ void __launch_bounds__(stream_threads) rotate(const __grid_constant__ RopeParams p) {
  const ChunkSite site = chunk_site(p.rows, p.length);
  if (site.count == 0) return;
  Chunk x[2];
  Chunk table[2];
  load_pairs(p.x, site, x);
  load_pairs(p.table, site, table);
  Chunk y[2];
  for_each([&](int i) {
    y[0][i] = x[0][i] * table[0][i] - x[1][i] * table[1][i];
    y[1][i] = x[0][i] * table[1][i] + x[1][i] * table[0][i];
  });
  for_each<2>([&](int index) {
    Chunk out;
    for_each([&](int i) {
      out[i] = p.out.interleaved ? y[i % 2][(index * chunk_size + i) / 2] : y[index][i];
    });
    const HalfOfPairs half = half_of(p.out, site, index);
    store_chunk(half.line, half.first, half.count, out);
  });
}

__global__ void __launch_bounds__(stream_threads)
    adamw_step(const __grid_constant__ AdamwParams p) {
  const int64_t first = thread_in_grid() * chunk_size;
  const int count = present(first, p.count);
  if (count == 0) return;
  const RawChunk raw[4] = {fetch_chunk(p.theta, first, count),
                           fetch_chunk(p.gradient, first, count), fetch_chunk(p.m, first, count),
                           fetch_chunk(p.v, first, count)};
  Chunk theta = widen(raw[0], p.theta.dtype);
  const Chunk gradient = widen(raw[1], p.gradient.dtype);
  Chunk m = widen(raw[2], p.m.dtype);
  Chunk v = widen(raw[3], p.v.dtype);
  for_each([&](int i) {
    m[i] = p.beta1 * m[i] + p.rest1 * gradient[i];
    v[i] = p.beta2 * v[i] + p.rest2 * gradient[i] * gradient[i];
    theta[i] = p.decay * theta[i] - p.rate * m[i] / (sqrtf(v[i]) * p.root_scale + p.eps);
  });
  if (p.new_theta.data != nullptr) store_chunk(p.new_theta, first, count, theta);
  if (p.new_m.data != nullptr) store_chunk(p.new_m, first, count, m);
  if (p.new_v.data != nullptr) store_chunk(p.new_v, first, count, v);
}

__global__ void __launch_bounds__(stream_threads)
    expand_u4(const __grid_constant__ CodingParams p) {
  const int64_t first = thread_in_grid() * chunk_size;
  const int count = present(first, p.count);
  if (count == 0) return;
  const auto* bytes = static_cast<const std::uint8_t*>(p.codes) + first / 2;
  Chunk x{};
  if (p.group % chunk_size == 0) {
    const uint32_t codes = as<uint32_t>(bytes);
    const float scale = load_element(p.scales, first / p.group);
    for_each([&](int i) { x[i] = static_cast<float>(codes >> (4 * i) & 15) * scale; });
  } else {
    for_each<chunk_size / 2>([&](int pair) {
      if (2 * pair >= count) return;
      const float scale = load_element(p.scales, (first + 2 * pair) / p.group);
      x[2 * pair] = static_cast<float>(bytes[pair] & 15) * scale;
      x[2 * pair + 1] = static_cast<float>(bytes[pair] >> 4) * scale;
    });
  }
  store_chunk(p.values, first, count, x);
}

__global__ void __launch_bounds__(stream_threads)
    expand_mxfp4(const __grid_constant__ CodingParams p) {
  const int64_t chunk = thread_in_grid();
  const int64_t first = chunk * chunk_size;
  if (first >= p.count) return;
  const uint32_t scale = static_cast<const std::uint8_t*>(p.scales.data)[first / block_elements];
  store_chunk(p.values, first, chunk_size,
              decode_chunk(static_cast<const uint32_t*>(p.codes)[chunk], scale, p.unit));
}

/// Ties go to the even code.
__device__ __forceinline__ uint32_t nearest_code(float x) {
  const float size = fabsf(x);
  const int code = int{size > 0.25F} + int{size >= 0.75F} + int{size > 1.25F} + int{size >= 1.75F} +
                   int{size > 2.5F} + int{size >= 3.5F} + int{size > 5};
  return code | __float_as_uint(x) >> 31 << 3;
}

/// Four neighbouring lanes share a block.
__global__ void __launch_bounds__(stream_threads)
    encode_mxfp4(const __grid_constant__ CodingParams p) {
  const int64_t chunk = thread_in_grid();
  const int64_t first = chunk * chunk_size;
  const int count = present(first, p.count);
  const Chunk x = load_chunk(p.values, count == 0 ? 0 : first, count);
  float top = 0;
  for_each([&](int i) { top = fmaxf(top, isnan(x[i]) ? infinity : fabsf(x[i])); });
  const uint32_t exponent =
      __float_as_uint(across_lanes(top, block_elements / chunk_size, Largest{})) >> 23;
  if (count == 0) return;

  uint32_t scale = nan_scale;
  uint32_t codes = 0;
  if (exponent != nan_scale) {
    scale = exponent < 2 ? 0 : exponent - 2;
    const float inverse = __uint_as_float((254 - scale) << 23);
    for_each([&](int i) { codes |= nearest_code(x[i] * inverse) << (4 * i); });
  }
  if (p.codes != nullptr) static_cast<uint32_t*>(p.codes)[chunk] = codes;
  if (p.scales.data != nullptr && first % block_elements == 0) {
    static_cast<std::uint8_t*>(p.scales.data)[first / block_elements] = scale;
  }
}

/// Takes from x the last bf16 that is strictly nearer to zero. So every part has the sign of x, and
/// none is zero, which an infinite weight would turn into NaN. What is not finite is in every part.
__device__ __forceinline__ float take_part(float& x) {
  if (x == 0 || !(fabsf(x) < infinity)) return x;
  const float part = __uint_as_float((__float_as_uint(x) - 1) & 0xffff0000U);
  x -= part;
  return part;
}

__global__ void __launch_bounds__(stream_threads)
    cut_into_parts(const __grid_constant__ PartingParams p) {
  const ChunkSite site = chunk_site(1, p.count);
  if (site.count == 0) return;
  Chunk rest = load_chunk(p.x, site.first, site.count);
  const auto store_part = [&](const Line& to, float enlargement) {
    Chunk part;
    for_each([&](int i) {
      part[i] = take_part(rest[i]);
      rest[i] *= enlargement;
    });
    store_chunk(to, site.first, site.count, part);
  };
  store_part(p.high, 1 / PartingParams::middle_share);
  store_part(p.middle, PartingParams::middle_share / PartingParams::low_share);
  store_chunk(p.low, site.first, site.count, rest);
}

}  // namespace

Entry<RopeParams> rope_entry() { return entry<RopeParams, rotate>(); }
Entry<PartingParams> parting_entry() { return entry<PartingParams, cut_into_parts>(); }
Entry<AdamwParams> adamw_entry() { return entry<AdamwParams, adamw_step>(); }
Entry<CodingParams> dequantize_u4_entry() { return entry<CodingParams, expand_u4>(); }
Entry<CodingParams> dequantize_mxfp4_entry() { return entry<CodingParams, expand_mxfp4>(); }
Entry<CodingParams> quantize_mxfp4_entry() { return entry<CodingParams, encode_mxfp4>(); }

}  // namespace kingpost::cuda
