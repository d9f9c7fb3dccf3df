#include <cmath>

#include "graph/planned.h"
#include "ops/primitives/elementwise.h"

namespace kingpost::testing {
namespace {

using UnarySpelling = Value (*)(const Value&);

Trial trial_of_spelling(UnarySpelling spelling, DType dtype = DType::f32) {
  Trial trial;
  trial.output(spelling(trial.input({dtype, {7, 131}}, normal(3))));
  return trial;
}

void expect_activation(UnarySpelling wanted, std::initializer_list<UnarySpelling> spellings) {
  const OpPtr op = nodes_after_passes(trial_of_spelling(wanted)).at(0).op;
  for (const UnarySpelling spelling : spellings) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      const Trial trial = trial_of_spelling(spelling, dtype);
      expect_operators(trial, {std::string(op->name())});
      EXPECT_EQ(nodes_after_passes(trial).at(0).op->attributes(), op->attributes())
          << trial.describe();
    }
  }
}

Value spelt_gelu(const Value& x) { return 0.5 * x * (1 + erf(x / 1.4142135)); }

TEST(RecogniseActivations, Gelu) {
  expect_activation(
      [](const Value& x) { return gelu(x); },
      {spelt_gelu, [](const Value& x) { return x * (erf(x * 0.70710678) + 1) * 0.5; },
       [](const Value& x) { return x / 2 + x / 2 * erf(x / sqrt(full(x.graph(), {}, 2.0))); },
       [](const Value& x) { return x * (0.5 - erf(-x * std::sqrt(0.5)) / 2); }});
}

TEST(RecogniseActivations, GeluByTanh) {
  expect_activation([](const Value& x) { return gelu(x, "tanh"); },
                    {[](const Value& x) {
                       return 0.5 * x * (1 + tanh(0.7978845 * (x + 0.044715 * power(x, 3))));
                     },
                     [](const Value& x) {
                       return x * 0.5 * (1 + tanh(x * 0.7978845608 * (1 + 0.044715 * x * x)));
                     },
                     [](const Value& x) {
                       return x * sigmoid(x * (1.5957691216 + 0.0713548163 * kingpost::square(x)));
                     }});
}

TEST(RecogniseActivations, SigmoidAndSilu) {
  expect_activation([](const Value& x) { return sigmoid(x); },
                    {[](const Value& x) { return 1 / (1 + exp(-x)); },
                     [](const Value& x) { return 0.5 + 0.5 * tanh(x / 2); }});
  expect_activation([](const Value& x) { return silu(x); },
                    {[](const Value& x) { return sigmoid(x) * x; },
                     [](const Value& x) { return x / (exp(-x) + 1); },
                     [](const Value& x) { return x * reciprocal(1 + exp(x * -1)); }});
}

TEST(RecogniseActivations, Mish) {
  expect_activation(
      [](const Value& x) { return mish(x); },
      {[](const Value& x) { return x * tanh(softplus(x)); },
       [](const Value& x) { return tanh(log(1 + exp(x))) * x; },
       [](const Value& x) { return x * tanh(where(greater(x, 20), x, log1p(exp(x)))); }});
}

TEST(RecogniseActivations, ThoseWithCorners) {
  expect_activation(
      [](const Value& x) { return hardswish(x); },
      {[](const Value& x) { return x * clip(x + 3, 0, 6) / 6; },
       [](const Value& x) { return x * maximum(0, minimum(1, x * (1.0 / 6) + 0.5)); }});
  expect_activation([](const Value& x) { return relu(x); },
                    {[](const Value& x) { return maximum(x, 0); }});
  expect_activation([](const Value& x) { return leaky_relu(x, 0.25); },
                    {[](const Value& x) { return where(greater(x, 0), x, x * 0.25); },
                     [](const Value& x) { return maximum(x, 0.25 * x); }});
}

TEST(RecogniseActivations, LeavesWhatDiffersAnywhere) {
  for (const UnarySpelling spelling : std::initializer_list<UnarySpelling>{
           [](const Value& x) { return 0.5 * x * (1 + erf(x / 1.414)); },
           [](const Value& x) { return x + 0; },
           [](const Value& x) { return x * sigmoid(1.702 * x); },
           [](const Value& x) { return minimum(silu(x), 1e30); },
           [](const Value& x) { return sigmoid(x) + 1e-12; },
           [](const Value& x) { return clip(sigmoid(x), 1e-30, 1); },
           [](const Value& x) { return where(less(abs(x - 1.2345), 1e-5), 0, silu(x)); },
           [](const Value& x) { return silu(x) + exp(-kingpost::square((x - 1.06) * 1000)); },
           [](const Value& x) {
             return where(less(x, 5.3), silu(x), where(less_equal(x, 5.3), 0, silu(x)));
           },
           // These differ for NaN, and where the exponential overflows.
           [](const Value& x) { return where(greater(x, 0), x, 0); },
           [](const Value& x) { return log(1 + exp(x)); }}) {
    expect_left_alone(trial_of_spelling(spelling), "recognise_activations");
  }
}

TEST(RecogniseActivations, StopsAtItsInputAndAtWhatOthersRead) {
  Trial trial;
  const Value x = trial.input({DType::f32, {5, 33}});
  const Value gate = sigmoid(x);
  trial.output(spelt_gelu(x * 3 + trial.input({DType::f32, {33}})));
  trial.output(x * gate);
  trial.output(gate);
  expect_operators(trial, {"sigmoid", "mul", "add", "gelu", "mul"});
}

}  // namespace
}  // namespace kingpost::testing
