// Element types: names, sizes and exact scalar conversions.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/sizes.h"
#include "kingpost/tensor.h"

namespace kingpost {

constexpr int64_t element_size(DType dtype) {
  if (dtype == DType::f32 || dtype == DType::i32) return 4;
  if (dtype == DType::i64) return 8;
  return dtype == DType::f16 || dtype == DType::bf16 ? 2 : 1;
}

constexpr bool is_float(DType dtype) {
  return dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16;
}

constexpr bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::boolean; }

/// What is left of `value` in an integer type, which keeps its low bits.
constexpr int64_t wrapped(int64_t value, DType dtype) {
  switch (dtype) {
    case DType::u8: return static_cast<std::uint8_t>(value);
    case DType::i8: return ((value & 0xff) ^ 0x80) - 0x80;
    case DType::i32: return static_cast<std::int32_t>(value);
    default: return value;
  }
}

/// Rounds towards zero, and stops at the ends of i64. NaN gives 0.
constexpr int64_t truncated(double value) {
  if (value >= 0x1p63) return INT64_MAX;
  if (value <= -0x1p63) return INT64_MIN;
  return value > -0x1p63 ? static_cast<int64_t>(value) : 0;
}

/// "f32", "f16", "bf16", "u8", "bool", "i32", "i64" or "i8".
std::string_view dtype_name(DType dtype);
/// Takes those names, and NumPy's ("float32", "bfloat16", "uint8").
std::optional<DType> parse_dtype(std::string_view name);

// Narrowing rounds to nearest even, and keeps infinities and NaN.
float f16_to_float(std::uint16_t bits);
std::uint16_t float_to_f16(float value);
float bf16_to_float(std::uint16_t bits);
std::uint16_t float_to_bf16(float value);

/// Converts `count` dense elements, one at a time and sharing no code with the kernels.
void to_doubles(const void* elements, DType dtype, int64_t count, double* out);
/// An integer type gets each value `truncated` and then `wrapped`.
void from_floats(const float* values, int64_t count, DType dtype, void* out);

}  // namespace kingpost
