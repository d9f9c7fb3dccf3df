#include "base/dtype.h"

#include <array>
#include <bit>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace kingpost {
namespace {

struct DTypeNames {
  DType dtype;
  std::string_view brief, full;
};

constexpr std::array<DTypeNames, 8> dtype_names{{{DType::f32, "f32", "float32"},
                                                 {DType::f16, "f16", "float16"},
                                                 {DType::bf16, "bf16", "bfloat16"},
                                                 {DType::u8, "u8", "uint8"},
                                                 {DType::boolean, "bool", "boolean"},
                                                 {DType::i32, "i32", "int32"},
                                                 {DType::i64, "i64", "int64"},
                                                 {DType::i8, "i8", "int8"}}};

/// bits / 2^shift, rounded to nearest even.
std::uint32_t shift_to_nearest(std::uint32_t bits, std::uint32_t shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1U)) >> shift;
}

template <class Stored, class Convert>
void read_each(const void* elements, int64_t count, double* out, Convert convert) {
  for (int64_t i = 0; i < count; ++i) {
    Stored element;
    std::memcpy(&element, static_cast<const char*>(elements) + i * sizeof element, sizeof element);
    out[i] = static_cast<double>(convert(element));
  }
}

template <class Stored, class Convert>
void write_each(const float* values, int64_t count, void* out, Convert convert) {
  for (int64_t i = 0; i < count; ++i) {
    const auto element = static_cast<Stored>(convert(values[i]));
    std::memcpy(static_cast<char*>(out) + i * sizeof element, &element, sizeof element);
  }
}

#if defined(__x86_64__)
[[gnu::target("f16c")]] void write_halves_by_fours(const float* values, int64_t count, char* out) {
  for (int64_t i = 0; i < count; i += 4) {
    _mm_storeu_si64(out + 2 * i, _mm_cvtps_ph(_mm_loadu_ps(values + i), _MM_FROUND_TO_NEAREST_INT));
  }
}
#endif

/// Drawing a large tensor of f16 would otherwise be mostly this.
void write_halves(const float* values, int64_t count, char* out) {
  int64_t done = 0;
#if defined(__x86_64__)
  // Every processor with AVX2 has F16C.
  if (__builtin_cpu_supports("avx2")) write_halves_by_fours(values, done = count / 4 * 4, out);
#endif
  write_each<std::uint16_t>(values + done, count - done, out + 2 * done, float_to_f16);
}

}  // namespace

std::string_view dtype_name(DType dtype) {
  return dtype_names.at(static_cast<std::size_t>(dtype)).brief;
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (const DTypeNames& names : dtype_names) {
    if (name == names.brief || name == names.full) return names.dtype;
  }
  return std::nullopt;
}

float f16_to_float(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t magnitude = bits & 0x7fffU;
  std::uint32_t wide = (magnitude << 13) + (112U << 23);
  if (magnitude >= 0x7c00) wide |= 0x7f800000U;
  if (magnitude < 0x0400) {
    wide = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return std::bit_cast<float>(sign | wide);
}

std::uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16) & 0x8000U;
  const std::uint32_t magnitude = bits & 0x7fffffffU;
  const std::uint32_t exponent = magnitude >> 23;
  std::uint32_t narrow = 0;
  if (magnitude > 0x7f800000) {
    narrow = 0x7e00;
  } else if (exponent >= 127 + 16) {
    narrow = 0x7c00;
  } else if (exponent >= 127 - 14) {
    narrow = shift_to_nearest(magnitude - (112U << 23), 13);
  } else if (exponent >= 127 - 25) {
    narrow = shift_to_nearest((magnitude & 0x7fffffU) | 0x800000U, 126 - exponent);
  }
  return static_cast<std::uint16_t>(sign | narrow);
}

float bf16_to_float(std::uint16_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
}

std::uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000;
  return static_cast<std::uint16_t>(is_nan ? (bits >> 16) | 0x40U : shift_to_nearest(bits, 16));
}

void to_doubles(const void* elements, DType dtype, int64_t count, double* out) {
  const auto same = [](auto element) { return element; };
  const auto truth = [](std::uint8_t element) { return element != 0 ? 1.0 : 0.0; };
  switch (dtype) {
    case DType::f32: return read_each<float>(elements, count, out, same);
    case DType::f16: return read_each<std::uint16_t>(elements, count, out, f16_to_float);
    case DType::bf16: return read_each<std::uint16_t>(elements, count, out, bf16_to_float);
    case DType::u8: return read_each<std::uint8_t>(elements, count, out, same);
    case DType::boolean: return read_each<std::uint8_t>(elements, count, out, truth);
    case DType::i32: return read_each<std::int32_t>(elements, count, out, same);
    case DType::i64: return read_each<int64_t>(elements, count, out, same);
    case DType::i8: return read_each<std::int8_t>(elements, count, out, same);
  }
}

void from_floats(const float* values, int64_t count, DType dtype, void* out) {
  const auto same = [](float value) { return value; };
  const auto truth = [](float value) { return value != 0; };
  switch (dtype) {
    case DType::f32: return write_each<float>(values, count, out, same);
    case DType::f16: return write_halves(values, count, static_cast<char*>(out));
    case DType::bf16: return write_each<std::uint16_t>(values, count, out, float_to_bf16);
    case DType::u8: return write_each<std::uint8_t>(values, count, out, truncated);
    case DType::boolean: return write_each<std::uint8_t>(values, count, out, truth);
    case DType::i32: return write_each<std::int32_t>(values, count, out, truncated);
    case DType::i64: return write_each<int64_t>(values, count, out, truncated);
    case DType::i8: return write_each<std::int8_t>(values, count, out, truncated);
  }
}

}  // namespace kingpost
