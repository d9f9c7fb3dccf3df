#include <cmath>

#include "graph/planned.h"

namespace kingpost::testing {
namespace {

class FoldScales : public ::testing::Test {
 protected:
  Value rows() { return trial_.input({DType::f32, {9, 19}}); }
  Value constant(const Dims& shape, const Recipe& recipe = {}) {
    return trial_.input({DType::f32, shape}, recipe, true);
  }

  Value normed(const Value& x, const Recipe& mean = {}) {
    const Dims channels{x.type().shape[1]};
    return batch_norm(x, constant(channels, mean), constant(channels, uniform(0.5, 2)),
                      constant(channels), constant(channels));
  }

  void expect_folded(const Value& result, const Names& operators) {
    trial_.output(result);
    expect_operators(trial_, operators);
  }
  void expect_kept(const Value& result) {
    trial_.output(result);
    expect_left_alone(trial_, "fold_scales");
  }

  Trial trial_;
};

TEST_F(FoldScales, ABatchNormAfterALinearLayerVanishes) {
  expect_folded(normed(matmul(rows(), constant({23, 19}), {.transpose_b = true}) + constant({23})),
                {"matmul", "add"});
}

TEST_F(FoldScales, ABatchNormAfterAGroupedConvTransposeVanishes) {
  const Value x = trial_.input({DType::f32, {2, 6, 5, 4}});
  expect_folded(normed(conv_transpose(x, constant({6, 5, 3, 2}), constant({10}),
                                      {.strides = {2, 1}, .group = 2})),
                {"conv_transpose"});
}

TEST_F(FoldScales, NumbersAndColumnsThroughAReshape) {
  const Value y = reshape(matmul(rows(), transpose(constant({23, 19}))), {3, 3, 23});
  expect_folded(0.3 * y / constant({1, 23}, uniform(1, 2)) * 7, {"matmul"});
}

TEST_F(FoldScales, ALargeBiasCancelsALargeMeanExactly) {
  const Value y = matmul(rows(), constant({19, 23})) + constant({23}, uniform(1e4, 1e4 + 1));
  const Value centred = y - constant({23}, uniform(1e4, 1e4 + 1));
  expect_folded(centred * constant({23}) + constant({23}), {"matmul", "add"});
  expect_within(trial_, 1e-6);
}

TEST_F(FoldScales, StaysWithinTheBoundWhenTheProductsMeanIsLarge) {
  for (const int64_t depth : {1, 200}) {
    const Value x = trial_.input({DType::f32, {40, depth}}, uniform(1000, 1000.1));
    const double mean = 1000.0 * static_cast<double>(depth);
    trial_.output(
        normed(matmul(x, constant({depth, 50}, uniform(1, 1.0001))), uniform(mean, mean + 0.1)));
  }
  expect_operators(trial_, {"matmul", "add", "matmul", "add"});
}

TEST_F(FoldScales, NotIntoWeightsThatAnotherProductReads) {
  const Value weights = constant({19, 19});
  expect_kept(matmul(matmul(rows(), transpose(weights)) * 3, weights) * 5);
}

TEST_F(FoldScales, NotIntoNarrowWeights) {
  expect_kept(matmul(rows(), trial_.input({DType::bf16, {19, 23}}, {}, true)) * 3);
}

TEST_F(FoldScales, NotAScaleThatIsInfiniteForOneColumn) {
  const TensorType columns{DType::f32, {23}};
  trial_.output(matmul(rows(), constant({19, 23})) * trial_.spoilt(columns, 5, INFINITY, true));
  expect_kept(matmul(rows(), constant({19, 23})) / trial_.spoilt(columns, 5, 0, true));
}

TEST_F(FoldScales, NotAScaleForEachRow) {
  expect_kept(matmul(rows(), constant({19, 9})) * constant({9, 1}));
}

TEST_F(FoldScales, NotAScaleThatEachRunGives) {
  expect_kept(matmul(rows(), constant({19, 23})) * trial_.input({DType::f32, {23}}));
}

TEST_F(FoldScales, NotIfTheProductIsNeededUnscaled) {
  const Value y = matmul(rows(), constant({19, 23}));
  trial_.output(y);
  expect_kept(y * 3);
}

}  // namespace
}  // namespace kingpost::testing
