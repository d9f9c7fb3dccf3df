// Roots, powers, logarithms, and the circular and hyperbolic functions.
#pragma once

#include <tuple>

#include "ops/scalar/body.h"

namespace kingpost::scalar {

/// e^x / 2, which is finite a little further than e^x is.
template <class V>
KINGPOST_BODY V half_exp(const V& x) {
  const V root = exp(x * 0.5F);
  return root * 0.5F * root;
}

/// log(1 + `usual`), or log(2 x) where x is so large that `usual` may have overflowed.
template <class V>
KINGPOST_BODY V log1p_or_twice(const V& x, const V& usual) {
  const auto is_large = x > 1e9F;
  return log1p(select(is_large, x, usual)) + select(is_large, V(ln2), V(0));
}

/// The normal distribution's mass beyond |x|. That is e^(-x^2 / 2) times a smooth function of
/// 1 / (1 + 0.3125 |x|), of which this has a minimax fit.
template <class V>
KINGPOST_BODY V normal_tail(const V& x) {
  const V t = 1 / (abs(x) * 0.3125F + 1);
  const V smooth = series(t, 0.12466529F, 0.124860697F, 0.109923651F, 0.10461866F, -0.00312088217F,
                          0.138910439F, -0.13500208F, 0.0351443257F);
  return exp_nonpositive(x * -0.5F * x) * t * smooth;
}

struct Sqrt {
  static constexpr FunctionTraits traits{.description = {.signature = "sqrt(x:any)",
                                                         .summary = "√x",
                                                         .samples = "x[M,N]~0.05..8",
                                                         .torch = "x.sqrt()",
                                                         .onnx = "Sqrt"},
                                         .ulps = 3,
                                         .cycles = 6};
  static double exact(double x) { return std::sqrt(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return sqrt(x);
  }
};

struct Rsqrt {
  static constexpr FunctionTraits traits{.description = {.signature = "rsqrt(x:any)",
                                                         .summary = "1 / √x",
                                                         .samples = "x[M,N]~0.05..8",
                                                         .torch = "x.rsqrt()"},
                                         .ulps = 5,
                                         .cycles = 10};
  static double exact(double x) { return 1 / std::sqrt(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return 1 / sqrt(x);
  }
};

struct Exp {
  static constexpr FunctionTraits traits{.description = {.signature = "exp(x:any)",
                                                         .summary = "eˣ",
                                                         .torch = "x.exp()",
                                                         .onnx = "Exp"},
                                         .ulps = 4,
                                         .argument_ulps = 1,
                                         .cycles = 6};
  static double exact(double x) { return std::exp(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return exp(x);
  }
};

struct Expm1 {
  static constexpr FunctionTraits traits{
      .description = {.signature = "expm1(x:any)",
                      .summary = "eˣ − 1, which keeps its precision near 0",
                      .torch = "x.expm1()"},
      .ulps = 5,
      .argument_ulps = 1,
      .cycles = 8};
  static double exact(double x) { return std::expm1(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return expm1(x);
  }
};

struct Log {
  static constexpr FunctionTraits traits{.description = {.signature = "log(x:any)",
                                                         .summary = "The natural logarithm",
                                                         .samples = "x[M,N]~0.05..8",
                                                         .torch = "x.log()",
                                                         .onnx = "Log"},
                                         .ulps = 4,
                                         .cycles = 10};
  static double exact(double x) { return std::log(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return log(x);
  }
};

struct Log2 {
  static constexpr FunctionTraits traits{.description = {.signature = "log2(x:any)",
                                                         .summary = "The logarithm to base 2",
                                                         .samples = "x[M,N]~0.05..8",
                                                         .torch = "x.log2()"},
                                         .ulps = 4,
                                         .cycles = 10};
  static double exact(double x) { return std::log2(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return log2(x);
  }
};

struct Log1p {
  static constexpr FunctionTraits traits{
      .description = {.signature = "log1p(x:any)",
                      .summary = "log(1 + x), which keeps its precision near 0",
                      .samples = "x[M,N]~-0.9..4",
                      .torch = "x.log1p()"},
      .ulps = 5,
      .cycles = 14};
  static double exact(double x) { return std::log1p(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return log1p(x);
  }
};

struct Power {
  static constexpr FunctionTraits traits{
      .description = {.signature = "power(a:any, b:any)",
                      .summary = "aᵇ. Of integers, a negative b gives what is left of the fraction",
                      .samples = "a[M,N]~0.05..4 b[M,N] | a:i32[M,N]~-9..9 b:i32[N]~0..7",
                      .torch = "torch.pow(a, b)",
                      .onnx = "Pow"},
      .typing = Typing::arithmetic,
      .ulps = 4,
      .argument_ulps = 2,
      .cycles = 40};
  static double exact(double a, double b) { return std::pow(a, b); }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    const V size = positive_power(abs(a), b);
    const auto is_whole = floor(b) == b;
    const auto flips = is_whole & (floor(b * 0.5F) * 2 != b) & (copysign(V(1), a) < 0);
    const auto is_one = (b == 0) | (a == 1) | ((a == -1) & (abs(b) == endless));
    const auto has_no_root = (a < 0) & (a > -endless) & !is_whole;
    return select(is_one, V(1), select(has_no_root, V(not_a_number), select(flips, -size, size)));
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return select(b < 0, select((a == 1) | (a == -1), whole_power(a, b & 1), I(0)),
                  whole_power(a, select(b < 0, I(0), b)));
  }
};

struct Sin {
  static constexpr FunctionTraits traits{.description = {.signature = "sin(x:any)",
                                                         .summary = "The sine",
                                                         .torch = "x.sin()",
                                                         .onnx = "Sin"},
                                         .ulps = 4,
                                         .argument_ulps = 0.25,
                                         .cycles = 10};
  static double exact(double x) { return std::sin(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return sin(x);
  }
};

struct Cos {
  static constexpr FunctionTraits traits{.description = {.signature = "cos(x:any)",
                                                         .summary = "The cosine",
                                                         .torch = "x.cos()",
                                                         .onnx = "Cos"},
                                         .ulps = 4,
                                         .argument_ulps = 0.25,
                                         .cycles = 10};
  static double exact(double x) { return std::cos(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return cos(x);
  }
};

struct Tan {
  static constexpr FunctionTraits traits{.description = {.signature = "tan(x:any)",
                                                         .summary = "The tangent",
                                                         .samples = "x[M,N]~-1.4..1.4",
                                                         .torch = "x.tan()",
                                                         .onnx = "Tan"},
                                         .ulps = 8,
                                         .argument_ulps = 0.25,
                                         .cycles = 20};
  static double exact(double x) { return std::tan(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return sin(x) / cos(x);
  }
};

/// From the nearest multiple of 45°, whose distance is small enough for Taylor's series.
struct Arctan {
  static constexpr FunctionTraits traits{.description = {.signature = "arctan(x:any)",
                                                         .summary = "The inverse of tan",
                                                         .torch = "x.arctan()",
                                                         .onnx = "Atan"},
                                         .ulps = 6,
                                         .cycles = 14};
  static double exact(double x) { return std::atan(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    const V size = abs(x);
    const auto is_steep = size > 2.41421356F;
    const auto is_middling = size > 0.414213562F;
    const V t = select(is_steep, V(-1), select(is_middling, size - 1, size)) /
                select(is_steep, size, select(is_middling, size + 1, V(1)));
    const V rest = series(t * t, -1.0F / 3, 1.0F / 5, -1.0F / 7, 1.0F / 9, -1.0F / 11, 1.0F / 13,
                          -1.0F / 15, 1.0F / 17);
    const V start = select(is_steep, V(pi / 2), select(is_middling, V(pi / 4), V(0)));
    return copysign(start + (t + t * (t * t) * rest), x);
  }
};

struct Arctan2 {
  static constexpr FunctionTraits traits{
      .description = {.signature = "arctan2(y:any, x:any)",
                      .summary = "The angle of the point (x, y), from −π to π",
                      .torch = "torch.atan2(y, x)"},
      .ulps = 8,
      .cycles = 20};
  static double exact(double y, double x) { return std::atan2(y, x); }
  template <class V>
  static KINGPOST_BODY V real(V y, V x) {
    const V slope = select(abs(y) == abs(x), truth<V>(y != 0), abs(y / x));
    const V angle = Arctan::real(slope);
    return copysign(select(copysign(V(1), x) < 0, pi - angle, angle), y);
  }
};

struct Arcsin {
  static constexpr FunctionTraits traits{.description = {.signature = "arcsin(x:any)",
                                                         .summary = "The inverse of sin",
                                                         .samples = "x[M,N]~-0.95..0.95",
                                                         .torch = "x.arcsin()",
                                                         .onnx = "Asin"},
                                         .ulps = 10,
                                         .cycles = 24};
  static double exact(double x) { return std::asin(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return Arctan::real(x / sqrt((1 - x) * (1 + x)));
  }
};

struct Arccos {
  static constexpr FunctionTraits traits{.description = {.signature = "arccos(x:any)",
                                                         .summary = "The inverse of cos",
                                                         .samples = "x[M,N]~-0.95..0.95",
                                                         .torch = "x.arccos()",
                                                         .onnx = "Acos"},
                                         .ulps = 10,
                                         .cycles = 24};
  static double exact(double x) { return std::acos(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return 2 * Arctan::real(sqrt((1 - x) / (1 + x)));
  }
};

struct Cosh {
  static constexpr FunctionTraits traits{.description = {.signature = "cosh(x:any)",
                                                         .summary = "The hyperbolic cosine",
                                                         .torch = "x.cosh()",
                                                         .onnx = "Cosh"},
                                         .ulps = 8,
                                         .argument_ulps = 1,
                                         .cycles = 12};
  static double exact(double x) { return std::cosh(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    const V half = half_exp(abs(x));
    return half + 0.25F / half;
  }
};

struct Sinh {
  static constexpr FunctionTraits traits{.description = {.signature = "sinh(x:any)",
                                                         .summary = "The hyperbolic sine",
                                                         .torch = "x.sinh()",
                                                         .onnx = "Sinh"},
                                         .ulps = 10,
                                         .argument_ulps = 1,
                                         .cycles = 14};
  static double exact(double x) { return std::sinh(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    const V half = half_exp(abs(x));
    const V near_zero = x * series(x * x, 1.0F, 1.0F / 6, 1.0F / 120, 1.0F / 5040, 1.0F / 362880);
    return select(abs(x) < 1, near_zero, copysign(half - 0.25F / half, x));
  }
};

/// By way of e^(2|x|) - 1, which keeps the relative error small near 0.
struct Tanh {
  static constexpr FunctionTraits traits{.description = {.signature = "tanh(x:any)",
                                                         .summary = "The hyperbolic tangent",
                                                         .torch = "x.tanh()",
                                                         .onnx = "Tanh"},
                                         .ulps = 8,
                                         .cycles = 10};
  static double exact(double x) { return std::tanh(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    const V shrunk = expm1(-abs(x + x));
    return copysign(shrunk / (shrunk + 2), x);
  }
};

struct Arcsinh {
  static constexpr FunctionTraits traits{.description = {.signature = "arcsinh(x:any)",
                                                         .summary = "The inverse of sinh",
                                                         .torch = "x.arcsinh()",
                                                         .onnx = "Asinh"},
                                         .ulps = 8,
                                         .cycles = 26};
  static double exact(double x) { return std::asinh(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    const V size = abs(x);
    return copysign(log1p_or_twice(size, size + x * x / (1 + sqrt(1 + x * x))), x);
  }
};

struct Arccosh {
  static constexpr FunctionTraits traits{.description = {.signature = "arccosh(x:any)",
                                                         .summary = "The inverse of cosh",
                                                         .samples = "x[M,N]~1.05..8",
                                                         .torch = "x.arccosh()",
                                                         .onnx = "Acosh"},
                                         .ulps = 8,
                                         .cycles = 26};
  static double exact(double x) { return std::acosh(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return log1p_or_twice(x, (x - 1) + sqrt(x - 1) * sqrt(x + 1));
  }
};

struct Arctanh {
  static constexpr FunctionTraits traits{.description = {.signature = "arctanh(x:any)",
                                                         .summary = "The inverse of tanh",
                                                         .samples = "x[M,N]~-0.95..0.95",
                                                         .torch = "x.arctanh()",
                                                         .onnx = "Atanh"},
                                         .ulps = 8,
                                         .cycles = 18};
  static double exact(double x) { return std::atanh(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return copysign(0.5F * log1p(2 * abs(x) / (1 - abs(x))), x);
  }
};

struct Erf {
  static constexpr FunctionTraits traits{.description = {.signature = "erf(x:any)",
                                                         .summary = "The error function",
                                                         .torch = "x.erf()",
                                                         .onnx = "Erf"},
                                         .ulps = 6,
                                         .absolute_ulps = 5,
                                         .cycles = 16};
  static double exact(double x) { return std::erf(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    const V near_zero =
        x * series(x * x, 1.12837917F, -0.376126389F, 0.112837917F, -0.0268661706F, 0.00522397763F,
                   -0.000854832702F, 0.000120553330F, -0.0000149256504F);
    return select(abs(x) < 0.75F, near_zero, copysign(1 - 2 * normal_tail(x * 1.41421356F), x));
  }
};

using Transcendental =
    std::tuple<Sqrt, Rsqrt, Exp, Expm1, Log, Log2, Log1p, Power, Sin, Cos, Tan, Arctan, Arctan2,
               Arcsin, Arccos, Cosh, Sinh, Tanh, Arcsinh, Arccosh, Arctanh, Erf>;

}  // namespace kingpost::scalar
