// Reading and writing elements of any floating type, and sums across threads. A type is a run-time
// value here: its branches are the same for a whole grid, and cost nothing beside the memory.
#pragma once

#include "backends/cuda/device/intrinsics.cuh"

namespace kingpost::cuda {

inline constexpr unsigned whole_warp = 0xffffffffU;
inline constexpr float infinity = __builtin_huge_valf();

template <class T>
__device__ __forceinline__ T smaller(T a, T b) {
  return a < b ? a : b;
}

/// How many of the `most` items from `first` on lie before `end`.
__device__ __forceinline__ int present(int64_t first, int64_t end, int most = chunk_size) {
  return first >= end ? 0 : static_cast<int>(smaller<int64_t>(end - first, most));
}

/// Divides `index` by `size`, and gives the remainder.
__device__ __forceinline__ int64_t peel(int64_t& index, int64_t size) {
  const int64_t whole = index;
  index /= size;
  return whole - index * size;
}

__device__ __forceinline__ int thread_in_block() { return static_cast<int>(threadIdx.x); }

__device__ __forceinline__ int64_t thread_in_grid() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

/// The elements that fall to this thread when a grid covers rows of `length`, `width` at a time.
struct ChunkSite {
  int64_t row;
  int64_t first;
  int count;  ///< 0 beyond the last row.
};

__device__ __forceinline__ ChunkSite chunk_site(int64_t rows, int64_t length,
                                                int width = chunk_size) {
  int64_t row = thread_in_grid();
  const int64_t first = peel(row, (length + width - 1) / width) * width;
  return {row, first, row < rows ? present(first, length, width) : 0};
}

template <class T>
__device__ __forceinline__ T& as(void* data) {
  return *static_cast<T*>(data);
}

template <class T>
__device__ __forceinline__ const T& as(const void* data) {
  return *static_cast<const T*>(data);
}

__device__ __forceinline__ bool is_aligned(const void* data) {
  return reinterpret_cast<std::uintptr_t>(data) % 16 == 0;
}

__device__ __forceinline__ int64_t offset_at(const Walk& walk, int64_t index) {
  int64_t offset = 0;
#pragma unroll 1
  for (int axis = 0; axis + 1 < walk.rank; ++axis) {
    offset += peel(index, walk.sizes[axis]) * walk.strides[axis];
  }
  return walk.rank == 0 ? 0 : offset + index * walk.strides[walk.rank - 1];
}

/// The parallel line that starts `offset` elements further on in memory.
__device__ __forceinline__ Line shifted(const Line& line, int64_t offset) {
  const int size = line.dtype == DType::f32 ? 4 : 2;
  return {static_cast<char*>(line.data) + offset * size, line.dtype, line.step};
}

__device__ __forceinline__ Line row_of(const Strided& tensor, int64_t row) {
  return shifted(tensor, offset_at(tensor.rows, row));
}

__device__ __forceinline__ float widen(std::uint16_t bits, DType dtype) {
  return dtype == DType::f16 ? widen_f16(bits) : __uint_as_float(uint32_t{bits} << 16);
}

__device__ __forceinline__ uint32_t narrow(float low, float high, DType dtype) {
  return dtype == DType::f16 ? narrow_pair<DType::f16>(low, high)
                             : narrow_pair<DType::bf16>(low, high);
}

__device__ __forceinline__ float load_element(const Line& line, int64_t index) {
  if (line.dtype == DType::f32) return static_cast<const float*>(line.data)[index * line.step];
  return widen(static_cast<const std::uint16_t*>(line.data)[index * line.step], line.dtype);
}

__device__ __forceinline__ void store_element(const Line& line, int64_t index, float value) {
  if (line.dtype == DType::f32) {
    static_cast<float*>(line.data)[index * line.step] = value;
  } else {
    static_cast<std::uint16_t*>(line.data)[index * line.step] = narrow(value, 0, line.dtype);
  }
}

struct Chunk {
  float values[chunk_size];

