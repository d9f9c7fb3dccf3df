// Inputs near the ends of their type's range, whose true results are ordinary numbers.
#include <gtest/gtest.h>

#include "support/kernels.h"

namespace kingpost::testing {
namespace {

TEST(Extremes, NormsOfRowsOfAnyScale) {
  const Floats scales{1e-30F, 1e-20F, 1, 1e19F, 1e20F, 1e30F, 3e37F};
  for (const double eps : {1e-5, 0.0}) {
    for (const double offset : {0.0, 5.0}) {
      Trial trial;
      const Value x = mul(trial.input({DType::f32, {7, 100}}, {.offset = offset}),
                          trial.literal({DType::f32, {7, 1}}, scales));
      trial.output(layer_norm(x, {}, {}, eps));
      trial.output(rms_norm(x, {}, eps));
      expect_within(trial, 1e-6);
    }
  }
}

TEST(Extremes, NormsOfAConstantRowAreZeros) {
  Floats rows;
  for (const float value : {0.0F, 0.1F, 1e20F, -3e38F}) rows.insert(rows.end(), 77, value);
  Trial trial;
  trial.output(layer_norm(trial.literal({DType::f32, {4, 77}}, rows)));
  expect_elements(trial, Floats(rows.size(), 0));
}

TEST(Extremes, AdamwOfAHugeGradient) {
  Trial trial;
  const TensorType type{DType::f32, {1}};
  const Value zero = trial.literal(type, {0});
  trial.output(adamw(zero, trial.literal(type, {1e20F}), zero, zero).theta);
  expect_elements(trial, {-1e-3F}, 1e-9F);
}

TEST(Extremes, SubnormalFactorsOfABf16Product) {
  for (const int64_t rows : {1, 37}) {
    for (const bool swapped : {false, true}) {
      for (const bool constant : {false, true}) {
        const Recipe tiny = uniform(0.5e-39, 1e-39);
        const Recipe huge = uniform(0.5e38, 1e38);
        Trial trial;
        const Value a = trial.input({DType::bf16, {rows, 33}}, swapped ? huge : tiny);
        const Value b = trial.input({DType::bf16, {33, 70}}, swapped ? tiny : huge, constant);
        trial.output(matmul(a, b, {.dtype = DType::f32}));
        expect_within(trial, 1e-6);
      }
    }
  }
}

TEST(Extremes, ABf16ProductWhoseTermsAreSubnormal) {
  Trial trial;
  const Value a = trial.input({DType::bf16, {20, 600}}, uniform(5e-20, 1e-19));
  trial.output(matmul(a, a, {.transpose_b = true, .dtype = DType::f32}));
  expect_within(trial, 1e-5);
}

TEST(Extremes, SubnormalKeysOrQueriesInBf16) {
  for (const bool swapped : {false, true}) {
    const Recipe tiny = normal(3e-39);
    const Recipe huge = uniform(-3e38 / 2, 3e38 / 2);
    Trial trial;
    const Value q = trial.input({DType::bf16, {1, 1, 50, 16}}, swapped ? huge : tiny);
    const Value k = trial.input({DType::bf16, {1, 1, 150, 16}}, swapped ? tiny : huge);
    trial.output(attention(q, k, trial.input({DType::bf16, {1, 1, 150, 16}}), {}, {.scale = 1}));
    expect_within(trial, 1e-2);
  }
}

TEST(Extremes, Mxfp4WeightsBeyondF32TimesSmallFloats) {
  for (const int64_t rows : {1, 30}) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      Trial trial;
      const Value x = trial.input({dtype, {rows, 64}}, normal(1e-30));
      const Value codes = trial.input({DType::u8, {50, 32}}, uniform(0, 256), true);
      const Value scales = trial.input({DType::u8, {50, 2}}, uniform(251, 254.9), true);
      const Value y = matmul_mxfp4(x, {}, codes, scales);
      trial.output(rows == 1 ? y : add(y, trial.input({DType::f32, {50}}, normal(1e9))));
      expect_within(trial, 1e-6);
    }
  }
}

}  // namespace
}  // namespace kingpost::testing
