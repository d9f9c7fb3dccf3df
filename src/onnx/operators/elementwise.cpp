#include "onnx/element_types.h"
#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

using Reads = Translator::Reads;

Value folded(const NodeCall& call, std::string_view op) {
  const std::vector<Value> inputs = call.inputs();
  Value result = inputs.front();
  for (std::size_t i = 1; i < inputs.size(); ++i) result = apply_op(op, {result, inputs[i]});
  return result;
}

/// Integers round towards zero.
Value quotient(NodeCall& call) {
  if (is_float(call.dtype())) return call[0] / call[1];
  return floor_divide(call[0] - fmod(call[0], call[1]), call[1]);
}

Value raised(NodeCall& call) {
  const Value a = call[0];
  const Value b = call[1];
  if (is_float(call.dtype()) || !is_float(call.dtype(1))) return as_type(power(a, b), call.dtype());
  // A whole exponent must give the whole result, and f32 might fall just short of it.
  const Value exact = as_type(power(a, as_type(b, DType::i64)), call.dtype());
  return where(equal(b, trunc(b)), exact, as_type(power(widened(a), b), call.dtype()));
}

Value clipped(NodeCall& call) {
  Value x = call[0];
  if (call.has("min")) x = maximum(x, call.real("min"));
  if (call.has("max")) x = minimum(x, call.real("max"));
  return call.has(1) || call.has(2) ? clip(x, call[1], call[2]) : x;
}

Value is_infinite(NodeCall& call) {
  const Value x = call[0];
  if (!call.flag("detect_negative", true) && !call.flag("detect_positive", true)) {
    return call.filled({DType::boolean, call.shape()}, int64_t{0});
  }
  if (!call.flag("detect_negative", true)) return logical_and(isinf(x), greater(x, 0));
  return call.flag("detect_positive", true) ? isinf(x) : logical_and(isinf(x), less(x, 0));
}

Value shifted(NodeCall& call) {
  const Value factor = power(2, minimum(as_type(call[1], DType::i64), 8));
  const Value x = as_type(call[0], DType::i64);
  return as_type(call.word("direction") == "LEFT" ? x * factor : floor_divide(x, factor),
                 call.dtype());
}

Value shrunk(NodeCall& call) {
  const Value x = call[0];
  const double bias = call.real("bias", 0);
  const double lambd = call.real("lambd", 0.5);
  return as_type(where(less(x, -lambd), x + bias, where(greater(x, lambd), x - bias, 0)),
                 call.dtype());
}

Value hard_sigmoid(NodeCall& call) {
  const double alpha = call.real("alpha", 0.2F);
  const double beta = call.real("beta", 0.5);
  if (alpha == 1.0F / 6 && beta == 0.5) return hardsigmoid(call[0]);
  return clip(call[0] * alpha + beta, 0, 1);
}

Results dropout(NodeCall& call) {
  if (call.has(2) && call.whole(2) != 0 && (!call.has(1) || to_real(call.number(1)) != 0)) {
    fail(ErrorKind::unsupported, "kingpost drops nothing out, as training would");
  }
  return {call[0], call.filled({DType::boolean, call.shape()}, int64_t{1})};
}

Value random_tensor(const NodeCall& call, bool is_normal) {
  const TensorType like =
      call.has(0) ? call.type() : TensorType{DType::f32, Dims(call.list("shape"))};
  const Value noise = call.noise({DType::f32, like.shape}, is_normal);
  const double start = call.real(is_normal ? "mean" : "low", 0);
  const double scale = is_normal ? call.real("scale", 1) : call.real("high", 1) - start;
  return as_type(noise * scale + start, call.named_type("dtype", like.dtype));
}

Value bernoulli(NodeCall& call) {
  const Value drawn = less(call.noise({DType::f32, call.shape()}, false), call[0]);
  return as_type(drawn, call.named_type("dtype", call.dtype()));
}

Value with_bias(const NodeCall& call) { return call.has(1) ? call[0] + call[1] : call[0]; }

Value swish(const Value& x, double alpha) { return alpha == 1 ? silu(x) : x * sigmoid(x * alpha); }

}  // namespace

Translators elementwise_translators() {
  const auto normal = [](NodeCall& call) { return random_tensor(call, true); };
  const auto uniform = [](NodeCall& call) { return random_tensor(call, false); };
  return {
      {"Identity(input)", [](NodeCall& call) { return call[0]; }},
      {"Cast(input; to, saturate, round_mode)",
       [](NodeCall& call) { return as_type(call[0], element_type(call.integer("to"))); }},
      {"CastLike(input, target_type; saturate, round_mode)",
       [](NodeCall& call) { return as_type(call[0], call.dtype(1)); }},
      {"Sum(data, ...)", [](NodeCall& call) { return folded(call, "add"); }},
      {"Mean(data, ...)",
       [](NodeCall& call) { return folded(call, "add") / call.inputs().size(); }},
      {"Max(data, ...)", [](NodeCall& call) { return folded(call, "maximum"); }},
      {"Min(data, ...)", [](NodeCall& call) { return folded(call, "minimum"); }},
      {"Div(A, B)", quotient},
      {"Mod(A, B; fmod)",
       [](NodeCall& call) { return folded(call, call.flag("fmod") ? "fmod" : "remainder"); }},
      {"Pow(X, Y)", raised},
      {"Clip(input, min?, max?; min, max)", clipped},
      {"IsInf(X; detect_negative, detect_positive)", is_infinite},
      {"BitShift(X, Y; direction=LEFT|RIGHT)", shifted},
      {"LeakyRelu(X; alpha)",
       [](NodeCall& call) { return leaky_relu(call[0], call.real("alpha", 0.01F)); }},
      {"ThresholdedRelu(X; alpha)",
       [](NodeCall& call) { return where(greater(call[0], call.real("alpha", 1)), call[0], 0); }},
      {"Selu(X; alpha, gamma)",
       [](NodeCall& call) {
         return elu(call[0], call.real("alpha", 1.6732632F)) * call.real("gamma", 1.050701F);
       }},
      {"HardSigmoid(X; alpha, beta)", hard_sigmoid},
      {"Softplus(X)", [](NodeCall& call) { return softplus(call[0]); }},
      {"Shrink(input; bias, lambd)", shrunk},
      {"Swish(X; alpha)", [](NodeCall& call) { return swish(call[0], call.real("alpha", 1)); }},
      {"Dropout(data, ratio?, training_mode?; ratio, seed)", dropout},
      {"RandomNormal(; shape, dtype, mean, scale, seed)", normal, Reads::chance},
      {"RandomNormalLike(input; dtype, mean, scale, seed)", normal, Reads::chance},
      {"RandomUniform(; shape, dtype, low, high, seed)", uniform, Reads::chance},
      {"RandomUniformLike(input; dtype, low, high, seed)", uniform, Reads::chance},
      {"Bernoulli(input; dtype, seed)", bernoulli, Reads::chance},
      {"com.microsoft.Gelu(X)", [](NodeCall& call) { return gelu(call[0]); }},
      {"com.microsoft.BiasGelu(A, B)", [](NodeCall& call) { return gelu(with_bias(call)); }},
      {"com.microsoft.FastGelu(X, bias?)",
       [](NodeCall& call) { return gelu(with_bias(call), "tanh"); }},
      {"com.microsoft.QuickGelu(X; alpha)",
       [](NodeCall& call) { return swish(call[0], call.real("alpha", 1.702F)); }},
  };
}

}  // namespace kingpost::onnx
