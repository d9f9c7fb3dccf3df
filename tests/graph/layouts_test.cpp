// What becomes of the graphs of convolutional models on the processor.
#include "graph/planned.h"

namespace kingpost::testing {
namespace {

Value convolved(Trial& trial, const Value& x, int64_t channels, int64_t taps = 3) {
  const Dims shape{channels, x.type().shape[1], taps, taps};
  return conv(x, trial.input({DType::f32, shape}, normal(0.1), true), {},
              {.auto_pad = "SAME_UPPER"});
}

Value batch_normed(Trial& trial, const Value& x) {
  const TensorType type{DType::f32, {x.type().shape[1]}};
  return batch_norm(x, trial.input(type, {}, true), trial.input(type, uniform(0.5, 2), true),
                    trial.input(type, {}, true), trial.input(type, {}, true));
}

/// For each step that is a convolution, whether it reads its channels side by side.
std::vector<bool> reads_channels_last(const Trial& trial, const CompileOptions& options = {}) {
  const Context context;
  const Plan plan = make_plan(Access::data(trial.graph()), *Access::backend(context), options);
  std::vector<bool> layouts;
  for (const Step& step : plan.schedule.steps) {
    if (step.label.starts_with("conv")) layouts.push_back(step.task.input(0).strides[1] == 1);
  }
  return layouts;
}

TEST(ChooseLayouts, AResidualNetworkIsOnlyItsConvolutions) {
  Trial trial;
  Value x =
      relu(batch_normed(trial, convolved(trial, trial.input({DType::f32, {1, 3, 8, 8}}), 16)));
  x = max_pool(x, {.kernel_shape = {2, 2}, .strides = {2, 2}});
  const Value inner = relu(batch_normed(trial, convolved(trial, x, 16)));
  x = relu(batch_normed(trial, convolved(trial, inner, 16)) + x);
  trial.output(sum(relu(convolved(trial, x, 32, 1)), {2, 3}));
  EXPECT_EQ(steps_of(trial), (Names{"conv + relu + max_pool", "conv + relu", "conv + add + relu",
                                    "conv + relu + sum"}));
  EXPECT_EQ(reads_channels_last(trial), (std::vector{false, true, true, true}));
  EXPECT_EQ(reads_channels_last(trial, {.without = {"choose_layouts"}}), std::vector(4, false));
  expect_right(trial);
}

TEST(Fuse, EachBranchKeepsItsOwnScale) {
  Trial trial;
  const Value x = trial.input({DType::f32, {1, 8, 6, 6}});
  const auto branch = [&](int64_t taps) {
    const TensorType by_channel{DType::f32, {32, 1, 1}};
    const Value scaled = convolved(trial, x, 32, taps) * trial.input(by_channel);
    return scaled + trial.input(by_channel);
  };
  const Value shortcut = branch(1);
  trial.output(convolved(trial, relu(branch(3) + shortcut), 16));
  EXPECT_EQ(steps_of(trial), (Names{"conv + mul + add", "conv + mul + add + add + relu", "conv"}));
  expect_right(trial);
}

TEST(Fuse, ACostlyOutputServesLaterPasses) {
  Trial trial;
  const Value y = mish(trial.input({DType::f32, {37, 300}}));
  trial.output(y);
  const Value centred = y - mean(y, 1, true);
  trial.output(mean(centred * centred, 1, true));
  EXPECT_EQ(steps_of(trial).size(), 1);
  expect_right(trial);
}

TEST(Fuse, StatisticsOfALargeStoredImageAreAStepOfTheirOwn) {
  const auto steps_at = [](int64_t side, bool is_stored) {
    Trial trial;
    const Value x = trial.input({DType::f32, {1, 256, side, side}});
    const Value w = trial.input({DType::f32, {256, 1, 3, 3}}, {}, true);
    const Value y = conv(x, w, {}, {.strides = {2, 2}, .group = 256});
    if (is_stored) trial.output(y);
    trial.output(sum(y, {2, 3}));
    return steps_of(trial);
  };
  EXPECT_EQ(steps_at(16, true), Names{"conv + sum"});
  EXPECT_EQ(steps_at(200, false), Names{"conv + sum"});
  EXPECT_EQ(steps_at(200, true), (Names{"conv", "sum"}));
}

TEST(ChooseLayouts, PartsAreWrittenIntoTheirConcatenation) {
  Trial trial;
  const Value skip = relu(convolved(trial, trial.input({DType::f32, {2, 3, 6, 6}}), 16));
  const Value low =
      convolved(trial, max_pool(skip, {.kernel_shape = {2, 2}, .strides = {2, 2}}), 24);
  const Value up = conv_transpose(low, trial.input({DType::f32, {24, 16, 2, 2}}, normal(0.1), true),
                                  {}, {.strides = {2, 2}});
  trial.output(convolved(trial, concatenate({relu(up), skip}, 1), 16));
  EXPECT_EQ(steps_of(trial),
            (Names{"conv + relu", "max_pool", "conv", "conv_transpose + relu", "conv"}));
  EXPECT_EQ(reads_channels_last(trial), (std::vector{false, true, true, true}));
  expect_right(trial);
}

TEST(ChooseLayouts, CallersMayHaveTheirChannelsLast) {
  Trial trial;
  const Value x = transpose(trial.input({DType::f32, {1, 5, 7, 16}}), {0, 3, 1, 2});
  trial.output(transpose(relu(convolved(trial, x, 24)), {0, 2, 3, 1}));
  EXPECT_EQ(steps_of(trial), Names{"conv + relu"});
  expect_right(trial);
}

TEST(OpenGroupNorms, TheConvolutionGathersTheStatistics) {
  for (const int64_t groups : {4, 16}) {
    for (const double scale : {1.0, 1e25}) {
      Trial trial;
      const Value x = convolved(trial, trial.input({DType::f32, {2, 8, 5, 6}}, normal(scale)), 16);
      trial.output(convolved(trial, silu(group_norm(x, groups)), 16));
      EXPECT_THAT(steps_of(trial).front(), ::testing::HasSubstr("sum"));
      EXPECT_EQ(reads_channels_last(trial), (std::vector{false, true}));
      expect_right(trial);
    }
  }
}

}  // namespace
}  // namespace kingpost::testing
