// The error of a reduction does not grow with its length. The limits are a few times PyTorch's
// error on short rows, and far inside the checker's bound, which also admits plain loops.
#include <gtest/gtest.h>

#include "support/kernels.h"

namespace kingpost::testing {
namespace {

/// 2^bits, or less where each element is slow.
int64_t long_length(int bits) {
#if defined(__SANITIZE_ADDRESS__)
  bits -= 3;
#endif
  return int64_t{1} << (bits + (extensive() ? 2 : 0) - (tests_in_software() ? 3 : 0));
}

/// Every rounding of a sum of equal terms has the same sign.
Recipe constant_at(double value) { return {.scale = 0, .offset = value}; }

TEST(LongSums, Norms) {
  const TensorType type{DType::f32, {long_length(20) + 3}};
  for (int kind = 0; kind < 4; ++kind) {
    Trial trial;
    const Value x = kind == 0   ? relu(trial.input(type))
                    : kind == 1 ? trial.spoilt(type, 0, 1000)
                    : kind == 2 ? trial.input(type, {.offset = 1e4})
                                : trial.input(type, {.scale = 0.03, .offset = 1e6});
    trial.output(layer_norm(x));
    trial.output(rms_norm(x));
    expect_within(trial, 4e-7);
  }
}

TEST(LongSums, SoftmaxAlongAnyAxis) {
  for (const Recipe& recipe : {Recipe{}, normal(4)}) {
    Trial trial;
    const Value x = trial.input({DType::f32, {long_length(19), 2}}, recipe);
    trial.output(softmax(x, 0));
    trial.output(softmax(reshape(x, {-1})));
    expect_within(trial, 6e-7);
  }
}

TEST(LongSums, Attention) {
  for (const int64_t keys : {int64_t{8000}, long_length(17) + 5}) {
    for (const int64_t queries : {1, 17}) {
      Trial trial;
      const Value q = trial.input({DType::f32, {1, 1, queries, 4}});
      const Value k = trial.input({DType::f32, {1, 1, keys, 4}});
      const Value v = trial.input({DType::f32, {1, 1, keys, 4}}, uniform(1, 2));
      const Value mask =
          keys % 2 == 0 ? Value{} : trial.input({DType::boolean, {keys}}, uniform(0, 1));
      trial.output(attention(q, k, v, mask));
      expect_within(trial, 6e-7);
    }
  }
}

TEST(LongSums, AttentionWhoseFirstSpansAreHiddenOrFadeAway) {
  constexpr int64_t keys = 16500;
  Floats rising(keys);
  Floats visible(keys);
  for (int64_t key = 0; key < keys; ++key) {
    rising[key] = static_cast<float>(key) / 64;
    visible[key] = key > 5000 ? 1 : 0;
  }
  for (const DType dtype : {DType::f32, DType::f16}) {
    Trial trial;
    const Value q = trial.input({dtype, {1, 1, 3, 1}}, uniform(-0.05, 1));
    const Value k = trial.literal({dtype, {1, 1, keys, 1}}, rising);
    const Value v = trial.input({dtype, {1, 1, keys, 3}});
    trial.output(attention(q, k, v, trial.literal({DType::boolean, {keys}}, visible)));
    expect_within(trial, dtype == DType::f32 ? 1e-4 : 2e-3);
  }
}

TEST(LongSums, AScanOfManyStepsOrStates) {
  for (const auto& [steps, states] : {std::pair<int64_t, int64_t>{long_length(16), 4}, {8, 4099}}) {
    Trial trial;
    const Value delta = trial.input({DType::f32, {2, steps}}, uniform(0, 0.5));
    const Value u = trial.input({DType::f32, {2, steps}}, constant_at(0.1));
    const Value a = trial.input({DType::f32, {2, states}}, uniform(-2, -1));
    const Value b = trial.input({DType::f32, {states, steps}}, uniform(1, 2));
    trial.output(selective_scan(delta, u, a, b, b));
    expect_within(trial, 4e-7);
  }
}

TEST(LongSums, AScanThatDecaysSlowly) {
  Trial trial;
  const Value delta = trial.input({DType::f32, {2, 4096}}, uniform(0, 1e-3));
  const Value u = trial.input({DType::f32, {2, 4096}}, uniform(1, 2));
  const Value a = trial.input({DType::f32, {2, 4}}, uniform(-2, -1));
  const Value b = trial.input({DType::f32, {4, 4096}}, uniform(1, 2));
  trial.output(selective_scan(delta, u, a, b, b));
  expect_within(trial, 4e-6);
}

TEST(LongSums, AProductOfFewRows) {
  const int64_t depth = long_length(19) + 7;
  for (const bool transposed : {false, true}) {
    Trial trial;
    const Value a = trial.input({DType::f32, {1, depth}}, uniform(0, 1));
    const Value b =
        trial.input({DType::f32, transposed ? Dims{3, depth} : Dims{depth, 3}}, uniform(0, 1));
    trial.output(matmul(a, b, {.transpose_b = transposed}));
    expect_within(trial, 3e-6);
  }
}

}  // namespace
}  // namespace kingpost::testing
