// Decoding MXFP4.
#pragma once

#include "backends/cuda/device/access.cuh"

namespace kingpost::cuda {

inline constexpr int block_elements = 32;
inline constexpr uint32_t nan_scale = 255;

/// The code in the low four bits. Its fields, laid over a float's, give its value over 2^126.
__device__ __forceinline__ float code_value(uint32_t code) {
  return __uint_as_float((code & 7) << 22 | (code & 8) << 28) * 0x1p126F;
}

/// The low half of its bits is zero, so it is also a bf16.
__device__ __forceinline__ float scale_value(uint32_t scale) {
  // The one bit makes 0 into 2^-127, and 255 into NaN.
  return __uint_as_float(scale << 23 | (scale == 0 || scale == nan_scale ? 1U << 22 : 0));
}

__device__ __forceinline__ Chunk decode_chunk(uint32_t codes, uint32_t scale, float unit) {
  Chunk x;
  const float factor = scale_value(scale) * unit;
  for_each([&](int i) { x[i] = code_value(codes >> (4 * i)) * factor; });
  return x;
}

}  // namespace kingpost::cuda
