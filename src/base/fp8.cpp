#include "base/fp8.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <string>

namespace kingpost {

Fp8Layout layout_of(Fp8 format) {
  constexpr std::array<Fp8Layout, 4> layouts{{{3, 7, 126, true, false},
                                              {2, 15, 123, true, true},
                                              {3, 8, 127, false, false},
                                              {2, 16, 127, false, false}}};
  return layouts.at(static_cast<int>(format));
}

std::optional<Fp8> parse_fp8(std::string_view name) {
  std::string word;
  for (const unsigned char c : name) word += static_cast<char>(std::tolower(c));
  if (word.starts_with("float8_")) word.replace(0, word.find('_') + 1, "f8");
  if (word == "f8e4m3fn") return Fp8::e4m3;
  const auto* found = std::ranges::find(fp8_names, word);
  if (found == fp8_names.end()) return std::nullopt;
  return static_cast<Fp8>(found - fp8_names.begin());
}

float fp8_value(std::uint8_t code, Fp8 format) {
  const auto [bits, bias, largest, has_minus_zero, has_infinity] = layout_of(format);
  const int size = code & 127;
  const float sign = code > 127 ? -1 : 1;
  if (has_infinity && size == largest + 1) return sign * INFINITY;
  if (size > largest || (code == 128 && !has_minus_zero)) return NAN;
  const int exponent = std::max(size >> bits, 1);
  const int significand = size - ((exponent - 1) << bits);
  return sign * std::ldexp(static_cast<float>(significand), exponent - bias - bits);
}

std::uint8_t fp8_code(float value, Fp8 format) {
  const auto [bits, bias, largest, has_minus_zero, has_infinity] = layout_of(format);
  const float size = std::fmin(std::abs(value), 0x1p17F);
  const int exponent = size == 0 ? 1 : std::max(std::ilogb(size) + bias, 1);
  const auto significand = static_cast<int>(std::rint(std::ldexp(size, bits + bias - exponent)));
  const int code = std::min(((exponent - 1) << bits) + significand, largest);
  const bool is_negative = std::signbit(value) && (code != 0 || has_minus_zero);
  return static_cast<std::uint8_t>(is_negative ? code + 128 : code);
}

}  // namespace kingpost
