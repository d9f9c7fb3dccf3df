// The activations that are worth a function of their own. The rest are composites.
#pragma once

#include <tuple>

#include "ops/scalar/transcendental.h"

namespace kingpost::scalar {

/// x sigmoid(gate), from e^-|gate|, which cannot overflow.
template <class V>
KINGPOST_BODY V gated(const V& x, const V& gate) {
  const V small = exp_nonpositive(-abs(gate));
  return select(gate < 0, x * small, x) / (1 + small);
}

struct Relu {
  static constexpr FunctionTraits traits{.description = {.signature = "relu(x:any)",
                                                         .summary = "max(x, 0)",
                                                         .torch = "x.clamp_min(0)",
                                                         .onnx = "Relu"},
                                         .typing = Typing::closed};
  static double exact(double x) { return x < 0 ? 0 : x; }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return greater_of(V(0), x);
  }
  template <class I>
  static KINGPOST_BODY I integer(I x) {
    return select(x < 0, I(0), x);
  }
};

struct LeakyRelu {
  static constexpr FunctionTraits traits{
      .description = {.signature = "leaky_relu(x; negative_slope=0.01)",
                      .summary = "x, or negative_slope·x below 0",
                      .torch = "F.leaky_relu(x, negative_slope)",
                      .onnx = "LeakyRelu(x; alpha=negative_slope)"},
      .ulps = 2};
  static double exact(double x, double slope) { return x < 0 ? slope * x : x; }
  template <class V>
  static KINGPOST_BODY V real(V x, V slope) {
    return select(x < 0, slope * x, x);
  }
};

struct Elu {
  static constexpr FunctionTraits traits{.description = {.signature = "elu(x; alpha=1.0)",
                                                         .summary = "x, or alpha·(eˣ − 1) below 0",
                                                         .torch = "F.elu(x, alpha)",
                                                         .onnx = "Elu"},
                                         .ulps = 6,
                                         .absolute_ulps = 2,
                                         .cycles = 9};
  static double exact(double x, double alpha) { return x < 0 ? alpha * std::expm1(x) : x; }
  template <class V>
  static KINGPOST_BODY V real(V x, V alpha) {
    return select(x < 0, alpha * expm1(x), x);
  }
};

struct Sigmoid {
  static constexpr FunctionTraits traits{.description = {.signature = "sigmoid(x:any)",
                                                         .summary = "1 / (1 + e⁻ˣ)",
                                                         .torch = "x.sigmoid()",
                                                         .onnx = "Sigmoid"},
                                         .ulps = 6,
                                         .cycles = 10};
  static double exact(double x) { return 1 / (1 + std::exp(-x)); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return gated(V(1), x);
  }
};

struct Silu {
  static constexpr FunctionTraits traits{
      .description = {.signature = "silu(x)", .summary = "x·sigmoid(x)", .torch = "F.silu(x)"},
      .ulps = 6,
      .cycles = 10};
  static double exact(double x) { return x * Sigmoid::exact(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return gated(x, x);
  }
};

struct Gelu {
  static constexpr FunctionTraits traits{
      .description = {.signature = "gelu(x)"}, .ulps = 8, .cycles = 10};
  static double exact(double x) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    const V tail = normal_tail(x);
    return x * select(x < 0, tail, 1 - tail);
  }
};

/// x (1 + tanh(u)) / 2 is x sigmoid(2u), in which nothing cancels.
struct GeluTanh {
  static constexpr FunctionTraits traits{
      .description = {.signature = "gelu_tanh(x)"}, .ulps = 8, .cycles = 10};
  static double exact(double x) {
    return x * Sigmoid::exact(1.5957691216057308 * (x + 0.044715 * x * x * x));
  }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return gated(x, x * (x * x * 0.0713548163F + 1.59576912F));
  }
};

struct Softplus {
  static constexpr FunctionTraits traits{.description = {.signature = "softplus(x; beta=1.0)",
                                                         .summary = "log(1 + exp(beta·x)) / beta",
                                                         .samples = "x[M,N] | x[M,N]; beta=2.5",
                                                         .torch = "F.softplus(x, beta)"},
                                         .ulps = 8,
                                         .argument_ulps = 1,
                                         .cycles = 22};
  static double exact(double x, double beta) {
    return (Relu::exact(beta * x) + std::log1p(std::exp(-std::abs(beta * x)))) / beta;
  }
  template <class V>
  static KINGPOST_BODY V real(V x, V beta) {
    return select(beta * x < 0, V(0), x) + log1p(exp_nonpositive(-abs(beta * x))) / beta;
  }
};

/// The tanh of log(1 + e) is n / (n + 2), where n = e (e + 2).
struct Mish {
  static constexpr FunctionTraits traits{.description = {.signature = "mish(x)",
                                                         .summary = "x·tanh(softplus(x))",
                                                         .torch = "F.mish(x)",
                                                         .onnx = "Mish"},
                                         .ulps = 10,
                                         .argument_ulps = 1,
                                         .cycles = 11};
  static double exact(double x) { return x * std::tanh(Softplus::exact(x, 1)); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    const V grown = exp(lesser_of(V(20), x));
    const V n = grown * (grown + 2);
    return x * (n / (n + 2));
  }
};

struct Hardsigmoid {
  static constexpr FunctionTraits traits{
      .description = {.signature = "hardsigmoid(x)",
                      .summary = "clip(x / 6 + 1/2, 0, 1)",
                      .torch = "F.hardsigmoid(x)",
                      .onnx = "HardSigmoid(x; alpha=0.16666666666666666, beta=0.5)"},
      .ulps = 3,
      .argument_ulps = 2};
  static double exact(double x) { return x < -3 ? 0 : x > 3 ? 1 : x / 6 + 0.5; }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return lesser_of(V(1), greater_of(V(0), (x + 3) * (1.0F / 6)));
  }
};

struct Hardswish {
  static constexpr FunctionTraits traits{.description = {.signature = "hardswish(x)",
                                                         .summary = "x·hardsigmoid(x)",
                                                         .torch = "F.hardswish(x)",
                                                         .onnx = "HardSwish"},
                                         .ulps = 4,
                                         .argument_ulps = 2};
  static double exact(double x) { return x * Hardsigmoid::exact(x); }
  template <class V>
  static KINGPOST_BODY V real(V x) {
    return x * Hardsigmoid::real(x);
  }
};

using Activations = std::tuple<Relu, LeakyRelu, Elu, Sigmoid, Silu, Gelu, GeluTanh, Softplus, Mish,
                               Hardsigmoid, Hardswish>;

}  // namespace kingpost::scalar
