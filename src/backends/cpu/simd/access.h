// Loading and storing vectors, whole or in part, in each floating type.
#pragma once

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/vector.h"

namespace kingpost::cpu::KINGPOST_ISA {

/// Far enough to cover the latency of memory, and to cross the page boundaries at which the
/// hardware's prefetcher stops.
inline constexpr int64_t prefetch_bytes = 4096;

using Halves = std::uint16_t __attribute__((vector_size(lanes * 2)));

/// Reads `count` lanes and nothing beyond them. The other lanes are zero.
KINGPOST_INLINE Vector load(const float* from, int64_t count = lanes) {
  Vector value{};
  if (count == lanes) {
    std::memcpy(&value, from, sizeof value);
    return value;
  }
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << count) - 1), from);
#elif defined(__AVX2__)
  return _mm256_maskload_ps(from, as<__m256i>(lane_numbers() < static_cast<std::int32_t>(count)));
#else
  std::memcpy(&value, from, count * sizeof(float));
  return value;
#endif
}

/// Copies fewer than `Limit` bytes, a multiple of `Unit`, in pieces of fixed size, which need no
/// call of memcpy.
template <int Limit, int Unit = 2>
KINGPOST_INLINE void copy_few(void* to, const void* from, std::size_t bytes) {
  if constexpr (Limit > Unit) {
    constexpr std::size_t piece = Limit / 2;
    if (bytes < piece) return copy_few<piece, Unit>(to, from, bytes);
    std::memcpy(to, from, piece);
    const std::size_t rest = bytes % piece;
    std::memcpy(static_cast<char*>(to) + rest, static_cast<const char*>(from) + rest, piece);
  }
}

KINGPOST_INLINE void store(Vector value, float* to, int64_t count = lanes) {
  if (count == lanes) {
    std::memcpy(to, &value, sizeof value);
    return;
  }
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1U << count) - 1), value);
#else
  const Vector copy = value;  // AVX2's masked store is microcoded on AMD.
  copy_few<sizeof copy>(to, &copy, count * 4);
#endif
}

KINGPOST_INLINE Halves load_halves(const void* from, int64_t count) {
  Halves value{};
  if (count == lanes) {
    std::memcpy(&value, from, sizeof value);
    return value;
  }
#if defined(__AVX512F__)
  return as<Halves>(_mm256_maskz_loadu_epi16(static_cast<__mmask16>((1U << count) - 1), from));
#elif defined(__AVX2__)
  // Whole words under a mask, and then the last half, which may have no partner.
  const auto last = static_cast<std::int16_t>(count - 1);
  const __m128i words =
      _mm_cmpgt_epi32(_mm_set1_epi32(static_cast<int>(count)), _mm_setr_epi32(1, 3, 5, 7));
  const auto pairs = as<Halves>(_mm_maskload_epi32(static_cast<const int*>(from), words));
  if (count % 2 == 0) return pairs;
  std::uint16_t half = 0;
  std::memcpy(&half, static_cast<const char*>(from) + 2 * (count - 1), sizeof half);
  const Halves lone = Halves{} + half;
  return Halves{0, 1, 2, 3, 4, 5, 6, 7} == static_cast<std::uint16_t>(last) ? lone : pairs;
#else
  Halves part{};
  copy_few<sizeof part>(&part, from, count * 2);
  return part;
#endif
}

KINGPOST_INLINE void store_halves(Halves value, void* to, int64_t count) {
  if (count == lanes) {
    std::memcpy(to, &value, sizeof value);
    return;
  }
#if defined(__AVX512F__)
  _mm256_mask_storeu_epi16(to, static_cast<__mmask16>((1U << count) - 1), as<__m256i>(value));
#else
  const Halves copy = value;
  copy_few<sizeof copy>(to, &copy, count * 2);
#endif
}

KINGPOST_INLINE Bits extend(Halves halves) {
#if defined(__AVX512F__)
  return as<Bits>(_mm512_maskz_cvtepu16_epi32(0xffff, as<__m256i>(halves)));
#elif defined(__AVX2__)
  return as<Bits>(_mm256_cvtepu16_epi32(as<__m128i>(halves)));
#else
  return __builtin_convertvector(halves, Bits);
#endif
}

/// Each lane must fit in 16 bits.
KINGPOST_INLINE Halves truncate(Bits bits) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  const auto wide = as<__m256i>(bits);
  return as<Halves>(
      _mm_packus_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1)));
#else
  return __builtin_convertvector(bits, Halves);
#endif
}

KINGPOST_INLINE Vector from_bf16(Halves halves) { return as<Vector>(extend(halves) << 16); }

/// The result is in the high half of each lane.
KINGPOST_INLINE Bits round_to_bf16(Vector value) {
  const Bits bits = as<Bits>(value);
  const Bits rounded = bits + 0x7fffU + ((bits >> 16) & 1U);
  // Rounding a NaN could carry it into infinity or zero.
  const auto is_number = value == value;  // NOLINT(misc-redundant-expression)
  return is_number ? rounded : Bits{} + 0x7fc00000U;
}

KINGPOST_INLINE Halves to_bf16(Vector value) { return truncate(round_to_bf16(value) >> 16); }

KINGPOST_INLINE Vector from_f16(Halves halves) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xffff, as<__m256i>(halves));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(as<__m128i>(halves));
#elif defined(__aarch64__)
  return vcvt_f32_f16(as<float16x4_t>(halves));
