// The scalar functions in WGSL, written from their bodies in ops/scalar.
#pragma once

#include <string>

#include "ops/scalar/function.h"

namespace kingpost::webgpu {

/// How a shader holds four elements, and the prefix of the functions in shaders/scalar for that.
struct Sort {
  std::string_view type, prefix;

  bool operator==(const Sort&) const = default;
};

inline constexpr Sort reals{"vec4f", "real"};
inline constexpr Sort integers{"Whole", "whole"};

/// Any value, even one that is not finite, in all four lanes.
std::string splat_real(float value);
std::string splat_integer(std::int64_t value);

/// Such as `apply_whole_add`.
std::string function_name(Function function, const Sort& sort);
/// The function of that name, which calls only those of shaders/scalar.
std::string function_text(Function function, const Sort& sort);

}  // namespace kingpost::webgpu
