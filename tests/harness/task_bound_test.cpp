#include "harness/cases/python/task_bound.h"

#include <gtest/gtest.h>

namespace kingpost {
namespace {

TEST(TaskBound, IsScaledDownOnlyWhereTheTaskIsLinear) {
  WantedOutput output = unmeasured_output("y", {DType::f32, {2, 64}});
  std::ranges::fill(output.values(), 1.0);
  // One element of each row moves far. In the second, it does so whichever way the noise goes.
  ErrorSample up(128, 0);
  ErrorSample down(128, 0);
  up[0] = up[64] = down[64] = 0.1F;
  down[0] = -0.1F;
  measure_task_bound(output, {ErrorSample(128, 0), {up, down}},
                     {.disturbance = 256 * f32_roundoff, .mirrors = true});
  EXPECT_LT(output.sigmas()[1], 1e-3);
  EXPECT_FLOAT_EQ(output.sigmas()[65], 0.2F);
}

}  // namespace
}  // namespace kingpost
