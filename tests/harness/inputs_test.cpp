#include "harness/inputs/generator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "support/trial.h"

namespace kingpost::testing {
namespace {

Floats elements_from(const Source& source, int64_t first, int64_t count) {
  std::vector<float> raw(count);
  source.read(first, count, raw.data());
  return decode(raw.data(), {source.type().dtype, {count}});
}

Floats generated(const Recipe& recipe, int64_t first, int64_t count, DType dtype = DType::f32) {
  return elements_from(*generated_source({dtype, {int64_t{1} << 40}}, recipe, 7), first, count);
}

/// The mean of x[i]^power * x[i + lag].
double mean_product(const Floats& x, int power, std::size_t lag = 0) {
  double total = 0;
  for (std::size_t i = 0; i + lag < x.size(); ++i) total += std::pow(x[i], power) * x[i + lag];
  return total / static_cast<double>(x.size() - lag);
}

TEST(Generator, GivesTheSameBitsEverywhere) {
  EXPECT_EQ(generated({}, 0, 3), (Floats{1.51980305F, -0.460766166F, 0.180920988F}));
  EXPECT_EQ(generated(uniform(-1, 2), (int64_t{1} << 33) - 1, 3),
            (Floats{1.65161562F, 1.13764811F, -0.33537668F}));
}

TEST(Generator, AnElementDependsOnlyOnItsPosition) {
  constexpr int64_t first = (int64_t{1} << 32) - 1500;
  const Floats whole = generated({}, first, 3000);
  for (int64_t i = 0; i < 3000; i += 37) EXPECT_EQ(generated({}, first + i, 1)[0], whole[i]);
  EXPECT_NE(generated({}, int64_t{1} << 32, 8), generated({}, 0, 8));
}

TEST(Generator, NormalElementsHaveNormalMomentsAndNoCorrelation) {
  const Floats x = generated({}, 0, 400000);
  EXPECT_NEAR(mean_product(x, 0), 0, 0.007);
  EXPECT_NEAR(mean_product(x, 1), 1, 0.01);
  EXPECT_NEAR(mean_product(x, 3), 3, 0.07);
  for (const std::size_t lag : {1, 2, 64, 4096}) EXPECT_NEAR(mean_product(x, 1, lag), 0, 0.007);
}

TEST(Generator, FollowsTheRecipe) {
  const Floats shifted = generated({Distribution::abs_normal, 2, 5}, 0, 50000);
  EXPECT_GE(std::ranges::min(shifted), 5);
  EXPECT_NEAR(mean_product(shifted, 0), 5 + 2 * 0.79788, 0.03);
  const Floats bytes = generated(uniform(0, 256), 0, 50000, DType::u8);
  EXPECT_EQ(std::ranges::min(bytes), 0);
  EXPECT_EQ(std::ranges::max(bytes), 255);
  EXPECT_NEAR(mean_product(generated(uniform(0, 2), 0, 50000, DType::boolean), 0), 0.75, 0.01);
}

TEST(Generator, OnlyConstantsAreTheSameInEachDraw) {
  Workload workload;
  const TensorType type{DType::f32, {8}};
  workload.inputs = {{"a", type}, {"b", type}, {"w", type, {}, true}};
  const auto drawn = [&](std::uint64_t seed, int draw, int input) {
    return elements_from(*draw_inputs(workload, seed, draw)[input], 0, 8);
  };
  EXPECT_NE(drawn(1, 0, 0), drawn(1, 0, 1));
  EXPECT_NE(drawn(1, 0, 0), drawn(1, 1, 0));
  EXPECT_EQ(drawn(1, 0, 2), drawn(1, 1, 2));
  EXPECT_NE(drawn(1, 0, 2), drawn(2, 0, 2));
}

}  // namespace
}  // namespace kingpost::testing