#else
  const Bits bits = extend(halves);
  const Bits magnitude = bits & 0x7fffU;
  const Bits normal = (magnitude << 13) + (112U << 23);
  const Vector subnormal = as<Vector>(magnitude | as<std::uint32_t>(0.5F)) - 0.5F;
  Bits wide = as<Ints>(magnitude) < 0x0400 ? as<Bits>(subnormal) : normal;
  wide = as<Ints>(magnitude) >= 0x7c00 ? wide | 0x7f800000U : wide;
  return as<Vector>(wide | (bits & 0x8000U) << 16);
#endif
}

KINGPOST_INLINE Halves to_f16(Vector value) {
#if defined(__AVX512F__)
  return as<Halves>(_mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
  return as<Halves>(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
  return as<Halves>(vcvt_f16_f32(value));
#else
  const Vector size = min(splat(65536), abs(value));
  const Bits bits = as<Bits>(size);
  const Bits normal = (bits - (112U << 23) + 0xfffU + ((bits >> 13) & 1U)) >> 13;
  // Next to 0.5, floats are as far apart as the subnormals of f16, so the addition rounds.
  const Bits subnormal = as<Bits>(size + 0.5F) - as<std::uint32_t>(0.5F);
  Bits narrow = size < 0x1p-14F ? subnormal : normal;
  narrow = size <= 65536 ? narrow : Bits{} + 0x7e00U;
  return truncate(narrow | (as<Bits>(value) >> 16 & 0x8000U));
#endif
}

/// Writes past the caches. `to` is aligned to the value's size.
template <class Value>
KINGPOST_INLINE void stream(Value value, void* to) {
#if defined(__AVX512F__)
  if constexpr (sizeof value == 64) {
    _mm512_stream_si512(static_cast<__m512i*>(to), as<__m512i>(value));
  } else {
    _mm256_stream_si256(static_cast<__m256i*>(to), as<__m256i>(value));
  }
#elif defined(__AVX2__)
  if constexpr (sizeof value == 32) {
    _mm256_stream_si256(static_cast<__m256i*>(to), as<__m256i>(value));
  } else {
    _mm_stream_si128(static_cast<__m128i*>(to), as<__m128i>(value));
  }
#else
  std::memcpy(to, &value, sizeof value);
#endif
}

KINGPOST_INLINE Vector load(In from, int64_t index, int64_t count = lanes) {
  if (from.dtype == DType::f32) return load(static_cast<const float*>(from.data) + index, count);
  const Halves halves = load_halves(static_cast<const std::uint16_t*>(from.data) + index, count);
  return from.dtype == DType::bf16 ? from_bf16(halves) : from_f16(halves);
}

KINGPOST_INLINE bool is_aligned(const void* pointer, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

KINGPOST_INLINE void store(Vector value, Out to, int64_t index, int64_t count = lanes) {
  const bool streams = to.stream && count == lanes;
  if (to.dtype == DType::f32) {
    float* place = static_cast<float*>(to.data) + index;
    if (streams && is_aligned(place, sizeof value)) return stream(value, place);
    return store(value, place, count);
  }
  std::uint16_t* place = static_cast<std::uint16_t*>(to.data) + index;
  const Halves halves = to.dtype == DType::bf16 ? to_bf16(value) : to_f16(value);
  if (streams && is_aligned(place, sizeof halves)) return stream(halves, place);
  store_halves(halves, place, count);
}

/// Calls body(index, count) over [0, total): on whole vectors, and then on what is left.
template <class Body>
KINGPOST_INLINE void for_vectors(int64_t total, Body body) {
  int64_t index = 0;
  for (; index + lanes <= total; index += lanes) body(index, lanes);
  if (index < total) body(index, (total - index) & (lanes - 1));
}

/// The same, but if `out` streams, a short first call brings it to a vector's boundary.
template <class Body>
KINGPOST_INLINE void for_vectors(int64_t total, Out out, Body body) {
  const int64_t address = reinterpret_cast<std::intptr_t>(out.data);
  int64_t part = out.stream ? -(address / element_size(out.dtype)) & (lanes - 1) : 0;
  if (part > total) part = total;
  for (int64_t index = 0; index < total; part = total - index) {
    if (part != 0) body(index, part & (lanes - 1));
    for (index += part; index + lanes <= total; index += lanes) body(index, lanes);
  }
}

/// Calls body(as) once, where as(tensor) gives a tensor back. If all of `tensors` have one type,
/// that type is then known to the compiler, which drops the tests of it from the body's loops.
template <class Body, class First, class... Rest>
KINGPOST_INLINE void with_known_type(Body body, First first, Rest... rest) {
  const auto all_are = [&](DType dtype) KINGPOST_LAMBDA {
    return first.dtype == dtype && ((!rest || rest.dtype == dtype) && ...);
  };
  const auto as_type = [](auto known) KINGPOST_LAMBDA {
    return [](auto tensor) KINGPOST_LAMBDA {
      tensor.dtype = decltype(known)::value;
      return tensor;
    };
  };
  if (all_are(DType::f32)) return body(as_type(std::integral_constant<DType, DType::f32>()));
  if (all_are(DType::bf16)) return body(as_type(std::integral_constant<DType, DType::bf16>()));
  body([](auto tensor) KINGPOST_LAMBDA { return tensor; });
}

/// Calls body(tensor) with the tensor's type known to the compiler, if it is f32 or bf16.
template <class Tensor, class Body>
KINGPOST_INLINE void with_type_of(Tensor tensor, Body body) {
  with_known_type([&](auto known) KINGPOST_LAMBDA { body(known(tensor)); }, tensor);
}

}  // namespace kingpost::cpu::KINGPOST_ISA
