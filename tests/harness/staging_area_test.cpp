#include "harness/run/staging_area.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "base/dtype.h"
#include "harness/failure.h"
#include "harness/run/audit.h"
#include "runtime/thread_pool.h"

namespace kingpost {
namespace {

class CountingStagingArea : public ::testing::Test {
 protected:
  static constexpr std::int64_t length = 1009;

  CountingStagingArea() {
    std::vector<float> counting(length);
    std::iota(counting.begin(), counting.end(), 1.0F);
    staging.load({memory_source({counting.data(), type})}, pool);
  }

  std::vector<float> input(const CallInputs& call_inputs) const {
    std::vector<float> values(length);
    const SourcePtr source = staging.inputs(call_inputs).at(0);
    constexpr std::int64_t cut = 333;
    source->read(0, cut, values.data());
    source->read(cut, length - cut, &values[cut]);
    return values;
  }

  ThreadPool pool{1};
  TensorType type{DType::f32, {length}};
  Workload workload{{{"x", type}}, {}, {{"y", type}}};
  Descriptor memory = make_shared_memory();
  StagingArea staging{workload, lay_out_copied(workload), memory.get()};
};

TEST_F(CountingStagingArea, AFrameHoldsItsInputsAndAnOutputOfNaN) {
  const std::vector halves(length, 0.5F);
  const CallInputs halved =
      std::make_shared<std::vector<SourcePtr>>(1, memory_source({halves.data(), type}));
  staging.fill(1, halved);
  const FrameLayout& layout = staging.layout();
  const std::byte* staged = staging.window().data() + layout.bytes + layout.inputs[0].value_or(0);
  const std::vector<float> varied = input(halved);
  EXPECT_EQ(varied, halves);
  EXPECT_TRUE(std::equal(varied.begin(), varied.end(), reinterpret_cast<const float*>(staged)));
  EXPECT_TRUE(
      std::isnan(*static_cast<const float*>(staging.outputs(staging.output_bytes(1))[0].data)));
  EXPECT_EQ(input(as_staged).back(), length);
}

TEST_F(CountingStagingArea, WhatLiesOnEitherSideOfAnInputIsPoisonInEveryFloatingType) {
  const std::byte* input = staging.window().data() + staging.layout().inputs[0].value_or(0);
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const std::byte* outside : {input - element_size(dtype), input + byte_size(type)}) {
      const auto read = [&](Poison poison) {
        staging.fill(0, as_staged, poison);
        staging.inspect(0);
        double value = 0;
        to_doubles(outside, dtype, 1, &value);
        return value;
      };
      EXPECT_TRUE(std::isnan(read(Poison::nan)));
      EXPECT_TRUE(std::isfinite(read(Poison::huge)));
      EXPECT_GT(read(Poison::huge), 6e4);
      EXPECT_LT(read(Poison::hugely_negative), -6e4);
      EXPECT_LT(std::abs(read(Poison::harmless)), 1e-4);
    }
  }
}

TEST_F(CountingStagingArea, TwoElementsThatChangePlacesAreNoticed) {
  staging.fill(0, as_staged);
  auto* staged =
      reinterpret_cast<float*>(staging.window().data() + staging.layout().inputs[0].value_or(0));
  std::swap(staged[3], staged[length - 1]);
  EXPECT_THROW(staging.inspect(0), Failure);
}

TEST(Audit, KeepsTheFastestCallsAloneAndBatchedAndSpreadsTheRestOverAll) {
  Audit audit(40);
  for (int call = 1; call <= 1000; ++call) {
    audit.observe_call(as_staged, call == 77 ? 1 : call == 2 ? 3 : call < 4 ? 4 : 2, call >= 4, {});
  }
  const auto calls = audit.calls();
  EXPECT_EQ(calls.at(0)->number, 2);
  EXPECT_EQ(calls.at(1)->number, 77);
  EXPECT_TRUE(std::any_of(calls.begin(), calls.end(), [](auto* c) { return c->number > 500; }));
}

TEST(Audit, ATimeLongerThanTheRequestIsFlaggedOnAnyDevice) {
  Audit audit(0);
  audit.observe_request(1e6, 1.1e6, 0);
  EXPECT_NO_THROW(audit.check_clock(false));
  audit.observe_request(2e6, 1.1e6, 0);
  EXPECT_THROW(audit.check_clock(false), std::runtime_error);
}

}  // namespace
}  // namespace kingpost
