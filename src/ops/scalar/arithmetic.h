// Arithmetic, rounding, comparisons and choices.
#pragma once

#include <tuple>

#include "ops/scalar/body.h"

namespace kingpost::scalar {

/// Whether one is above 0 and the other below.
template <class Number>
KINGPOST_BODY auto signs_differ(const Number& a, const Number& b) {
  return ((a < 0) & (b > 0)) | ((a > 0) & (b < 0));
}

/// It alone may give a type other than that of its argument.
struct Copy {
  static constexpr FunctionTraits traits{
      .description = {.signature = "copy(x)"}, .typing = Typing::closed, .flops = 0};
  static double exact(double x) { return x; }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return x;
  }
  template <class I>
  static KINGPOST_BODY I integer(I x) {
    return x;
  }
};

struct Add {
  static constexpr FunctionTraits traits{
      .description = {.signature = "add(a:any, b:any)",
                      .summary = "a + b",
                      .samples = "a[M,N] b[M,N] | a:i32[M,N]~-99..99 b:i64[N]~-9..9",
                      .torch = "a + b",
                      .onnx = "Add"},
      .typing = Typing::arithmetic,
      .ulps = 1};
  static double exact(double a, double b) { return a + b; }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return a + b;
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return a + b;
  }
};

struct Sub {
  static constexpr FunctionTraits traits{
      .description = {.signature = "sub(a:any, b:any)",
                      .summary = "a − b",
                      .samples = "a[M,N] b[M,N] | a:i32[M,N]~-99..99 b:i64[N]~-9..9",
                      .torch = "a - b",
                      .onnx = "Sub"},
      .typing = Typing::arithmetic,
      .ulps = 1};
  static double exact(double a, double b) { return a - b; }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return a - b;
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return a - b;
  }
};

struct Mul {
  static constexpr FunctionTraits traits{
      .description = {.signature = "mul(a:any, b:any)",
                      .summary = "a·b",
                      .samples = "a[M,N] b[M,N] | a:i32[M,N]~-99..99 b:i64[N]~-9..9",
                      .torch = "a * b",
                      .onnx = "Mul"},
      .typing = Typing::closed,
      .ulps = 1};
  static double exact(double a, double b) { return a * b; }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return a * b;
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return a * b;
  }
};

struct Div {
  static constexpr FunctionTraits traits{
      .description = {.signature = "div(a:any, b:any)",
                      .summary = "a / b, which is a float even of integers",
                      .samples = "a[M,N] b[M,N]~0.5..2",
                      .torch = "a / b",
                      .onnx = "Div"},
      .ulps = 3};
  static double exact(double a, double b) { return a / b; }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return a / b;
  }
};

struct Fma {
  static constexpr FunctionTraits traits{.description = {.signature = "fma(a, b, c)",
                                                         .summary = "a·b + c",
                                                         .torch = "torch.addcmul(c, a, b)"},
                                         .ulps = 2,
                                         .argument_ulps = 1,
                                         .flops = 2};
  static double exact(double a, double b, double c) { return a * b + c; }
  template <class V>
  static KINGPOST_BODY V real(V a, V b, V c) {
    return a * b + c;
  }
};

struct Axpy {
  static constexpr FunctionTraits traits{.description = {.signature = "axpy(x, y; alpha=1.0)",
                                                         .summary = "alpha·x + y",
                                                         .torch = "torch.add(y, x, alpha=alpha)"},
                                         .ulps = 1,
                                         .flops = 2};
  static double exact(double x, double y, double alpha) { return alpha * x + y; }
  template <class V>
  static KINGPOST_BODY V real(V x, V y, V alpha) {
    return alpha * x + y;
  }
};

struct Negative {
  static constexpr FunctionTraits traits{.description = {.signature = "negative(x:any)",
                                                         .summary = "−x",
                                                         .samples = "x[M,N] | x:i32[M,N]~-9..9",
                                                         .torch = "-x",
                                                         .onnx = "Neg"},
                                         .typing = Typing::arithmetic};
  static double exact(double x) { return -x; }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return -x;
  }
  template <class I>
  static KINGPOST_BODY I integer(I x) {
    return I(0) - x;
  }
};

