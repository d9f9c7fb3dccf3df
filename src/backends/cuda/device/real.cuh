// A float as the real type in which the scalar functions are written: see ops/scalar/body.h.
#pragma once

#include "backends/cuda/device/access.cuh"
#include "ops/scalar/body.h"

namespace kingpost::cuda {

/// The sine of x plus so many quarter turns. CUDA's own keeps an array in local memory.
static __device__ __noinline__ float turned_sine(float x, int quarters) {
  // 2/π is in pieces of 28 bits, so each product with x is exact, and can lose its whole turns.
  const auto piece = [=](double bits) {
    const double turned = x * bits;
    return turned - 4 * rint(turned / 4);
  };
  const double angle = piece(0xa2f9836p-28) + piece(0xe4e4415p-56) + piece(0x29fc275p-84) +
                       piece(0x7d1f534p-112) + piece(0xddc0db6p-140) + piece(0x295993cp-168) +
                       piece(0x439041fp-196);
  const double whole = rint(angle);
  const auto r = static_cast<float>((angle - whole) * 1.5707963267948966);
  const float z = r * r;
  const float sine =
      r + r * z * scalar::series(z, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
  const float cosine =
      scalar::series(z, 1.0F, -0.5F, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);
  const int quarter = isnan(r) ? 0 : static_cast<int>(whole) + quarters;
  const float size = (quarter & 1) != 0 ? cosine : sine;
  return (quarter & 2) != 0 ? -size : size;
}

struct Real {
  KINGPOST_BODY Real(float given) : v(given) {}

  struct Truth {
    bool holds;

    friend KINGPOST_BODY Truth operator&(Truth a, Truth b) { return {a.holds && b.holds}; }
    friend KINGPOST_BODY Truth operator|(Truth a, Truth b) { return {a.holds || b.holds}; }
    friend KINGPOST_BODY Truth operator!(Truth a) { return {!a.holds}; }
  };

  friend KINGPOST_BODY Real operator-(Real a) { return -a.v; }
  friend KINGPOST_BODY Real operator+(Real a, Real b) { return a.v + b.v; }
  friend KINGPOST_BODY Real operator-(Real a, Real b) { return a.v - b.v; }
  friend KINGPOST_BODY Real operator*(Real a, Real b) { return a.v * b.v; }
  friend KINGPOST_BODY Real operator/(Real a, Real b) { return a.v / b.v; }
  friend KINGPOST_BODY Truth operator==(Real a, Real b) { return {a.v == b.v}; }
  friend KINGPOST_BODY Truth operator!=(Real a, Real b) { return {a.v != b.v}; }
  friend KINGPOST_BODY Truth operator<(Real a, Real b) { return {a.v < b.v}; }
  friend KINGPOST_BODY Truth operator>(Real a, Real b) { return {a.v > b.v}; }
  friend KINGPOST_BODY Truth operator<=(Real a, Real b) { return {a.v <= b.v}; }
  friend KINGPOST_BODY Truth operator>=(Real a, Real b) { return {a.v >= b.v}; }

  friend KINGPOST_BODY Real select(Truth truth, Real a, Real b) { return truth.holds ? a.v : b.v; }
  friend KINGPOST_BODY Truth is_nan(Real x) { return {isnan(x.v)}; }
  friend KINGPOST_BODY Real abs(Real x) { return fabsf(x.v); }
  friend KINGPOST_BODY Real copysign(Real size, Real sign) { return copysignf(size.v, sign.v); }
  friend KINGPOST_BODY Real floor(Real x) { return floorf(x.v); }
  friend KINGPOST_BODY Real nearest(Real x) { return rintf(x.v); }
  friend KINGPOST_BODY Real sqrt(Real x) { return sqrtf(x.v); }
  friend KINGPOST_BODY Real fmod(Real a, Real b) { return fmodf(a.v, b.v); }
  friend KINGPOST_BODY Real exp(Real x) { return expf(x.v); }
  friend KINGPOST_BODY Real expm1(Real x) { return expm1f(x.v); }
  friend KINGPOST_BODY Real log(Real x) { return logf(x.v); }
  friend KINGPOST_BODY Real log2(Real x) { return log2f(x.v); }
  friend KINGPOST_BODY Real log1p(Real x) { return log1pf(x.v); }
  friend KINGPOST_BODY Real sin(Real x) { return turned_sine(x.v, 0); }
  friend KINGPOST_BODY Real cos(Real x) { return turned_sine(x.v, 1); }
  friend KINGPOST_BODY Real greater_of(Real a, Real b) { return a.v > b.v ? a.v : b.v; }
  friend KINGPOST_BODY Real lesser_of(Real a, Real b) { return a.v < b.v ? a.v : b.v; }
  friend KINGPOST_BODY Real exp_nonpositive(Real x) { return expf(x.v); }
  friend KINGPOST_BODY Real positive_power(Real x, Real y) { return powf(x.v, y.v); }

  float v;
};

}  // namespace kingpost::cuda
