// A vector of floats as wide as the instruction set that this file is being compiled for.
//
// It is built on the compiler's vector extensions, with intrinsics only for what they cannot say,
// such as masked, streaming and 16-bit memory access.
//
// All that is defined in this folder lives in the namespace KINGPOST_ISA. An inline function from
// outside it must be small enough to be inlined, or the linker might give every caller the copy
// with the widest instructions; a test of the object files' symbols enforces that.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define KINGPOST_INLINE inline __attribute__((always_inline))
#define KINGPOST_LAMBDA __attribute__((always_inline))

namespace kingpost::cpu::KINGPOST_ISA {

using std::int64_t;

inline constexpr int64_t lanes = KINGPOST_LANES;
inline constexpr int registers = KINGPOST_REGISTERS;

// Three quarters of the registers hold a tile's sums; the rest hold a row of b and a value of a.
inline constexpr int tile_rows = registers / 4;
inline constexpr int tile_vectors = 3;
inline constexpr int64_t tile_columns = tile_vectors * lanes;

using Vector = float __attribute__((vector_size(lanes * 4)));
using Bits = std::uint32_t __attribute__((vector_size(lanes * 4)));
using Ints = std::int32_t __attribute__((vector_size(lanes * 4)));
using WideVector = double __attribute__((vector_size(lanes * 8)));

KINGPOST_INLINE WideVector widen(Vector x) { return __builtin_convertvector(x, WideVector); }
KINGPOST_INLINE Vector narrow(WideVector x) { return __builtin_convertvector(x, Vector); }

template <class To, class From>
KINGPOST_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

/// Calls body(integral_constant<int, i>) for each i below Count. Arrays indexed so stay in
/// registers.
template <int Count, class Body>
KINGPOST_INLINE void unroll(Body body) {
  [&]<int... Index>(std::integer_sequence<int, Index...>) KINGPOST_LAMBDA {
    (body(std::integral_constant<int, Index>()), ...);
  }
  (std::make_integer_sequence<int, Count>());
}

/// Calls body(integral_constant<int, value>), for a value from 1 to Most.
template <int Most, class Body>
KINGPOST_INLINE void with_constant(int64_t value, Body body) {
  unroll<Most>([&](auto index) KINGPOST_LAMBDA {
    if (value == index + 1) body(std::integral_constant<int, index + 1>());
  });
}

/// Lane i of the result is lane pick(i) of a and b laid end to end.
template <class Pick>
KINGPOST_INLINE Vector shuffle(Vector a, Vector b, Pick /*pick*/) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) KINGPOST_LAMBDA {
    return __builtin_shufflevector(a, b, Pick()(Lane)...);
  }
  (std::make_integer_sequence<int, lanes>());
}

KINGPOST_INLINE Vector splat(float value) { return value - Vector{}; }

/// 0, 1, 2, ...
KINGPOST_INLINE Ints lane_numbers() {
  return []<int... Lane>(std::integer_sequence<int, Lane...>) KINGPOST_LAMBDA {
    return Ints{Lane...};
  }
  (std::make_integer_sequence<int, lanes>());
}

/// The first `count` lanes of `value`, and `rest` in the others.
KINGPOST_INLINE Vector first_lanes(Vector value, int64_t count, float rest = 0) {
  if (count == lanes) return value;
  return lane_numbers() < static_cast<std::int32_t>(count) ? value : splat(rest);
}

// If either is NaN, these give b, as the x86 instructions do.
#if defined(__AVX512F__)
KINGPOST_INLINE Vector max(Vector a, Vector b) { return _mm512_maskz_max_ps(0xffff, a, b); }
KINGPOST_INLINE Vector min(Vector a, Vector b) { return _mm512_maskz_min_ps(0xffff, a, b); }
#elif defined(__AVX2__)
KINGPOST_INLINE Vector max(Vector a, Vector b) { return _mm256_max_ps(a, b); }
KINGPOST_INLINE Vector min(Vector a, Vector b) { return _mm256_min_ps(a, b); }
#else
KINGPOST_INLINE Vector max(Vector a, Vector b) { return a > b ? a : b; }
KINGPOST_INLINE Vector min(Vector a, Vector b) { return a < b ? a : b; }
#endif

/// sums += a * b, in place. Left to itself, g++ 12 moves a tile's sums from register to register.
KINGPOST_INLINE void add_product(Vector& sums, Vector a, Vector b) {
#if defined(__AVX2__)
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
  sums += a * b;
#endif
}

/// Adds to each lane the two products of the bf16 pairs in a and b. It needs AVX-512 BF16, which
/// takes subnormal numbers for zero.
KINGPOST_INLINE void add_pair_products([[maybe_unused]] Vector& sums, [[maybe_unused]] Vector a,
                                       [[maybe_unused]] Vector b) {
#if defined(__AVX512F__)
  asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
  __builtin_trap();
#endif
}

KINGPOST_INLINE Vector abs(Vector x) { return as<Vector>(as<Bits>(x) & 0x7fffffffU); }

KINGPOST_INLINE Vector sqrt(Vector x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#elif defined(__aarch64__)
  return vsqrtq_f32(x);
#else
  for (int lane = 0; lane < lanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
#endif
}

template <int Distance = lanes / 2, class Combine>
KINGPOST_INLINE float reduce(Vector x, Combine combine) {
  if constexpr (Distance == 0) {
    return x[0];
  } else {
    const Vector partner = shuffle(x, x, [](int lane) { return lane ^ Distance; });
    return reduce<Distance / 2>(combine(x, partner), combine);
  }
}

KINGPOST_INLINE float sum_of_lanes(Vector x) {
  return reduce(x, [](Vector a, Vector b) KINGPOST_LAMBDA { return a + b; });
}

KINGPOST_INLINE float max_of_lanes(Vector x) {
  return reduce(x, [](Vector a, Vector b) KINGPOST_LAMBDA { return max(a, b); });
}

KINGPOST_INLINE bool any_negative(Ints values) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask(as<__m512i>(values)) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_ps(as<__m256>(values)) != 0;
#else
  return (values[0] | values[1] | values[2] | values[3]) < 0;
#endif
}

// These make the compiler forget what it knows of a value.
KINGPOST_INLINE void disguise(int64_t& value) { asm volatile("" : "+r"(value)); }
template <class T>
KINGPOST_INLINE void disguise(const T*& value) {
  asm volatile("" : "+r"(value));
}
KINGPOST_INLINE void disguise(Bits& value) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(value));
#else
  asm volatile("" : "+w"(value));
#endif
}

/// The address need not be valid.
KINGPOST_INLINE void prefetch(const void* base, int64_t bytes) {
  __builtin_prefetch(static_cast<const char*>(base) + bytes);
}

}  // namespace kingpost::cpu::KINGPOST_ISA
