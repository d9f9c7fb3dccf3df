// What compiling fuses, and where it puts the temporaries.
#include <gmock/gmock.h>

#include <atomic>

#include "graph/arena.h"
#include "graph/preview.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

using ::testing::HasSubstr;

int steps_in(const std::string& explanation) {
  int steps = 0;
  while (explanation.find("step " + std::to_string(steps + 1) + ":") != std::string::npos) ++steps;
  return steps;
}

class Fusion : public ::testing::Test {
 protected:
  Value rows() { return trial_.input({DType::f32, {96, 64}}); }
  Value weights() { return trial_.input({DType::f32, {64, 64}}, normal(0.125), true); }
  Value vector() { return trial_.input({DType::f32, {64}}, {}, true); }

  void expect_steps(const Value& result, int fused, int unfused) {
    trial_.output(result);
    for (const Context& context : tested_contexts()) {
      const std::string text = preview(context, trial_.graph()).explanation;
      EXPECT_EQ(steps_in(text), fused) << text;
      EXPECT_EQ(steps_in(preview(context, trial_.graph(), {.fuse = false}).explanation), unfused);
    }
    expect_right(trial_);
  }

  Trial trial_;
};

TEST_F(Fusion, AChainOfElementwiseOperatorsIsOnePass) {
  expect_steps(tanh(axpy(2, gelu(mul(rows(), vector())), sigmoid(rows()))), 1, 5);
}

TEST_F(Fusion, ANormFoldsIntoTheNextProduct) {
  expect_steps(matmul(rms_norm(rows(), vector()), weights()), 1, 2);
}

TEST_F(Fusion, ASumAndANormFoldIntoTheNextProduct) {
  expect_steps(matmul(rms_norm(add(rows(), rows()), vector()), weights()), 1, 3);
}

TEST_F(Fusion, BiasActivationAndResidualJoinTheEpilogue) {
  expect_steps(add(relu(add(matmul(rows(), weights()), vector())), rows()), 1, 4);
}

TEST_F(Fusion, BothBranchesOfSwigluAreOneStep) {
  const Value x = rows();
  expect_steps(matmul(mul(silu(matmul(x, weights())), matmul(x, weights())), weights()), 2, 5);
}

TEST_F(Fusion, SoftmaxTakesAProductsRowsWhileTheyAreInCache) {
  expect_steps(softmax(matmul(rows(), weights())), 1, 2);
}

TEST_F(Fusion, ANormTakesAProductsRowsAfterTheResidual) {
  expect_steps(rms_norm(add(matmul(rows(), weights()), rows()), vector()), 1, 3);
}

TEST_F(Fusion, AValueThatIsAlsoAnOutputIsStored) {
  const Value product = matmul(rows(), weights());
  trial_.output(product);
  expect_steps(relu(product), 1, 2);
}

TEST_F(Fusion, AResidualIsKeptBesideItsNorm) {
  const Value residual = rows() + rows();
  trial_.output(residual);
  expect_steps(layer_norm(residual), 1, 2);
}

TEST_F(Fusion, AValueThatIsNeededSoonerIsAStepOfItsOwn) {
  const Value x = tanh(rows());
  expect_steps(softmax(x, 0) + x, 3, 3);
}

TEST_F(Fusion, AReshapeDoesNotEndAnEpilogue) {
  const Value heads = reshape(matmul(rows(), weights()), {4, 24, 8, 8});
  expect_steps(relu(heads + trial_.input({DType::f32, {24, 8, 1}})), 1, 3);
}

TEST_F(Fusion, MapsAndReductionsOverOneSetOfAxesAreOneStep) {
  const Value x = reshape(gelu(rows()), {8, 12, 64});
  expect_steps((x - mean(x, {0, 2}, true)) / stddev(x, {0, 2}, true), 1, 12);
}

TEST_F(Fusion, ReductionsOverOtherAxesAreNot) { expect_steps(max(sum(exp(rows()), 1)), 2, 3); }

TEST_F(Fusion, SlicesAndFlipsMoveNothing) {
  const std::vector<Value> halves = split(rows(), 2, 1);
  expect_steps(flip(halves[0], 1) * halves[1], 1, 4);
}

