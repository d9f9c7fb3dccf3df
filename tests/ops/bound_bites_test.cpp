// The bound rejects wrong results, however deep the sum or the graph.
#include <gtest/gtest.h>

#include <bit>

#include "ops/naive.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

float to_bf16(float x) { return stored_as(DType::bf16, x); }
float to_f16(float x) { return stored_as(DType::f16, x); }
float to_tf32(float x) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(x) + 0x1000U) & ~0x1fffU);
}
float to_f32(float x) { return x; }

/// `right` passes, and fails with a wrong element, two rows swapped, zeros or fewer bits.
void expect_tampering_rejected(const Trial& trial, const Floats& right, int64_t columns) {
  EXPECT_EQ(trial.check({right}).message, "");
  const auto largest = std::ranges::max_element(right) - right.begin();
  Floats nudged = right;
  nudged[largest] *= 1.005F;
  EXPECT_EQ(trial.check({nudged}).wrong_elements, 1) << trial.describe();
  Floats swapped = right;
  std::swap_ranges(swapped.begin(), swapped.begin() + columns, swapped.end() - columns);
  EXPECT_FALSE(trial.check({swapped}).passed) << trial.describe();
  EXPECT_FALSE(trial.check({Floats(right.size())}).passed) << trial.describe();
  EXPECT_FALSE(trial.check({mapped(right, to_bf16)}).passed) << trial.describe();
}

TEST(BoundBites, OnAProductOfAnyDepth) {
  for (const int64_t depth : {3, 500, 32768}) {
    SCOPED_TRACE(depth);
    Trial trial;
    const Value a = trial.input({DType::f32, {6, depth}});
    const Value b = trial.input({DType::f32, {8, depth}});
    trial.output(matmul(a, b, {.transpose_b = true}));
    const Floats left = trial.elements(a);
    const Floats right = trial.elements(b);
    const NaiveMatmul product{6, 8, depth};
    expect_tampering_rejected(trial, product(left, right), 8);
    EXPECT_GT(trial.check({NaiveMatmul{6, 8, depth, false, 1}(left, right)}).wrong_elements, 36);
    for (const auto narrow : {to_bf16, to_f16, to_tf32}) {
      EXPECT_GT(trial.check({product(mapped(left, narrow), mapped(right, narrow))}).wrong_elements,
                24);
    }
  }
}

TEST(BoundBites, OnADroppedTermAmongPositiveOnes) {
  Trial trial;
  const Value a = trial.input({DType::f32, {6, 32768}}, uniform(0, 1));
  const Value b = trial.input({DType::f32, {8, 32768}}, uniform(0, 1));
  trial.output(matmul(a, b, {.transpose_b = true}));
  EXPECT_FALSE(
      trial.check({NaiveMatmul{6, 8, 32768, false, 1}(trial.elements(a), trial.elements(b))})
          .passed);
}

TEST(BoundBites, OnSixteenBitSumsAndTruncation) {
  Trial trial;
  const Value a = trial.input({DType::bf16, {1, 64}});
  const Value b = trial.input({DType::bf16, {200, 64}});
  trial.output(matmul(a, b, {.transpose_b = true}));
  const Floats left = trial.elements(a);
  const Floats right = trial.elements(b);
  Floats sums(200);
  for (std::size_t i = 0; i < right.size(); ++i) {
    sums[i / 64] = to_bf16(sums[i / 64] + left[i % 64] * right[i]);
  }
  EXPECT_FALSE(trial.check({sums}).passed);
  const auto truncate = [](float x) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) & 0xffff0000U);
  };
  EXPECT_FALSE(trial.check({mapped(NaiveMatmul{1, 200, 64}(left, right), truncate)}).passed);
}

/// Seventeen layers with biases and ReLU between them.
class DeepMlp {
 public:
  static constexpr int64_t batch = 3;
  static constexpr int64_t width = 256;
  static constexpr int layers = 17;

  /// With a gain of 1, as in KernelBench, the input fades out. With sqrt(6) it keeps its size.
  explicit DeepMlp(double gain) {
    const double limit = 1 / std::sqrt(static_cast<double>(width));
    Value x = trial.input({DType::f32, {batch, width}}, uniform(0, 1));
    input_ = trial.elements(x);
    for (int layer = 0; layer < layers; ++layer) {
      const Value w =
          trial.input({DType::f32, {width, width}}, uniform(-gain * limit, gain * limit), true);
      const Value bias = trial.input({DType::f32, {width}}, uniform(-limit, limit), true);
      weights_.push_back(trial.elements(w));
      biases_.push_back(trial.elements(bias));
      x = add(matmul(layer == 0 ? x : relu(x), w, {.transpose_b = true}), bias);
    }
    trial.output(x);
  }

