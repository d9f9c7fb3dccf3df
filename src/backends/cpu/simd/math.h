// Transcendental functions, good to a few units in the last place. NaN gives NaN.
#pragma once

#include "backends/cpu/simd/access.h"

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

/// Factor * (e^r - 1) / r, by a minimax fit of the relative error.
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

/// 2^(x * rate) for a product that is not positive, as the weights of a softmax are. Results below
/// 2^-125 become 0.
KINGPOST_INLINE Vector decay(Vector x, float rate) {
  constexpr float rounder = 0x1.8p23F + 127;
  const Vector biased = x * rate + rounder;
  const Vector n = biased - rounder;
  const Vector fraction = polynomial(x * rate - n, 1.0F, 0.693147004F, 0.240222424F, 0.0555073358F,
                                     0.00967151485F, 0.00132647331F);
#if defined(__AVX512F__)
  return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(n, splat(-125), _CMP_NLT_UQ), fraction, n);
#else
  return n < -125.0F ? Vector{} : fraction * as<Vector>(as<Bits>(biased) << 23);
#endif
}

/// e^x - 1, whose relative error stays small near 0.
KINGPOST_INLINE Vector expm1(Vector x) {
  const Reduced parts = reduce_by_ln2<-1>(min(splat(89), max(splat(-20), x)));
  const Vector half = expm1_quotient<1>(parts.r) * parts.r * parts.power + (parts.power - 0.5F);
  return half + half;
}

KINGPOST_INLINE Vector copysign(Vector size, Vector sign) {
  return as<Vector>(as<Bits>(abs(size)) | (as<Bits>(sign) & 0x80000000U));
}

/// The nearest integer, or the even one of two.
KINGPOST_INLINE Vector nearest(Vector x) {
#if defined(__AVX512F__)
  return _mm512_maskz_roundscale_ps(0xffff, x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__AVX2__)
  return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT);
#else
  return abs(x) < 0x1p23F ? copysign((abs(x) + 0x1p23F) - 0x1p23F, x) : x;
#endif
}

KINGPOST_INLINE Vector floor(Vector x) {
  const Vector near = nearest(x);
  return near > x ? near - 1.0F : near;
}

/// x = 2^exponent * fraction, where the fraction is from the root of 1/2 to the root of 2.
struct Factored {
  Vector exponent, fraction;
};

/// For x that is positive and finite.
KINGPOST_INLINE Factored factor_by_two(Vector x) {
  constexpr std::uint32_t root_half = 0x3f3504f3;
  const auto is_subnormal = x < 0x1p-126F;
  const Bits bits = as<Bits>(is_subnormal ? x * 0x1p24F : x) - root_half;
  const Vector exponent = __builtin_convertvector(as<Ints>(bits) >> 23, Vector);
  return {is_subnormal ? exponent - 24.0F : exponent, as<Vector>((bits & 0x7fffffU) + root_half)};
}

/// log(1 + f) for a fraction 1 + f. It is 2 atanh(s) with s = f / (2 + f), and 2 s is f - s f.
KINGPOST_INLINE Vector log_of_fraction(Vector f) {
  const Vector s = f / (f + 2.0F);
  const Vector rest = s * s * polynomial(s * s, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  return f - s * (f - rest);
}

/// `usual` where x is positive and finite, and otherwise what any logarithm is.
KINGPOST_INLINE Vector as_logarithm(Vector x, Vector usual) {
  const Vector otherwise = x == 0.0F ? splat(-infinity) : splat(__builtin_nanf(""));
  return x > 0.0F ? (x < infinity ? usual : x) : otherwise;
}

/// log(x) + `small`.
KINGPOST_INLINE Vector log(Vector x, Vector small = Vector{}) {
  const auto [exponent, fraction] = factor_by_two(x);
  const Vector low = log_of_fraction(fraction - 1.0F) + (small - exponent * 2.12194440e-4F);
  return as_logarithm(x, exponent * 0.693359375F + low);
}

KINGPOST_INLINE Vector log2(Vector x) {
  const auto [exponent, fraction] = factor_by_two(x);
  return as_logarithm(x, log_of_fraction(fraction - 1.0F) * 1.44269504F + exponent);
}

/// What rounding 1 + x lost is put back, by the logarithm's slope.
KINGPOST_INLINE Vector log1p(Vector x) {
  const Vector sum = x + 1.0F;
  return log(sum, (x - (sum - 1.0F)) / sum);
}

/// x^y for x that is not negative. The exponent of the result is found in f64, since an error in it
/// is a relative error in the result.
KINGPOST_INLINE Vector positive_power(Vector x, Vector y) {
  const auto [exponent, fraction] = factor_by_two(x);
  const WideVector s = widen(fraction - 1.0F) / (widen(fraction) + 1.0);
  const WideVector z = s * s;
  const WideVector atanh =
      s * (1.0 + z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9 + z * (1.0 / 11))))));
  const WideVector power =
      widen(y) * (widen(as_logarithm(x, exponent)) + atanh * 2.8853900817779268);
  const Vector whole = nearest(min(splat(200), max(splat(-200), narrow(power))));
  const Vector r = min(splat(0.5F), max(splat(-0.5F), narrow(power - widen(whole)))) * 0.693147181F;
  return times_power_of_two(expm1_quotient<1>(r) * r + 1.0F, whole);
}

/// Calls a function of the C library on each lane.
template <class Call>
KINGPOST_INLINE Vector lane_by_lane(Call call) {
  float results[lanes];
#pragma GCC unroll 1
  for (int lane = 0; lane < lanes; ++lane) results[lane] = call(lane);
  return load(results);
}

KINGPOST_INLINE Vector fmod(Vector a, Vector b) {
  return lane_by_lane([&](int i) KINGPOST_LAMBDA { return __builtin_fmodf(a[i], b[i]); });
}

/// The sine of x plus so many quarter turns.
template <int Quarters>
KINGPOST_INLINE Vector turned_sine(Vector x) {
  if (any_negative(as<Ints>(splat(0x1p13F)) - as<Ints>(abs(x)))) {
    return lane_by_lane([&](int i) KINGPOST_LAMBDA {
      return Quarters == 0 ? __builtin_sinf(x[i]) : __builtin_cosf(x[i]);
    });
  }
  // The angle is r and some half turns, each of which changes the sign.
  constexpr float rounder = 0x1.8p23F;
  const Vector size = abs(x);
  const Vector turns = size * 0.318309886F;
  const Vector biased = (Quarters == 0 ? turns : turns + 0.5F) + rounder;
  const Vector n = (biased - rounder) - 0.5F * Quarters;
  // π is split so that n times each of its first three parts is exact.
  const Vector r =
      (((size - n * 0x1.92p1F) - n * 0x1.fb4p-11F) - n * 0x1.444p-23F) - n * 0x1.68c234p-38F;
  const Vector z = r * r;
  // A minimax fit, whose last term is raised so that it reaches 1.
  const Vector sine =
      r + r * z * polynomial(z, -0.166666597F, 0.00833306368F, -0.000198094378F, 2.6058e-6F);
  const Bits own_sign = Quarters == 0 ? as<Bits>(x) ^ as<Bits>(size) : Bits{};
  return as<Vector>(as<Bits>(min(splat(1), max(splat(-1), sine))) ^ as<Bits>(biased) << 31 ^
                    own_sign);
}

}  // namespace kingpost::cpu::KINGPOST_ISA
