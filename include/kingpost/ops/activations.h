// The activations, with PyTorch's names and defaults.
#pragma once

#include "kingpost/ops/apply.h"

namespace kingpost {

inline Value relu(const Value& x) { return apply_op("relu", {x}); }
inline Value relu6(const Value& x) { return apply_op("relu6", {x}); }
inline Value sigmoid(const Value& x) { return apply_op("sigmoid", {x}); }
inline Value log_sigmoid(const Value& x) { return apply_op("log_sigmoid", {x}); }
inline Value silu(const Value& x) { return apply_op("silu", {x}); }
inline Value mish(const Value& x) { return apply_op("mish", {x}); }
inline Value selu(const Value& x) { return apply_op("selu", {x}); }
inline Value softsign(const Value& x) { return apply_op("softsign", {x}); }
inline Value tanhshrink(const Value& x) { return apply_op("tanhshrink", {x}); }
inline Value hardsigmoid(const Value& x) { return apply_op("hardsigmoid", {x}); }
inline Value hardswish(const Value& x) { return apply_op("hardswish", {x}); }

/// `approximate` is "none" or "tanh".
inline Value gelu(const Value& x, const std::string& approximate = "none") {
  return apply_op("gelu", {x}, {{"approximate", approximate}});
}
inline Value leaky_relu(const Value& x, double negative_slope = 0.01) {
  return apply_op("leaky_relu", {x}, {{"negative_slope", negative_slope}});
}
inline Value prelu(const Value& x, const Value& slope) { return apply_op("prelu", {x, slope}); }
inline Value elu(const Value& x, double alpha = 1) {
  return apply_op("elu", {x}, {{"alpha", alpha}});
}
inline Value celu(const Value& x, double alpha = 1) {
  return apply_op("celu", {x}, {{"alpha", alpha}});
}
inline Value softplus(const Value& x, double beta = 1) {
  return apply_op("softplus", {x}, {{"beta", beta}});
}
inline Value hardtanh(const Value& x, double min_val = -1, double max_val = 1) {
  return apply_op("hardtanh", {x}, {{"min_val", min_val}, {"max_val", max_val}});
}
inline Value softshrink(const Value& x, double lambd = 0.5) {
  return apply_op("softshrink", {x}, {{"lambd", lambd}});
}
inline Value hardshrink(const Value& x, double lambd = 0.5) {
  return apply_op("hardshrink", {x}, {{"lambd", lambd}});
}
inline Value threshold(const Value& x, double threshold, double value) {
  return apply_op("threshold", {x}, {{"threshold", threshold}, {"value", value}});
}
inline Value glu(const Value& x, std::int64_t axis = -1) {
  return apply_op("glu", {x}, {{"axis", axis}});
}

}  // namespace kingpost
