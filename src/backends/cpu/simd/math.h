// Transcendental functions, good to a few units in the last place. NaN gives NaN. The polynomials
// are minimax fits of the relative error.
#pragma once

#include "backends/cpu/simd/vector.h"

namespace kingpost::cpu::KINGPOST_ISA {

inline constexpr float infinity = __builtin_inff();

/// c0 + c1 x + c2 x^2 + ...
template <class... Rest>
KINGPOST_INLINE Vector polynomial(Vector x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return polynomial(x, rest...) * x + c0;
  }
}

/// x = n ln 2 + r, with |r| at most (ln 2) / 2.
struct Reduced {
  Vector r;
  Vector power;  ///< 2^(n + Shift), if that is a normal number.
};

template <int Shift>
KINGPOST_INLINE Reduced reduce_by_ln2(Vector x) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits with the exponent's bias.
  constexpr float rounder = 0x1.8p23F + 127 + Shift;
  const Vector biased = x * 1.44269504F + rounder;
  const Vector n = biased - rounder;
  // ln 2 is split so that n times its first part is exact.
  const Vector r = (x - n * 0.693359375F) + n * 2.12194440e-4F;
  return {r, as<Vector>(as<Bits>(biased) << 23)};
}

/// 2^n, for a whole n from -126 to 127.
KINGPOST_INLINE Vector power_of_two(Vector n) {
  return as<Vector>(as<Bits>(n + (0x1.8p23F + 127)) << 23);
}

/// x * 2^n, rounded once, for a whole n of at most 252 that may be NaN.
KINGPOST_INLINE Vector times_power_of_two(Vector x, Vector n) {
#if defined(__AVX512F__)
  return _mm512_maskz_scalef_ps(0xffff, x, n);
#else
  // In two halves, each of which is a normal number.
  constexpr float rounder = 0x1.8p23F + 127;
  n = max(splat(-252), n);
  const Vector first = n * 0.5F + rounder;
  const Vector second = n - (first - rounder) + rounder;
  return (x + n * 0.0F) * as<Vector>(as<Bits>(first) << 23) * as<Vector>(as<Bits>(second) << 23);
#endif
}

/// Factor * (e^r - 1) / r.
template <int Factor>
KINGPOST_INLINE Vector expm1_quotient(Vector r) {
  return polynomial(r, Factor * 1.0F, Factor * 0.499999981F, Factor * 0.166665432F,
                    Factor * 0.0416672018F, Factor * 0.00836658053F, Factor * 0.00138825103F);
}

/// e^x for x up to 89, beyond which floats overflow. Results below 2.5e-38 become 0.
KINGPOST_INLINE Vector exp_bounded(Vector x) {
  // Half the power and twice the polynomial, because n reaches 128.
  const Reduced parts = reduce_by_ln2<-1>(x);
  const Vector result = (expm1_quotient<2>(parts.r) * parts.r + 2.0F) * parts.power;
  return x < -86.6F ? Vector{} : result;
}

KINGPOST_INLINE Vector exp(Vector x) { return exp_bounded(min(splat(89), x)); }

/// 2^x, in fewer steps than `exp` where the processor can scale by a power of two.
KINGPOST_INLINE Vector exp2(Vector x) {
#if defined(__AVX512F__)
  const Vector n = _mm512_maskz_roundscale_ps(0xffff, x, 0);
  const Vector r = _mm512_maskz_reduce_ps(0xffff, x, 0);
  // The polynomial of expm1_quotient, with the powers of ln 2 multiplied in.
  return times_power_of_two(polynomial(r, 1.0F, 0.693147181F, 0.240226498F, 0.0555036975F,
                                       0.00961825263F, 0.00133867546F, 0.000153964562F),
                            n);
#else
  return exp(x * 0.693147181F);
#endif
}

KINGPOST_INLINE Vector sigmoid(Vector x) { return 1.0F / (1.0F + exp(-x)); }

KINGPOST_INLINE Vector silu(Vector x) { return x / (1.0F + exp(-x)); }

/// By way of e^(2|x|) - 1, which keeps the relative error small near 0.
KINGPOST_INLINE Vector tanh(Vector x) {
  const Reduced parts = reduce_by_ln2<0>(min(splat(20), abs(x + x)));
  const Vector expm1 = expm1_quotient<1>(parts.r) * parts.r * parts.power + (parts.power - 1.0F);
  return as<Vector>(as<Bits>(expm1 / (expm1 + 2.0F)) | (as<Bits>(x) & 0x80000000U));
}

/// x (1 + tanh(u)) / 2 is x sigmoid(2u), in which nothing cancels.
KINGPOST_INLINE Vector gelu_tanh(Vector x) {
  constexpr float factor = -2 * 0.7978845608F;
  return x / (1.0F + exp(x * (x * x * (factor * 0.044715F) + factor)));
}

/// x times the normal distribution's integral, whose tail is e^(-x^2 / 2) times a smooth function
/// of 1 / (1 + 0.3125 |x|).
KINGPOST_INLINE Vector gelu(Vector x) {
  const Vector t = 1.0F / (abs(x) * 0.3125F + 1.0F);
  const Vector smooth = polynomial(t, 0.12466529F, 0.124860697F, 0.109923651F, 0.10461866F,
                                   -0.00312088217F, 0.138910439F, -0.13500208F, 0.0351443257F);
  const Vector tail = exp_bounded(x * -0.5F * x) * t * smooth;
  return x * (x < 0.0F ? tail : 1.0F - tail);
}

}  // namespace kingpost::cpu::KINGPOST_ISA