struct Abs {
  static constexpr FunctionTraits traits{.description = {.signature = "abs(x:any)",
                                                         .summary = "The size of x",
                                                         .samples = "x[M,N] | x:i32[M,N]~-9..9",
                                                         .torch = "x.abs()",
                                                         .onnx = "Abs"},
                                         .typing = Typing::closed};
  static double exact(double x) { return std::abs(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return abs(x);
  }
  template <class I>
  static KINGPOST_BODY I integer(I x) {
    return select(x < 0, I(0) - x, x);
  }
};

struct Sign {
  static constexpr FunctionTraits traits{.description = {.signature = "sign(x:any)",
                                                         .summary = "−1, 0 or 1. NaN stays",
                                                         .samples = "x[M,N] | x:i32[M,N]~-9..9",
                                                         .torch = "x.sign()",
                                                         .onnx = "Sign"},
                                         .typing = Typing::closed};
  static double exact(double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return select(x > 0, V(1), select(x < 0, V(-1), x));
  }
  template <class I>
  static KINGPOST_BODY I integer(I x) {
    return truth<I>(x > 0) - truth<I>(x < 0);
  }
};

struct Floor {
  static constexpr FunctionTraits traits{.description = {.signature = "floor(x:any)",
                                                         .summary = "Rounds down",
                                                         .torch = "x.floor()",
                                                         .onnx = "Floor"},
                                         .typing = Typing::closed};
  static double exact(double x) { return std::floor(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return floor(x);
  }
  template <class I>
  static KINGPOST_BODY I integer(I x) {
    return x;
  }
};

struct Ceil {
  static constexpr FunctionTraits traits{.description = {.signature = "ceil(x:any)",
                                                         .summary = "Rounds up",
                                                         .torch = "x.ceil()",
                                                         .onnx = "Ceil"},
                                         .typing = Typing::closed};
  static double exact(double x) { return std::ceil(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return -floor(-x);
  }
  template <class I>
  static KINGPOST_BODY I integer(I x) {
    return x;
  }
};

struct Trunc {
  static constexpr FunctionTraits traits{.description = {.signature = "trunc(x:any)",
                                                         .summary = "Rounds towards zero",
                                                         .torch = "x.trunc()"},
                                         .typing = Typing::closed};
  static double exact(double x) { return std::trunc(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return copysign(floor(abs(x)), x);
  }
  template <class I>
  static KINGPOST_BODY I integer(I x) {
    return x;
  }
};

struct Round {
  static constexpr FunctionTraits traits{
      .description = {.signature = "round(x:any)",
                      .summary = "Rounds to the nearest integer, and a half to the even one",
                      .torch = "x.round()",
                      .onnx = "Round"},
      .typing = Typing::closed};
  static double exact(double x) { return std::nearbyint(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return nearest(x);
  }
  template <class I>
  static KINGPOST_BODY I integer(I x) {
    return x;
  }
};

struct Fmod {
  static constexpr FunctionTraits traits{
      .description = {.signature = "fmod(a:any, b:any)",
                      .summary = "The remainder with the sign of a. For integers, b = 0 gives 0",
                      .samples = "a[M,N] b[M,N]~0.25..1 | a:i32[M,N]~-99..99 b:i64[N]~-9..0",
                      .torch = "torch.fmod(a, b)",
                      .onnx = "Mod(a, b; fmod=1)"},
      .typing = Typing::arithmetic,
      .cycles = 200};
  static double exact(double a, double b) { return std::fmod(a, b); }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return fmod(a, b);
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return select(b == 0, b, a - quotient(a, b) * b);
  }
};

struct Remainder {
  static constexpr FunctionTraits traits{
      .description = {.signature = "remainder(a:any, b:any)",
                      .summary = "The remainder with the sign of b. For integers, b = 0 gives 0",
                      .samples = "a[M,N] b[M,N]~0.25..1 | a:i32[M,N]~-99..99 b:i64[N]~-9..0",
                      .torch = "torch.remainder(a, b)"},
      .typing = Typing::arithmetic,
      .ulps = 1,
      .cycles = 200};
  static double exact(double a, double b) {
    const double rest = std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    const V rest = fmod(a, b);
    return select(signs_differ(rest, b), rest + b, rest);
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    const I rest = Fmod::integer(a, b);
    return select(signs_differ(rest, b), rest + b, rest);
  }
};

struct FloorDivide {
  static constexpr FunctionTraits traits{
      .description = {.signature = "floor_divide(a:any, b:any)",
                      .summary = "a / b, rounded down. For integers, b = 0 gives 0",
                      .samples = "a[M,N] b[M,N]~0.25..1 | a:i32[M,N]~-99..99 b:i64[N]~-9..0",
                      .torch = "torch.floor_divide(a, b)"},
      .typing = Typing::arithmetic,
      .ulps = 3,
      .cycles = 200};
  static double exact(double a, double b) {
    const double rest = std::fmod(a, b);
    const double lower = rest != 0 && (rest < 0) != (b < 0) ? 1 : 0;
    return b == 0 ? a / b : std::nearbyint((a - rest) / b) - lower;
  }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    const V rest = fmod(a, b);
    return select(b == 0, a / b, nearest((a - rest) / b) - truth<V>(signs_differ(rest, b)));
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return quotient(a, b) - truth<I>(signs_differ(Fmod::integer(a, b), b));
  }
};

struct Maximum {
  static constexpr FunctionTraits traits{
      .description = {.signature = "maximum(a:any, b:any)",
                      .summary = "The greater, or NaN if either is",
                      .samples = "a[M,N] b[M,N] | a:i32[M,N]~-99..99 b:i64[N]~-9..9",
                      .torch = "torch.maximum(a, b)",
                      .onnx = "Max"},
      .typing = Typing::closed};
  static double exact(double a, double b) { return std::isnan(a) || a > b ? a : b; }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return select(is_nan(a), a, greater_of(a, b));
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return select(a > b, a, b);
  }
};

struct Minimum {
  static constexpr FunctionTraits traits{
      .description = {.signature = "minimum(a:any, b:any)",
                      .summary = "The lesser, or NaN if either is",
                      .samples = "a[M,N] b[M,N] | a:i32[M,N]~-99..99 b:i64[N]~-9..9",
                      .torch = "torch.minimum(a, b)",
                      .onnx = "Min"},
      .typing = Typing::closed};
  static double exact(double a, double b) { return std::isnan(a) || a < b ? a : b; }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return select(is_nan(a), a, lesser_of(a, b));
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return select(a < b, a, b);
  }
};

struct Clip {
  static constexpr FunctionTraits traits{.description = {.signature = "clip(x, low, high)"},
                                         .typing = Typing::closed};
  static double exact(double x, double low, double high) {
    return Minimum::exact(high, Maximum::exact(low, x));
  }
  template <class V>
  static KINGPOST_BODY V real(V x, V low, V high) {
    return Minimum::real(high, Maximum::real(low, x));
  }
  template <class I>
  static KINGPOST_BODY I integer(I x, I low, I high) {
    return Minimum::integer(high, Maximum::integer(low, x));
  }
};

struct Equal {
  static constexpr FunctionTraits traits{
      .description = {.signature = "equal(a:any, b:any)",
                      .summary = "a == b",
                      .samples = "a:i32[M,N]~0..3 b:i32[M,N]~0..3 | a[M,N] b[M,N] | "
                                 "a:i32[M,N]~-99..99 b:i64[N]~-9..9",
                      .torch = "torch.eq(a, b)",
                      .onnx = "Equal"},
      .typing = Typing::comparison};
  static double exact(double a, double b) { return a == b ? 1 : 0; }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return truth<V>(a == b);
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return truth<I>(a == b);
  }
};

