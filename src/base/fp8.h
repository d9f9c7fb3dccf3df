// The 8-bit floating formats. A tensor of them is held as u8.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace kingpost {

/// The first two are OCP's. The `fnuz` forms have a bias that is greater by one, no infinity and no
/// minus zero, whose code is their NaN.
enum class Fp8 : std::uint8_t { e4m3, e5m2, e4m3fnuz, e5m2fnuz };
inline constexpr std::array<std::string_view, 4> fp8_names{"f8e4m3", "f8e5m2", "f8e4m3fnuz",
                                                           "f8e5m2fnuz"};

constexpr std::string_view fp8_name(Fp8 format) { return fp8_names.at(static_cast<int>(format)); }
/// Takes those names in any letter case, and MLIR's and PyTorch's: "f8E4M3FN", "float8_e5m2".
std::optional<Fp8> parse_fp8(std::string_view name);

/// Of the codes without their sign, those beyond the largest are NaN, but for any infinity.
struct Fp8Layout {
  int fraction_bits, bias, largest_code;
  bool has_minus_zero, has_infinity;
};
Fp8Layout layout_of(Fp8 format);

/// Every value is exact in f16 and in bf16.
float fp8_value(std::uint8_t code, Fp8 format);
/// The nearest finite value, or the even one of two.
std::uint8_t fp8_code(float value, Fp8 format);

}  // namespace kingpost
