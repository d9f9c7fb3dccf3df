// Which convolutions `Math::fast` gives to Winograd's method.
#include <gtest/gtest.h>

#include "graph/access.h"
#include "graph/plan.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

bool takes_winograd(const Dims& x, const Dims& w) {
  Trial trial;
  trial.output(conv(trial.input({DType::f32, x}), trial.input({DType::f32, w}, {}, true)));
  const Context context;
  return make_plan(Access::data(trial.graph()), *Access::backend(context), {.math = Math::fast})
      .is_inexact();
}

TEST(FastMath, WinogradTakesManyChannels) {
  EXPECT_TRUE(takes_winograd({8, 64, 66, 66}, {64, 64, 3, 3}));
}

TEST(FastMath, WinogradLeavesFewChannels) {
  EXPECT_FALSE(takes_winograd({2, 3, 16, 32, 32}, {32, 3, 3, 5, 7}));
  EXPECT_FALSE(takes_winograd({1, 8, 128, 128}, {32, 8, 5, 7}));
}

}  // namespace
}  // namespace kingpost::testing
