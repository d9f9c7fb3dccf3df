// Vectors of bytes: loading them, looking them up, and their dot products.
#pragma once

#include <type_traits>

#include "backends/cpu/simd/access.h"
#include "backends/cpu/simd/permute.h"

namespace kingpost::cpu::KINGPOST_ISA {

inline constexpr int64_t vector_bytes = lanes * 4;
inline constexpr int64_t block_bytes = Mxfp4Rows::block_bytes;

using Bytes = std::uint8_t __attribute__((vector_size(vector_bytes)));
/// One byte for each lane.
using LaneBytes = std::uint8_t __attribute__((vector_size(lanes)));

/// Reads `count` bytes and nothing beyond them. The other bytes are zero.
KINGPOST_INLINE Bits load_bytes(const std::uint8_t* from, int64_t count) {
  Bits value{};
  if (count >= vector_bytes) {
    std::memcpy(&value, from, sizeof value);
    return value;
  }
#if defined(__AVX512F__)
  return as<Bits>(_mm512_maskz_loadu_epi8((std::uint64_t{1} << count) - 1, from));
#else
  Bits part{};
  copy_few<sizeof part, 1>(&part, from, count);
  return part;
#endif
}

/// Lane r of words[i] is word i of row r. What lies beyond `rows` and `bytes` is zero.
KINGPOST_INLINE void load_turned(const std::uint8_t* from, int64_t pitch, int64_t rows,
                                 int64_t bytes, Vector* words) {
  if (rows >= lanes && (bytes >= vector_bytes || lanes == 16)) {
    unroll<lanes>([&](auto r) KINGPOST_LAMBDA {
      words[r] = as<Vector>(load_bytes(from + r * pitch, bytes));
    });
  } else {
    for (int64_t r = 0; r < lanes; ++r) {
      words[r] = r < rows ? as<Vector>(load_bytes(from + r * pitch, bytes)) : Vector{};
    }
  }
  transpose_square(words);
}

/// One byte in each lane.
KINGPOST_INLINE Bits load_extended(const std::uint8_t* from) {
#if defined(__AVX512F__)
  return as<Bits>(_mm512_maskz_cvtepu8_epi32(0xffff, _mm_loadu_epi8(from)));
#elif defined(__AVX2__)
  return as<Bits>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
#else
  return Bits{from[0], from[1], from[2], from[3]};
#endif
}

/// The table's entry for each byte of `indices`, which are below 16.
KINGPOST_INLINE Bits look_up(const std::uint8_t* table, Bits indices) {
#if defined(__AVX512F__)
  const __m512i tables = _mm512_maskz_broadcast_i32x4(0xffff, _mm_loadu_epi8(table));
  return as<Bits>(_mm512_shuffle_epi8(tables, as<__m512i>(indices)));
#elif defined(__AVX2__)
  const __m128i one = _mm_loadu_si128(reinterpret_cast<const __m128i*>(table));
  return as<Bits>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(one), as<__m256i>(indices)));
#elif defined(__aarch64__)
  return as<Bits>(vqtbl1q_u8(vld1q_u8(table), as<uint8x16_t>(indices)));
#else
  auto bytes = as<Bytes>(indices);
  for (int i = 0; i < vector_bytes; ++i) bytes[i] = table[bytes[i]];
  return as<Bits>(bytes);
#endif
}

/// Whether `add_dots` takes a's bytes as signed too.
#if defined(__aarch64__)
inline constexpr bool has_signed_dots = true;
#else
inline constexpr bool has_signed_dots = false;
#endif

/// Whether it sums in 32 bits. If not, each lane is two sums of 16 bits, one for its low two bytes
/// and one for its high two. Those wrap around, but two neighbouring products must fit.
inline constexpr bool has_wide_dots = lanes == 16 || has_signed_dots;

using Shorts = std::int16_t __attribute__((vector_size(vector_bytes)));
using WrappingShorts = std::uint16_t __attribute__((vector_size(vector_bytes)));
using Dots = std::conditional_t<has_wide_dots, Ints, WrappingShorts>;