TEST_F(Fusion, ThePartsOfAConcatenationAreComputedInPlace) {
  const Value inner = concatenate({exp(rows()), sum(rows(), 1, true)}, 1);
  expect_steps(concatenate({inner, matmul(rows(), trial_.input({DType::f32, {64, 65}}))}), 4, 7);
}

TEST_F(Fusion, ATransposeSinksBelowAMap) {
  expect_steps(transpose(relu(transpose(matmul(rows(), weights())))), 1, 4);
}

TEST_F(Fusion, WhatIsDeclaredTwiceIsComputedOnce) {
  const Value x = rows();
  const Value w = weights();
  expect_steps(softmax(matmul(x, w) * 3, 0) - softmax(3 * matmul(x, w), 0), 3, 7);
}

TEST_F(Fusion, WhatDependsOnlyOnConstantsIsNotRun) {
  expect_steps(matmul(rows(), tril(matmul(weights(), weights())) * rsqrt(abs(vector()) + 1)), 1, 9);
}

TEST(Passes, AnUnknownOneIsRefused) {
  Trial trial;
  trial.output(relu(trial.input({DType::f32, {4}})));
  EXPECT_THAT([&] { compile(tested_context(), trial.graph(), {.without = {"fold"}}); },
              ::testing::ThrowsMessage<Error>(
                  HasSubstr("no pass 'fold'; there are recognise_quantized, fold_pads, simplify")));
}

TEST(Layers, AStepNamesThoseThatItCameFrom) {
  Graph graph;
  const Value x = graph.input("x", {DType::f32, {4, 8}});
  graph.set_layer("block.norm");
  const Value y = log_softmax(x);
  graph.set_layer("block.act");
  graph.output("y", relu(y));
  EXPECT_THAT(preview(Context(), graph).explanation, HasSubstr("-> y in block.norm, block.act\n"));
}

TEST(FoldedConstants, AreNotReadByAPreviewAndAreSharedBetweenPrograms) {
  struct Counting : Source {
    using Source::Source;
    void read(int64_t /*first*/, int64_t count, void* out) const override {
      std::fill_n(static_cast<float*>(out), count, 2.0F);
      elements += count;
    }
    mutable std::atomic<int64_t> elements = 0;
  };
  const auto source = std::make_shared<Counting>(TensorType{DType::f32, {64, 64}});
  const auto declared = [&] {
    Graph graph;
    graph.output(
        "y", matmul(graph.input("x", {DType::f32, {32, 64}}), sqrt(graph.constant("w", source))));
    return graph;
  };
  const Context context;
  preview(context, declared());
  EXPECT_EQ(source->elements, 0);
  const Program first = compile(context, declared());
  const Program second = compile(context, declared());
  EXPECT_EQ(source->elements, 64 * 64);
}

TEST_F(Fusion, WhatNoOutputNeedsIsNotRun) {
  const Value x = rows();
  matmul(x, weights());
  expect_steps(relu(x), 1, 1);
}

TEST(MemoryPlan, ALongChainTakesTurnsBetweenTwoTemporaries) {
  Trial trial;
  Value value = trial.input({DType::f32, {256, 1024}});
  for (int i = 0; i < 10; ++i) value = tanh(value);
  trial.output(value);
  const std::string text = preview(Context(), trial.graph(), {.fuse = false}).explanation;
  EXPECT_THAT(text, HasSubstr("2.00 MiB of temporaries"));
  EXPECT_THAT(text, HasSubstr("steps 9 to 10"));
}

TEST(MemoryPlan, TemporariesThatLiveTogetherNeverOverlap) {
  for (int seed = 0; seed < 200; ++seed) {
    Draws draws(seed);
    std::vector<Temporary> all(draws.between(1, 20));
    for (Temporary& temporary : all) {
      temporary.bytes = draws.between(1, 5000);
      temporary.first_step = static_cast<int>(draws.between(0, 10));
      temporary.last_step = temporary.first_step + static_cast<int>(draws.between(0, 4));
    }
    const int64_t total = place_temporaries(all);
    for (const Temporary& a : all) {
      ASSERT_EQ(a.offset % 64, 0) << "draw " << seed;
      ASSERT_LE(a.offset + a.bytes, total) << "draw " << seed;
      for (const Temporary& b : all) {
        const bool together = a.first_step <= b.last_step && b.first_step <= a.last_step;
        const bool overlap = a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
        ASSERT_FALSE(&a != &b && together && overlap) << "draw " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace kingpost::testing
