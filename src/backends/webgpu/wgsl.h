// Putting a shader's text together from the files in shaders/ and from constants.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/sizes.h"

namespace kingpost::webgpu {

class Wgsl {
 public:
  using Replacements = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  /// Adds shaders/NAME.wgsl, with each of the words replaced.
  void include(std::string_view name, Replacements replacements = {});
  void append(std::string_view text) { text_ += text; }

  /// Constants of type u32, vecN<u32>, i32, f32 and bool. They throw `unsupported` for a size that
  /// does not fit in 31 bits, and for a real number that is not finite.
  void define(std::string_view name, int64_t value);
  void define_vector(std::string_view name, std::span<const int64_t> values);
  void define_signed(std::string_view name, std::int32_t value);
  void define_real(std::string_view name, double value);
  void define_flag(std::string_view name, bool value);

  /// The whole text. Each loop `for (var i = 0u; i < COUNT; i++) {  // unroll` is written out,
  /// since an array stays in registers only if every index is a constant, and the check that wgpu
  /// adds to each loop keeps some drivers from unrolling it.
  std::string text() const;

 private:
  std::string unrolled(std::string_view text) const;

  std::string text_;
  std::map<std::string, int64_t, std::less<>> sizes_;
};

/// An f32 literal. Throws `unsupported` unless the value is finite.
std::string real_literal(std::string_view name, double value);

}  // namespace kingpost::webgpu