/// Adds to each lane the four products of a's bytes and b's signed ones, which are not -128. With
/// AVX-512 it needs VNNI.
KINGPOST_INLINE void add_dots(Dots& sums, Bits a, Bits b) {
#if defined(__AVX512F__)
  // With the intrinsic, g++ 12 copies the sums to another register and back.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif defined(__AVX2__)
  // As assembly, so that the compiler does not reorder the additions and run out of registers.
  asm("vpaddw %1, %0, %0" : "+x"(sums) : "x"(_mm256_maddubs_epi16(as<__m256i>(a), as<__m256i>(b))));
#elif defined(__ARM_FEATURE_DOTPROD)
  sums = vdotq_s32(sums, as<int8x16_t>(a), as<int8x16_t>(b));
#elif defined(__aarch64__)
  const int16x8_t low = vmull_s8(vget_low_s8(as<int8x16_t>(a)), vget_low_s8(as<int8x16_t>(b)));
  sums = vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(as<int8x16_t>(a), as<int8x16_t>(b))));
#else
  const Shorts even = as<Shorts>(a & 0x00ff00ffU) * (as<Shorts>(b << 8) >> 8);
  const Shorts odd = as<Shorts>(a >> 8 & 0x00ff00ffU) * (as<Shorts>(b) >> 8);
  sums += as<Dots>(even + odd);
#endif
}

/// Each lane's whole sum.
KINGPOST_INLINE Ints total_of(Dots sums) {
#if defined(__AVX512F__) || defined(__aarch64__)
  return sums;
#elif defined(__AVX2__)
  return as<Ints>(_mm256_madd_epi16(as<__m256i>(sums), _mm256_set1_epi16(1)));
#else
  return (as<Ints>(as<Bits>(sums) << 16) >> 16) + (as<Ints>(sums) >> 16);
#endif
}

/// One byte in each of `count` lanes, which must be at least one.
KINGPOST_INLINE Ints load_lane_bytes(const void* from, bool is_signed, int64_t count = lanes) {
  LaneBytes bytes{};
#if defined(__AVX512F__)
  bytes = as<LaneBytes>(_mm_maskz_loadu_epi8(static_cast<__mmask16>((1U << count) - 1), from));
#else
  if (count == lanes) std::memcpy(&bytes, from, lanes);
  if (count != lanes) copy_few<lanes, 1>(&bytes, from, count);
#endif
  const auto wide = as<Ints>(load_extended(reinterpret_cast<const std::uint8_t*>(&bytes)));
  return is_signed ? (wide ^ 0x80) - 0x80 : wide;
}

/// The low byte of each of `count` lanes.
KINGPOST_INLINE void store_lane_bytes(Ints values, void* to, int64_t count = lanes) {
#if defined(__AVX512F__)
  const __m128i bytes = _mm512_maskz_cvtepi32_epi8(0xffff, as<__m512i>(values));
  _mm_mask_storeu_epi8(to, static_cast<__mmask16>((1U << count) - 1), bytes);
#else
#if defined(__AVX2__)
  const auto halves = as<__m128i>(truncate(as<Bits>(values) & 0xffU));
  const auto bytes = as<LaneBytes>(_mm_cvtsi128_si64(_mm_packus_epi16(halves, halves)));
#else
  const auto bytes = __builtin_convertvector(values, LaneBytes);
#endif
  if (count == lanes) std::memcpy(to, &bytes, lanes);
  if (count != lanes) copy_few<lanes, 1>(to, &bytes, count);
#endif
}

/// The columns of a panel of bytes, in vectors, and the rows of its tile.
inline constexpr int panel_vectors = lanes == 16 ? 4 : 2;
inline constexpr int64_t byte_columns = panel_vectors * lanes;
inline constexpr int byte_rows = lanes == 16 ? 6 : 4;

}  // namespace kingpost::cpu::KINGPOST_ISA
