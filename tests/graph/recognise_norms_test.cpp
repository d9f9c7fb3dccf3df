#include "graph/planned.h"

namespace kingpost::testing {
namespace {

using NormSpelling = Value (*)(const Value& x, const Value& weight, const Value& bias);

Trial trial_of_norm(NormSpelling spelling, DType dtype = DType::f32, const Dims& line = {37}) {
  Trial trial;
  const Value x = trial.input({dtype, {3, 5, 37}}, uniform(-1, 4));
  const Value weight = trial.input({dtype, line}, {}, true);
  trial.output(spelling(x, weight, trial.input({dtype, line})));
  return trial;
}

Value row_mean(const Value& x) { return mean(x, -1, true); }

// The lambdas take what they need.
#define NORM(formula)                                                                    \
  [](const Value& x, [[maybe_unused]] const Value& w, [[maybe_unused]] const Value& b) { \
    return formula;                                                                      \
  }

Value onnx_layer_norm(const Value& x, const Value& w, const Value& b) {
  const Value centred = x - row_mean(x);
  return centred / sqrt(row_mean(power(centred, 2.0)) + 1e-5) * w + b;
}

Value llama_rms_norm(const Value& x, const Value& w, const Value& /*b*/) {
  const Value wide = copy(x, DType::f32);
  const Value normed = wide * rsqrt(row_mean(power(wide, 2)) + 1e-6);
  return w * (x.type().dtype == DType::f32 ? normed : copy(normed, x.type().dtype));
}

TEST(RecogniseNorms, RmsNorm) {
  for (const NormSpelling spelling : std::initializer_list<NormSpelling>{
           llama_rms_norm, NORM(x / sqrt(1e-3 + sum(x * x, 2, true) / 37)),
           NORM(reciprocal(sqrt(sum(kingpost::square(x), -1, true) * (1.0 / 37) + 1e-5)) * x * w),
           NORM(x * power(expand_dims(mean(x * x, -1), 2), -0.5)),
           NORM(w * x / sqrt(row_mean(x * x) + 0.5)), NORM(rms_norm(x) * reshape(w, {1, 1, 37})),
           NORM(copy(rms_norm(copy(x, DType::f32)) * copy(w, DType::f32), x.type().dtype))}) {
    expect_operators(trial_of_norm(spelling), {"rms_norm"});
    expect_operators(trial_of_norm(spelling, DType::bf16), {"rms_norm"});
  }
}

TEST(RecogniseNorms, LayerNorm) {
  for (const NormSpelling spelling : std::initializer_list<NormSpelling>{
           onnx_layer_norm, NORM(b + w * (x - row_mean(x)) / sqrt(var(x, 2, true) + 1e-12)),
           NORM((x - sum(x, -1, true) / 37) * rsqrt(var(x, -1, true) + 1e-5) + b),
           NORM(copy(onnx_layer_norm(copy(x, DType::f32), w, b), x.type().dtype))}) {
    expect_operators(trial_of_norm(spelling), {"layer_norm"});
    expect_operators(trial_of_norm(spelling, DType::f16), {"layer_norm"});
  }
}

TEST(RecogniseNorms, OverSeveralLastAxes) {
  const NormSpelling spelling =
      NORM((x - mean(x, {1, 2}, true)) / sqrt(var(x, {1, 2}, true) + 1e-5) * w + b);
  expect_operators(trial_of_norm(spelling, DType::f32, {5, 37}), {"layer_norm"});
  expect_operators(trial_of_norm(spelling), {"layer_norm", "mul", "add"});
}

Value spelt_softmax(const Value& x, int64_t axis) {
  const Value weights = exp(x - max(x, axis, true));
  return axis == 0 ? reciprocal(sum(weights, axis, true)) * weights
                   : weights / sum(weights, axis, true);
}

TEST(RecogniseNorms, Softmax) {
  for (const NormSpelling spelling : std::initializer_list<NormSpelling>{
           NORM(spelt_softmax(x, -1)), NORM(spelt_softmax(x, 0)),
           NORM(copy(spelt_softmax(copy(x, DType::f32), 1), x.type().dtype))}) {
    expect_operators(trial_of_norm(spelling), {"softmax"});
    expect_operators(trial_of_norm(spelling, DType::bf16), {"softmax"});
  }
}

TEST(RecogniseNorms, LeavesNearMisses) {
  for (const NormSpelling spelling : std::initializer_list<NormSpelling>{
           NORM(x / sqrt(sum(x * x, -1, true) / 36 + 1e-5)),
           NORM(x / sqrt(mean(x * x, 1, true) + 1e-5)), NORM(x / (sqrt(row_mean(x * x)) + 1e-5)),
           NORM(x / sqrt(row_mean(x * x) + -1e-5)), NORM(x / sqrt(row_mean(x * x) + w * w)),
           NORM(x / sqrt(var(x, -1, true) + 1e-5)),
           NORM(x * rsqrt(copy(row_mean(x * x), DType::bf16))),
           NORM((x - row_mean(x)) / sqrt(row_mean(x * x) + 1e-5)),
           NORM((x - row_mean(x)) / sqrt(var(x, -1, true, 1) + 1e-5)), NORM(rms_norm(x) + b),
           NORM(layer_norm(x, {}, b) * w), NORM(exp(x) / sum(exp(x), -1, true)),
           NORM(exp(x - max(x, 1, true)) / sum(exp(x - max(x, 1, true)), 2, true))}) {
    expect_left_alone(trial_of_norm(spelling), "recognise_norms");
  }
}

TEST(RecogniseNorms, LeavesAMeanThatBroadcastsAlongTheWrongAxis) {
  Trial trial;
  const Value x = trial.input({DType::f32, {9, 9}});
  trial.output(x * rsqrt(mean(x * x, -1) + 1e-5));
  expect_left_alone(trial, "recognise_norms");
}

#undef NORM

}  // namespace
}  // namespace kingpost::testing
