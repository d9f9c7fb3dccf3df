// A vector as the real type in which the scalar functions are written: see ops/scalar/body.h.
#pragma once

#include "backends/cpu/simd/math.h"

namespace kingpost::cpu::KINGPOST_ISA {

struct Truths {
  Ints bits;

  friend KINGPOST_INLINE Truths operator&(Truths a, Truths b) { return {a.bits & b.bits}; }
  friend KINGPOST_INLINE Truths operator|(Truths a, Truths b) { return {a.bits | b.bits}; }
  friend KINGPOST_INLINE Truths operator!(Truths a) { return {~a.bits}; }
};

struct Real {
  KINGPOST_INLINE Real(Vector given) : v(given) {}
  KINGPOST_INLINE Real(float given) : v(splat(given)) {}

  Vector v;
};

KINGPOST_INLINE Real operator-(Real a) { return -a.v; }
KINGPOST_INLINE Real operator+(Real a, Real b) { return a.v + b.v; }
KINGPOST_INLINE Real operator-(Real a, Real b) { return a.v - b.v; }
KINGPOST_INLINE Real operator*(Real a, Real b) { return a.v * b.v; }
KINGPOST_INLINE Real operator/(Real a, Real b) { return a.v / b.v; }
KINGPOST_INLINE Truths operator==(Real a, Real b) { return {a.v == b.v}; }
KINGPOST_INLINE Truths operator!=(Real a, Real b) { return {a.v != b.v}; }
KINGPOST_INLINE Truths operator<(Real a, Real b) { return {a.v < b.v}; }
KINGPOST_INLINE Truths operator>(Real a, Real b) { return {a.v > b.v}; }
KINGPOST_INLINE Truths operator<=(Real a, Real b) { return {a.v <= b.v}; }
KINGPOST_INLINE Truths operator>=(Real a, Real b) { return {a.v >= b.v}; }

KINGPOST_INLINE Real select(Truths mask, Real a, Real b) { return mask.bits != 0 ? a.v : b.v; }
KINGPOST_INLINE Truths is_nan(Real x) { return x != Real(x.v); }
KINGPOST_INLINE Real abs(Real x) { return abs(x.v); }
KINGPOST_INLINE Real copysign(Real size, Real sign) { return copysign(size.v, sign.v); }
KINGPOST_INLINE Real floor(Real x) { return floor(x.v); }
KINGPOST_INLINE Real nearest(Real x) { return nearest(x.v); }
KINGPOST_INLINE Real sqrt(Real x) { return sqrt(x.v); }
KINGPOST_INLINE Real fmod(Real a, Real b) { return fmod(a.v, b.v); }
KINGPOST_INLINE Real exp(Real x) { return exp(x.v); }
KINGPOST_INLINE Real expm1(Real x) { return expm1(x.v); }
KINGPOST_INLINE Real log(Real x) { return log(x.v); }
KINGPOST_INLINE Real log2(Real x) { return log2(x.v); }
KINGPOST_INLINE Real log1p(Real x) { return log1p(x.v); }
KINGPOST_INLINE Real sin(Real x) { return turned_sine<0>(x.v); }
KINGPOST_INLINE Real cos(Real x) { return turned_sine<1>(x.v); }
KINGPOST_INLINE Real greater_of(Real a, Real b) { return max(a.v, b.v); }
KINGPOST_INLINE Real lesser_of(Real a, Real b) { return min(a.v, b.v); }
KINGPOST_INLINE Real exp_nonpositive(Real x) { return exp_bounded(x.v); }
KINGPOST_INLINE Real positive_power(Real x, Real y) { return positive_power(x.v, y.v); }

}  // namespace kingpost::cpu::KINGPOST_ISA