  __device__ __forceinline__ float& operator[](int i) { return values[i]; }
  __device__ __forceinline__ float operator[](int i) const { return values[i]; }
};

/// Calls `body` for each of `Count` indices, unrolled so that arrays stay in registers.
template <int Count = chunk_size, class Body>
__device__ __forceinline__ void for_each(Body body) {
#pragma unroll
  for (int i = 0; i < Count; ++i) body(i);
}

__device__ __forceinline__ void unpack(const float4& quad, float* to) {
  to[0] = quad.x;
  to[1] = quad.y;
  to[2] = quad.z;
  to[3] = quad.w;
}

__device__ __forceinline__ void unpack(const uint4& quad, uint32_t* to) {
  to[0] = quad.x;
  to[1] = quad.y;
  to[2] = quad.z;
  to[3] = quad.w;
}

/// One 16-byte access, which must be aligned.
__device__ __forceinline__ void load_quad(const void* from, float* to) {
  const float4 quad = as<float4>(from);
  unpack(quad, to);
}

__device__ __forceinline__ void load_quad(const void* from, uint32_t* to) {
  const uint4 quad = as<uint4>(from);
  unpack(quad, to);
}

__device__ __forceinline__ void store_quad(void* to, const float* from) {
  as<float4>(to) = {from[0], from[1], from[2], from[3]};
}

__device__ __forceinline__ void store_quad(void* to, const uint32_t* from) {
  as<uint4>(to) = {from[0], from[1], from[2], from[3]};
}

/// A chunk as it lies in memory. Fetching several before widening any keeps their loads in flight
/// together.
struct RawChunk {
  uint32_t words[chunk_size];
};

/// Reads `count` elements from `first` on, and pads them with zeros.
__device__ __forceinline__ RawChunk fetch_chunk(const Line& line, int64_t first, int count) {
  RawChunk raw{};
  const void* start = shifted(line, first * line.step).data;
  if (count == chunk_size && line.step == 1 && is_aligned(start)) {
    load_quad(start, raw.words);
    if (line.dtype == DType::f32) load_quad(static_cast<const uint4*>(start) + 1, raw.words + 4);
  } else if (line.dtype == DType::f32) {
    for_each([&](int i) {
      if (i < count) raw.words[i] = static_cast<const uint32_t*>(start)[i * line.step];
    });
  } else {
    const auto* halves = static_cast<const std::uint16_t*>(start);
    for_each([&](int i) {
      if (i < count) raw.words[i / 2] |= uint32_t{halves[i * line.step]} << (i % 2 * 16);
    });
  }
  return raw;
}

__device__ __forceinline__ Chunk widen(const RawChunk& raw, DType dtype) {
  Chunk x;
  if (dtype == DType::f32) {
    for_each([&](int i) { x[i] = __uint_as_float(raw.words[i]); });
  } else if (dtype == DType::f16) {
    for_each([&](int i) { x[i] = widen(raw.words[i / 2] >> (i % 2 * 16), DType::f16); });
  } else {
    for_each([&](int i) { x[i] = widen(raw.words[i / 2] >> (i % 2 * 16), DType::bf16); });
  }
  return x;
}

__device__ __forceinline__ Chunk load_chunk(const Line& line, int64_t first, int count) {
  return widen(fetch_chunk(line, first, count), line.dtype);
}

__device__ __forceinline__ void store_chunk(const Line& line, int64_t first, int count,
                                            const Chunk& x) {
  void* start = shifted(line, first * line.step).data;
  const bool whole = count == chunk_size && line.step == 1 && is_aligned(start);
  if (line.dtype == DType::f32) {
    auto* to = static_cast<float*>(start);
    if (whole) return for_each<2>([&](int i) { store_quad(to + 4 * i, x.values + 4 * i); });
    return for_each([&](int i) {
      if (i < count) to[i * line.step] = x[i];
    });
  }
  uint32_t pairs[chunk_size / 2];
  for_each<chunk_size / 2>([&](int i) { pairs[i] = narrow(x[2 * i], x[2 * i + 1], line.dtype); });
  if (whole) return store_quad(start, pairs);
  for_each([&](int i) {
    if (i < count) static_cast<std::uint16_t*>(start)[i * line.step] = pairs[i / 2] >> (i % 2 * 16);
  });
}

__device__ __forceinline__ void report(const FaultReporter& faults, int64_t index) {
  if (atomicExch(faults.is_spoilt, 1) == 0) *faults.first = {faults.op, index};
}

struct Sum {
  __device__ __forceinline__ float operator()(float a, float b) const { return a + b; }
};

/// It passes over NaN, which the exponentials that follow bring back.
struct Largest {
  __device__ __forceinline__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Combines the values of each aligned group of `lanes`, a power of two. The whole warp takes part.
template <class Combine>
__device__ __forceinline__ float across_lanes(float x, int lanes, Combine combine) {
#pragma unroll
  for (int reach = warp_size / 2; reach > 0; reach /= 2) {
    if (reach < lanes) x = combine(x, __shfl_xor_sync(whole_warp, x, reach));
  }
  return x;
}

/// What to subtract before exp. Where everything so far is -infinity, the weights come out as 0.
__device__ __forceinline__ float exp_origin(float top) { return top == -infinity ? 0 : top; }

}  // namespace kingpost::cuda