struct NotEqual {
  static constexpr FunctionTraits traits{
      .description = {.signature = "not_equal(a:any, b:any)",
                      .summary = "a != b",
                      .samples = "a:i32[M,N]~0..3 b:i32[M,N]~0..3 | a[M,N] b[M,N] | "
                                 "a:i32[M,N]~-99..99 b:i64[N]~-9..9",
                      .torch = "torch.ne(a, b)"},
      .typing = Typing::comparison};
  static double exact(double a, double b) { return a != b ? 1 : 0; }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return truth<V>(a != b);
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return truth<I>(a != b);
  }
};

struct Less {
  static constexpr FunctionTraits traits{
      .description = {.signature = "less(a:any, b:any)",
                      .summary = "a < b",
                      .samples = "a[M,N] b[M,N] | a:i32[M,N]~-99..99 b:i64[N]~-9..9",
                      .torch = "torch.lt(a, b)",
                      .onnx = "Less"},
      .typing = Typing::comparison};
  static double exact(double a, double b) { return a < b ? 1 : 0; }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return truth<V>(a < b);
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return truth<I>(a < b);
  }
};

struct LessEqual {
  static constexpr FunctionTraits traits{
      .description = {.signature = "less_equal(a:any, b:any)",
                      .summary = "a <= b",
                      .samples = "a[M,N] b[M,N] | a:i32[M,N]~-99..99 b:i64[N]~-9..9",
                      .torch = "torch.le(a, b)",
                      .onnx = "LessOrEqual"},
      .typing = Typing::comparison};
  static double exact(double a, double b) { return a <= b ? 1 : 0; }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return truth<V>(a <= b);
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return truth<I>(a <= b);
  }
};

