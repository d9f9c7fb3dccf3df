// Element-wise operators. They broadcast as in NumPy, and promote types as in PyTorch.
#pragma once

#include "kingpost/ops/apply.h"

namespace kingpost {

/// Copies, converting to `dtype` if one is given.
inline Value copy(const Value& x, std::optional<DType> dtype = {}) {
  return apply_op("copy", {x}, with_dtype(dtype));
}

inline Value add(const ValueOrNumber& a, const ValueOrNumber& b) { return apply_op("add", {a, b}); }
inline Value sub(const ValueOrNumber& a, const ValueOrNumber& b) { return apply_op("sub", {a, b}); }
inline Value mul(const ValueOrNumber& a, const ValueOrNumber& b) { return apply_op("mul", {a, b}); }
inline Value div(const ValueOrNumber& a, const ValueOrNumber& b) { return apply_op("div", {a, b}); }
inline Value power(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("power", {a, b});
}
inline Value fmod(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("fmod", {a, b});
}
inline Value remainder(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("remainder", {a, b});
}
inline Value floor_divide(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("floor_divide", {a, b});
}
inline Value maximum(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("maximum", {a, b});
}
inline Value minimum(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("minimum", {a, b});
}

inline Value fma(const ValueOrNumber& a, const ValueOrNumber& b, const ValueOrNumber& c) {
  return apply_op("fma", {a, b, c});
}
/// alpha * x + y.
inline Value axpy(double alpha, const Value& x, const Value& y) {
  return apply_op("axpy", {x, y}, {{"alpha", alpha}});
}
inline Value clip(const Value& x, const ValueOrNumber& min, const ValueOrNumber& max = {}) {
  return apply_op("clip", {x, min, max});
}
inline Value where(const Value& condition, const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("where", {condition, a, b});
}

inline Value negative(const Value& x) { return apply_op("negative", {x}); }
inline Value abs(const Value& x) { return apply_op("abs", {x}); }
inline Value sign(const Value& x) { return apply_op("sign", {x}); }
inline Value floor(const Value& x) { return apply_op("floor", {x}); }
inline Value ceil(const Value& x) { return apply_op("ceil", {x}); }
inline Value trunc(const Value& x) { return apply_op("trunc", {x}); }
inline Value round(const Value& x) { return apply_op("round", {x}); }
inline Value square(const Value& x) { return apply_op("square", {x}); }
inline Value reciprocal(const Value& x) { return apply_op("reciprocal", {x}); }
inline Value sqrt(const Value& x) { return apply_op("sqrt", {x}); }
inline Value rsqrt(const Value& x) { return apply_op("rsqrt", {x}); }

inline Value exp(const Value& x) { return apply_op("exp", {x}); }
inline Value exp2(const Value& x) { return apply_op("exp2", {x}); }
inline Value expm1(const Value& x) { return apply_op("expm1", {x}); }
inline Value log(const Value& x) { return apply_op("log", {x}); }
inline Value log2(const Value& x) { return apply_op("log2", {x}); }
inline Value log10(const Value& x) { return apply_op("log10", {x}); }
inline Value log1p(const Value& x) { return apply_op("log1p", {x}); }
inline Value erf(const Value& x) { return apply_op("erf", {x}); }

inline Value arctan2(const ValueOrNumber& y, const ValueOrNumber& x) {
  return apply_op("arctan2", {y, x});
}
inline Value sin(const Value& x) { return apply_op("sin", {x}); }
inline Value cos(const Value& x) { return apply_op("cos", {x}); }
inline Value tan(const Value& x) { return apply_op("tan", {x}); }
inline Value arcsin(const Value& x) { return apply_op("arcsin", {x}); }
inline Value arccos(const Value& x) { return apply_op("arccos", {x}); }
inline Value arctan(const Value& x) { return apply_op("arctan", {x}); }
inline Value sinh(const Value& x) { return apply_op("sinh", {x}); }
inline Value cosh(const Value& x) { return apply_op("cosh", {x}); }
inline Value tanh(const Value& x) { return apply_op("tanh", {x}); }
inline Value arcsinh(const Value& x) { return apply_op("arcsinh", {x}); }
inline Value arccosh(const Value& x) { return apply_op("arccosh", {x}); }
inline Value arctanh(const Value& x) { return apply_op("arctanh", {x}); }

inline Value equal(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("equal", {a, b});
}
inline Value not_equal(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("not_equal", {a, b});
}
inline Value less(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("less", {a, b});
}
inline Value less_equal(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("less_equal", {a, b});
}
inline Value greater(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("greater", {a, b});
}
inline Value greater_equal(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("greater_equal", {a, b});
}

inline Value isnan(const Value& x) { return apply_op("isnan", {x}); }
inline Value isinf(const Value& x) { return apply_op("isinf", {x}); }
inline Value isfinite(const Value& x) { return apply_op("isfinite", {x}); }
inline Value logical_not(const Value& x) { return apply_op("logical_not", {x}); }
inline Value bitwise_not(const Value& x) { return apply_op("bitwise_not", {x}); }

inline Value logical_and(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("logical_and", {a, b});
}
inline Value logical_or(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("logical_or", {a, b});
}
inline Value logical_xor(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("logical_xor", {a, b});
}
inline Value bitwise_and(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("bitwise_and", {a, b});
}
inline Value bitwise_or(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("bitwise_or", {a, b});
}
inline Value bitwise_xor(const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply_op("bitwise_xor", {a, b});
}

inline Value operator+(const ValueOrNumber& a, const ValueOrNumber& b) { return add(a, b); }
inline Value operator-(const ValueOrNumber& a, const ValueOrNumber& b) { return sub(a, b); }
inline Value operator*(const ValueOrNumber& a, const ValueOrNumber& b) { return mul(a, b); }
inline Value operator/(const ValueOrNumber& a, const ValueOrNumber& b) { return div(a, b); }
inline Value operator-(const Value& x) { return negative(x); }

}  // namespace kingpost