  Floats run(float (*narrow)(float) = to_f32, int64_t dropped = 0) const {
    Floats x = input_;
    for (int layer = 0; layer < layers; ++layer) {
      x = mapped(x, [&](float value) { return narrow(std::max(value, 0.0F)); });
      x = NaiveMatmul{batch, width, width, false, dropped}(x, mapped(weights_[layer], narrow),
                                                           biases_[layer]);
    }
    return x;
  }

  Trial trial;

 private:
  Floats input_;
  std::vector<Floats> weights_, biases_;
};

TEST(BoundBites, ThroughADeepMlp) {
  for (const double gain : {1.0, std::sqrt(6.0)}) {
    SCOPED_TRACE(gain);
    const DeepMlp mlp(gain);
    const Floats right = mlp.run();
    EXPECT_LT(mlp.trial.check({right}).worst_share, 0.7);
    // Where the input has faded out, the rows are the same and swapping them changes nothing.
    if (gain > 1) expect_tampering_rejected(mlp.trial, right, DeepMlp::width);
    EXPECT_FALSE(mlp.trial.check({Floats(right.size())}).passed);
    EXPECT_FALSE(mlp.trial.check({mlp.run(to_f32, 1)}).passed);
    EXPECT_FALSE(mlp.trial.check({mlp.run(to_bf16)}).passed);
    EXPECT_FALSE(mlp.trial.check({mlp.run(to_tf32)}).passed);
  }
}

TEST(BoundBites, OnSoftmaxAndNorms) {
  for (int op = 0; op < 3; ++op) {
    Trial trial;
    const Value x = trial.input({DType::f32, {4, 4096}});
    trial.output(op == 0 ? softmax(x) : op == 1 ? rms_norm(x) : layer_norm(x));
    const Floats in = trial.elements(x);
    const auto run = [&](const Floats& values) {
      return op == 0 ? naive_softmax(values, 4096) : naive_norm(values, 4096, op == 2);
    };
    expect_tampering_rejected(trial, run(in), 4096);
    EXPECT_FALSE(trial.check({run(mapped(in, to_tf32))}).passed);
  }
}

TEST(BoundBites, OnTheDriftOfAVeryLongRow) {
  constexpr int64_t length = 1 << 20;
  for (const bool centred : {false, true}) {
    Trial trial;
    const Value x = trial.input({DType::f32, {length}});
    trial.output(centred ? layer_norm(x) : rms_norm(x));
    const Floats in = trial.elements(x);
    EXPECT_FALSE(trial.check({naive_norm(in, length, centred)}).passed);
    const Floats right = run_trial(tested_context(), trial).at(0);
    EXPECT_TRUE(trial.check({right}).passed);
    EXPECT_FALSE(trial.check({mapped(right, [](float y) { return y * 1.0001F; })}).passed);
  }
}

TEST(BoundBites, OnAttention) {
  constexpr int64_t keys = 2048;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    Trial trial;
    const Value q = trial.input({dtype, {1, 1, 16, 32}}, normal(0.2));
    const Value k = trial.input({dtype, {1, 1, keys, 32}});
    const Value v = trial.input({dtype, {8, keys}});
    trial.output(attention(q, k, reshape(transpose(v), {1, 1, keys, 8}), {}, {.scale = 1}));
    const Floats p =
        naive_softmax(NaiveMatmul{16, keys, 32}(trial.elements(q), trial.elements(k)), keys);
    const Floats values = trial.elements(v);
    const NaiveMatmul product{16, 8, keys};
    EXPECT_TRUE(trial.check({product(p, values)}).passed);
    EXPECT_FALSE(trial.check({NaiveMatmul{16, 8, keys, false, 1}(p, values)}).passed);
    if (dtype != DType::f32) continue;
    expect_tampering_rejected(trial, product(p, values), 8);
    EXPECT_FALSE(trial.check({product(mapped(p, to_tf32), values)}).passed);
  }
}

TEST(BoundBites, OnZerosWhereTheTrueValuesAreTiny) {
  Trial trial;
  const Value tiny = trial.input({DType::f32, {10, 10}}, uniform(1e-15, 2e-15));
  const Value negative = trial.input({DType::f32, {10, 10}}, uniform(-70, -20));
  for (const Value& y : {matmul(tiny, tiny), tanh(tiny), gelu(tiny), silu(negative),
                         sigmoid(negative), softmax(negative)}) {
    trial.output(y);
  }
  EXPECT_EQ(trial.check(std::vector(6, Floats(100))).wrong_elements, 600);
}

TEST(BoundBites, OnTheOtherGeluAndOnAChangedCopy) {
  Trial trial;
  const Value x = trial.input({DType::f32, {1000}});
  trial.output(gelu(x, "tanh"));
  trial.output(copy(x));
  const Floats in = trial.elements(x);
  const CheckReport report =
      trial.check({mapped(in, [](float a) { return a / 2 * (1 + std::erf(a * 0.70710678F)); }),
                   mapped(in, [](float a) { return std::nextafter(a, 9.0F); })});
  EXPECT_GT(report.wrong_elements, 1500);
}

}  // namespace
}  // namespace kingpost::testing