struct Where {
  static constexpr FunctionTraits traits{
      .description = {.signature = "where(condition:bool, a:any, b:any)",
                      .summary = "a where the condition holds, and b elsewhere",
                      .samples = "condition:bool[M,N] a[M,N] b[M,N] | condition:bool[M,1] "
                                 "a:i32[M,N]~-99..99 b:i64[N]~-9..9",
                      .torch = "torch.where(condition, a, b)",
                      .onnx = "Where"},
      .typing = Typing::selection};
  static double exact(double condition, double a, double b) { return condition > 0.5 ? a : b; }
  template <class V>
  static KINGPOST_BODY V real(V condition, V a, V b) {
    return select(condition > 0, a, b);
  }
  template <class I>
  static KINGPOST_BODY I integer(I condition, I a, I b) {
    return select(condition > 0, a, b);
  }
};

struct BitwiseAnd {
  static constexpr FunctionTraits traits{
      .description = {.signature = "bitwise_and(a:any, b:any)",
                      .summary = "a and b, of integers or bool",
                      .samples =
                          "a:i32[M,N]~-999..999 b:i32[M,N]~-999..999 | a:bool[M,N] b:bool[N]",
                      .torch = "a & b",
                      .onnx = "BitwiseAnd"},
      .typing = Typing::bitwise};
  static double exact(double a, double b) {
    return static_cast<double>(std::llround(a) & std::llround(b));
  }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return a * b;
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return a & b;
  }
};

struct BitwiseOr {
  static constexpr FunctionTraits traits{
      .description = {.signature = "bitwise_or(a:any, b:any)",
                      .summary = "a or b, of integers or bool",
                      .samples =
                          "a:i32[M,N]~-999..999 b:i32[M,N]~-999..999 | a:bool[M,N] b:bool[N]",
                      .torch = "a | b",
                      .onnx = "BitwiseOr"},
      .typing = Typing::bitwise};
  static double exact(double a, double b) {
    return static_cast<double>(std::llround(a) | std::llround(b));
  }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return greater_of(a, b);
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return a | b;
  }
};

struct BitwiseXor {
  static constexpr FunctionTraits traits{
      .description = {.signature = "bitwise_xor(a:any, b:any)",
                      .summary = "a xor b, of integers or bool",
                      .samples =
                          "a:i32[M,N]~-999..999 b:i32[M,N]~-999..999 | a:bool[M,N] b:bool[N]",
                      .torch = "a ^ b",
                      .onnx = "BitwiseXor"},
      .typing = Typing::bitwise};
  static double exact(double a, double b) {
    return static_cast<double>(std::llround(a) ^ std::llround(b));
  }
  template <class V>
  static KINGPOST_BODY V real(V a, V b) {
    return abs(a - b);
  }
  template <class I>
  static KINGPOST_BODY I integer(I a, I b) {
    return a ^ b;
  }
};

using Arithmetic =
    std::tuple<Copy, Add, Sub, Mul, Div, Fma, Axpy, Negative, Abs, Sign, Floor, Ceil, Trunc, Round,
               Fmod, Remainder, FloorDivide, Maximum, Minimum, Clip, Equal, NotEqual, Less,
               LessEqual, Where, BitwiseAnd, BitwiseOr, BitwiseXor>;

}  // namespace kingpost::scalar
