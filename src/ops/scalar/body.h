// What the bodies of the scalar functions are written in.
//
// A body is a template over a type of numbers that each back end supplies: a vector on the
// processor, a float in CUDA, and the text of an expression in WGSL. So one body serves them all.
//
// A real type `V` converts from float, and has + - * /, comparisons that give a mask with & | !,
// and these functions, which argument-dependent lookup must find. Each is good to 2 ulp, and gives
// NaN for NaN.
//
//     select(mask, a, b)  is_nan  abs  copysign  floor  nearest  sqrt  fmod
//     exp  expm1  log  log2  log1p  sin  cos
//     greater_of(a, b)  lesser_of(a, b)   b, if either is NaN
//     exp_nonpositive(x)                  exp, for x that is not above 0
//     positive_power(x, y)                exp(y log x), for x that is not below 0
//
// An integer type `I` has 64 bits, converts from int, and has + - * that wrap, & | ^, comparisons,
// `select`, and:
//
//     quotient(a, b)     rounded towards zero; 0 if b is 0
//     whole_power(a, b)  for b that is not below 0
#pragma once

#include <cmath>
#include <cstdint>

#include "ops/scalar/function.h"

#if defined(__CUDACC__)
#define KINGPOST_BODY __device__ __forceinline__
#else
#define KINGPOST_BODY inline __attribute__((always_inline))
#endif

namespace kingpost::scalar {

inline constexpr float not_a_number = __builtin_nanf("");
inline constexpr float endless = __builtin_inff();
inline constexpr float pi = 3.14159265F;
inline constexpr float ln2 = 0.693147181F;

/// c0 + c1 x + c2 x^2 + ...
template <class V, class... Rest>
KINGPOST_BODY V series(const V& x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return V(c0);
  } else {
    return series(x, rest...) * x + c0;
  }
}

/// 1 where the mask holds, and 0 elsewhere.
template <class Number, class Mask>
KINGPOST_BODY Number truth(const Mask& mask) {
  return select(mask, Number(1), Number(0));
}

}  // namespace kingpost::scalar
