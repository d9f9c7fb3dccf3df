// The host's version of src/backends/cuda/device/intrinsics.cuh, which documents each function,
// and of the CUDA built-ins that the kernels use.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "backends/cuda/device/views.h"
#include "base/dtype.h"
#include "threads.h"

// CUDA's headers define the other annotations away. Forced inlining would only slow the build.
#undef __forceinline__
#define __forceinline__ inline
#ifndef __noinline__
#define __noinline__
#endif
#ifndef __launch_bounds__
#define __launch_bounds__(...)
#endif
#ifndef __grid_constant__
#define __grid_constant__
#endif

namespace kingpost::cuda {

using emulator::blockDim;
using emulator::blockIdx;
using emulator::commit_copies;
using emulator::gridDim;
using emulator::threadIdx;
using std::isnan;
using std::uint32_t;

inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline uint32_t __float_as_uint(float value) { return std::bit_cast<uint32_t>(value); }
inline uint4 __ldcg(const uint4* from) { return *from; }
inline int atomicExch(int* place, int value) { return std::exchange(*place, value); }
inline void __syncthreads() { emulator::meet_block(false); }
inline int __syncthreads_or(int vote) { return emulator::meet_block(vote != 0) ? 1 : 0; }

inline void __syncwarp() {
  emulator::meet_warp([](void* const* /*records*/) {}, nullptr);
}

/// Calls `Action(lane)` once for the warp, where `lane(i)` is the record of lane i.
template <class Record, class Action>
void with_warp(Record& own, Action /*action*/) {
  emulator::meet_warp(
      [](void* const* records) {
        Action{}([=](int lane) -> Record& { return *static_cast<Record*>(records[lane]); });
      },
      &own);
}

inline float shuffle(float value, int source) {
  struct Record {
    float value;
    int source;
    float result;
  } own{value, source, 0};
  with_warp(own, [](auto lane) {
    for (int i = 0; i < warp_size; ++i) lane(i).result = lane(lane(i).source).value;
  });
  return own.result;
}

inline float __shfl_xor_sync(unsigned /*mask*/, float value, int bits) {
  return shuffle(value, static_cast<int>(threadIdx.x % warp_size) ^ bits);
}

inline float __shfl_up_sync(unsigned /*mask*/, float value, int reach) {
  const auto lane = static_cast<int>(threadIdx.x % warp_size);
  return shuffle(value, lane >= reach ? lane - reach : lane);
}

template <class Params, void (*Kernel)(Params)>
Entry<Params> entry() {
  static_assert(sizeof(Params) <= 4096, "a kernel's arguments are limited to 4 KiB");
  static constexpr emulator::KernelFunction function{
      [](const void* params) { Kernel(*static_cast<const Params*>(params)); }, sizeof(Params)};
  return {&function};
}

inline char* shared_memory() { return emulator::block_memory(); }

inline float widen_f16(std::uint16_t bits) { return f16_to_float(bits); }

template <DType Type>
float element_of_pair(uint32_t pair, int index) {
  const auto bits = static_cast<std::uint16_t>(pair >> (16 * index));
  return Type == DType::f16 ? f16_to_float(bits) : __uint_as_float(uint32_t{bits} << 16);
}

template <DType Type>
uint32_t narrow_pair(float low, float high) {
  constexpr auto narrow = Type == DType::f16 ? float_to_f16 : float_to_bf16;
  return narrow(low) | uint32_t{narrow(high)} << 16;
}

inline uint32_t multiply_bf16_pairs(uint32_t a, uint32_t b) {
  const auto product = [&](int i) {
    return element_of_pair<DType::bf16>(a, i) * element_of_pair<DType::bf16>(b, i);
  };
  return narrow_pair<DType::bf16>(product(0), product(1));
}

inline float quick_exp2(float x) { return x < -126 ? 0 : std::exp2(x); }

template <int Bytes>
void start_copy(void* to, const void* from, bool real = true) {
  emulator::start_copy(to, real ? from : nullptr, Bytes);
}

template <int Pending>
void await_copies() {
  emulator::await_copies(Pending);
}

template <bool Transposed = false>
void load_matrices(uint32_t (&to)[4], const void* row) {
  if (reinterpret_cast<std::uintptr_t>(row) % 16 != 0) emulator::misuse("ldmatrix is misaligned");
  struct Record {
    const std::uint16_t* row;
    uint32_t* to;
  } own{static_cast<const std::uint16_t*>(row), to};
  with_warp(own, [](auto lane) {
    for (int i = 0; i < 4 * warp_size; ++i) {
      const int matrix = i / warp_size;
      const int g = i % warp_size / 4;
      const auto element = [&](int j) -> uint32_t {
        return Transposed ? lane(8 * matrix + j).row[g] : lane(8 * matrix + g).row[j];
      };
      lane(i % warp_size).to[matrix] = element(i % 4 * 2) | element(i % 4 * 2 + 1) << 16;
    }
  });
}

/// c + a b, where `b` is given as its transpose. Each sum is exact, then rounded towards zero.
void multiply_on_tensor_core(const float (&a)[16][16], const float (&b)[8][16], float (&c)[16][8]);

template <DType Type>
void multiply_fragments(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  struct Record {
    float* sums;
    const uint32_t* a;
    uint32_t b[2];
  } own{sums, a, {b0, b1}};
  with_warp(own, [](auto lane) {
    float left[16][16];
    float right[8][16];
    float result[16][8];
    for (int i = 0; i < 2 * warp_size; ++i) {
      const Record& record = lane(i / 2);
      const int g = i / 8;
      const int k = i % 8;
      for (int later = 0; later < 2; ++later) {
        left[g][k + 8 * later] = element_of_pair<Type>(record.a[2 * later], k % 2);
        left[g + 8][k + 8 * later] = element_of_pair<Type>(record.a[2 * later + 1], k % 2);
        right[g][k + 8 * later] = element_of_pair<Type>(record.b[later], k % 2);
        result[g + 8 * later][k] = record.sums[2 * later + k % 2];
      }
    }
    multiply_on_tensor_core(left, right, result);
    for (int i = 0; i < 16 * 8; ++i) {
      lane(i % 64 / 2).sums[i / 64 * 2 + i % 2] = result[i / 8][i % 8];
    }
  });
}

}  // namespace kingpost::cuda
