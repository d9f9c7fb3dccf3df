// Faults that other kernel libraries have had, each with its right answer.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "support/kernels.h"

namespace kingpost::testing {
namespace {

constexpr std::array known_dtypes{DType::f32, DType::f16, DType::bf16};

void expect_small_conv(const ConvTransposeOptions& options, const Floats& wanted,
                       const Floats& bias = {}) {
  for (const DType dtype : {DType::f32, DType::f16}) {
    Trial trial;
    const Value x = trial.literal({dtype, {1, 1, 3}}, {1, 2, 3});
    const Value w = trial.literal({dtype, {1, 1, 3}}, {1, 10, 100}, true);
    trial.output(conv_transpose(
        x, w, bias.empty() ? Value{} : trial.literal({dtype, {1}}, bias, true), options));
    expect_elements(trial, wanted);
  }
}

TEST(KnownConv, ALargeBiasDoesNotSwallowSmallTerms) {
  constexpr int64_t channels = 64;
  for (const bool transposed : {false, true}) {
    for (const int64_t outputs : {2, 32}) {
      Trial trial;
      const Value x =
          trial.literal({DType::f32, {1, channels, 40}}, Floats(channels * 40, 0x1p-26F));
      const Dims shape = transposed ? Dims{channels, outputs, 3} : Dims{outputs, channels, 3};
      const Value w = trial.literal({DType::f32, shape}, Floats(outputs * channels * 3, 1), true);
      const Value bias = trial.literal({DType::f32, {outputs}}, Floats(outputs, 1), true);
      trial.output(transposed ? conv_transpose(x, w, bias, {.pads = {2, 2}}) : conv(x, w, bias));
      expect_elements(trial, Floats(outputs * 38, 1 + channels * 3 * 0x1p-26F));
    }
  }
}

TEST(KnownCumprod, APartsOwnProductMayOverflow) {
  Floats values(128, 10);
  values.front() = 0;
  Trial trial;
  trial.output(cumprod(trial.literal({DType::f32, {128}}, values)));
  expect_elements(trial, Floats(128, 0));
}

TEST(KnownViews, AConstantBesideItsFlip) {
  Trial trial;
  const Value w = trial.literal({DType::f32, {3}}, {1, 2, 3}, true);
  trial.output(trial.literal({DType::f32, {3}}, {10, 10, 10}) * w + flip(w));
  expect_elements(trial, {13, 22, 31});
}

/// The same line in each of enough channels to fill a vector.
void expect_line(const Floats& line, const std::function<Value(Trial&, const Value&)>& layer,
                 const Floats& wanted) {
  for (const int64_t channels : {1, 16}) {
    Floats all_wanted;
    for (int64_t c = 0; c < channels; ++c) {
      all_wanted.insert(all_wanted.end(), wanted.begin(), wanted.end());
    }
    Trial trial;
    const Value x = trial.literal({DType::f32, {1, 1, std::ssize(line)}}, line);
    trial.output(layer(trial, broadcast_to(x, {1, channels, std::ssize(line)})));
    expect_elements(trial, all_wanted, 1e-6F);
  }
}

void expect_conv_line(const Floats& taps, ConvOptions options, const Floats& wanted) {
  expect_line(
      {1, 2, 3, 4},
      [&](Trial& trial, const Value& x) {
        options.group = x.type().shape[1];
        const Value w = trial.literal({DType::f32, {1, 1, std::ssize(taps)}}, taps, true);
        return conv(x, broadcast_to(w, {options.group, 1, std::ssize(taps)}), {}, options);
      },
      wanted);
}

TEST(KnownConv, SamePaddingGoesToOppositeEnds) {
  expect_conv_line({1, 10}, {.auto_pad = "SAME_UPPER"}, {21, 32, 43, 4});
  expect_conv_line({1, 10}, {.auto_pad = "SAME_LOWER"}, {10, 21, 32, 43});
  expect_conv_line({1, 10}, {.strides = {2}, .pads = {1, 2}, .dilations = {2}}, {20, 42, 4});
}

TEST(KnownConv, AnInfiniteWeightDoesNotMeetThePadding) {
  const float inf = std::numeric_limits<float>::infinity();
  expect_conv_line({inf, 1}, {.pads = {1, 0}}, {1, inf, inf, inf});
}

TEST(KnownPool, EdgesFollowOnnxAndPyTorch) {
  const auto expect_pool = [](auto pool, const PoolOptions& options, const Floats& wanted) {
    expect_line(
        {-1, -2, -3, -4, -5}, [&](Trial&, const Value& x) { return pool(x, options); }, wanted);
  };
  // Padding is never the greatest, and no window starts in it.
  expect_pool(max_pool, {.kernel_shape = {2}, .strides = {2}, .pads = {1, 1}, .ceil_mode = true},
              {-1, -2, -4});
  expect_pool(average_pool, {.kernel_shape = {2}, .strides = {2}, .pads = {1, 1}},
              {-1, -2.5, -4.5});
  // What hangs over the padding is not counted.
  expect_pool(average_pool,
              {.kernel_shape = {4},
               .strides = {2},
               .pads = {1, 1},
               .ceil_mode = true,
               .count_include_pad = true},
              {-1.5, -3.5, -3});
  // Windows far larger than x cost no more than x does.
  constexpr int64_t vast = int64_t{1} << 36;
  expect_pool(average_pool, {.kernel_shape = {vast}, .strides = {vast}, .ceil_mode = true}, {-3});
  expect_pool(max_pool, {.kernel_shape = {2 * vast}, .strides = {3}, .pads = {vast, vast}},
              {-1, -1});
}

TEST(KnownResize, CoordinatesAndRounding) {
  const auto expect_resized = [](const ResizeOptions& options, const Floats& wanted) {
    expect_line(
        {0, 8}, [&](Trial&, const Value& x) { return resize(x, {std::ssize(wanted)}, options); },
        wanted);
  };
  expect_resized({"linear"}, {0, 2, 6, 8});
  expect_resized({"linear", "align_corners"}, {0, 2, 4, 6, 8});
  expect_resized({"linear", "asymmetric"}, {0, 4, 8, 8});
  expect_resized({}, {0, 0, 8});
  expect_resized({"nearest", "half_pixel", "round_prefer_ceil"}, {0, 8, 8});
}

TEST(KnownConvTranspose, NoPadding) {
  expect_small_conv({.strides = {2}}, {1, 10, 102, 20, 203, 30, 300});
}

TEST(KnownConvTranspose, SamePaddingCropsOppositeEnds) {
  expect_small_conv({.strides = {2}, .auto_pad = "SAME_UPPER"}, {1, 10, 102, 20, 203, 30});
  expect_small_conv({.strides = {2}, .auto_pad = "SAME_LOWER"}, {10, 102, 20, 203, 30, 300});
}

TEST(KnownConvTranspose, OutputPaddingRestoresWhatPadsCrop) {
  expect_small_conv({.strides = {2}, .pads = {1, 1}, .output_padding = {1}},
                    {10, 102, 20, 203, 30, 300});
}

TEST(KnownConvTranspose, OutputPaddingHoldsTheBias) {
  expect_small_conv({.strides = {2}, .output_padding = {1}}, {6, 15, 107, 25, 208, 35, 305, 5},
                    {5});
}

TEST(KnownConvTranspose, ALongOutputShapeExtendsTheEnd) {
  expect_small_conv({.strides = {2}, .output_shape = {10}}, {6, 15, 107, 25, 208, 35, 305, 5, 5, 5},
                    {5});
}

TEST(KnownConvTranspose, GapsOfALargeStrideHoldTheBias) {
  expect_small_conv({.strides = {4}}, {6, 15, 105, 5, 7, 25, 205, 5, 8, 35, 305}, {5});
}

TEST(KnownConvTranspose, Dilation) {
  expect_small_conv({.strides = {2}, .dilations = {2}}, {1, 0, 12, 0, 123, 0, 230, 0, 300});
}

TEST(KnownConvTranspose, EachGroupHasItsOwnBias) {
  Trial trial;
  const Value x = trial.literal({DType::f32, {1, 2, 2}}, {1, 2, 3, 4});
  const Value w = trial.literal({DType::f32, {2, 2, 1}}, {1, 10, 100, 1000}, true);
  trial.output(
      conv_transpose(x, w, trial.literal({DType::f32, {4}}, {5, 6, 7, 8}, true), {.group = 2}));
  expect_elements(trial, {6, 7, 16, 26, 307, 407, 3008, 4008});
}

TEST(KnownConvTranspose, TakesAnyMixOfTypes) {
  for (int mix = 0; mix < 27; ++mix) {
    Trial trial;
    const Value x = trial.literal({known_dtypes.at(mix % 3), {1, 1, 2}}, {1, 2});
    const Value w = trial.literal({known_dtypes.at(mix / 3 % 3), {1, 1, 2}}, {3, 4}, mix % 2 == 0);
    trial.output(conv_transpose(x, w, trial.literal({known_dtypes.at(mix / 9), {1}}, {5})));
    expect_elements(trial, {8, 15, 13});
  }
}

TEST(KnownConvTranspose, NoInputChannelsLeaveTheBias) {
  Trial trial;
  const Value x = trial.input({DType::f32, {1, 0, 2}});
  const Value w = trial.input({DType::f32, {0, 2, 1}});
  trial.output(conv_transpose(x, w, trial.literal({DType::f32, {2}}, {5, 6})));
  expect_elements(trial, {5, 5, 6, 6});
}

TEST(KnownNumerics, SoftmaxOfLargeValues) {
  Trial trial;
  trial.output(softmax(trial.literal({DType::f32, {3}}, {1000, 1001, 1002})));
  expect_elements(trial, {0.090031F, 0.244728F, 0.665241F}, 1e-6F);
}

TEST(KnownNumerics, AttentionWithVeryNegativeScores) {
  Trial trial;
  const Value q = trial.literal({DType::f32, {1, 1, 1, 1}}, {100});
  const Value k = trial.literal({DType::f32, {1, 1, 2, 1}}, {-200, -200});
  trial.output(attention(q, k, trial.literal({DType::f32, {1, 1, 2, 1}}, {1, 3})));
  expect_elements(trial, {2}, 1e-6F);
}

TEST(KnownNumerics, AQueryThatSeesNoKeyGivesZeros) {
  for (const bool by_mask : {true, false}) {
    Trial trial;
    const Value qk = trial.input({DType::f32, {1, 1, 2, 1}});
    const Value v = trial.literal({DType::f32, {1, 1, 2, 1}}, {7, 3});
    const Value mask = by_mask ? trial.literal({DType::boolean, {2, 2}}, {0, 0, 1, 0}) : Value{};
    trial.output(attention(qk, qk, v, mask, {.causal = !by_mask, .causal_offset = -1}));
    expect_elements(trial, {0, 7}, 2e-6F);
  }
}

TEST(KnownNumerics, AnAdditiveMaskIsAddedToTheScaledScores) {
  constexpr float hidden = -std::numeric_limits<float>::infinity();
  constexpr float lowest = std::numeric_limits<float>::lowest();
  // The scores are ln 3 and 0. The lowest float absorbs them, so that they weigh the same.
  const Floats masks{0, 0, 0, std::log(9.0F), hidden, 0, hidden, hidden, lowest, 0, lowest, lowest};
  const Floats results{6, 4, 3, 0, 3, 5};
  for (const int64_t rounds : {1, 9}) {
    Trial trial;
    Floats mask;
    Floats wanted;
    for (int64_t round = 0; round < rounds; ++round) {
      mask.insert(mask.end(), masks.begin(), masks.end());
      wanted.insert(wanted.end(), results.begin(), results.end());
    }
    const Value q = trial.literal({DType::f32, {1, 1, 6 * rounds, 1}}, Floats(6 * rounds, 4));
    const Value k = trial.literal({DType::f32, {1, 1, 2, 1}}, {std::log(3.0F), 0});
    const Value v = trial.literal({DType::f32, {1, 1, 2, 1}}, {7, 3});
    trial.output(
        attention(q, k, v, trial.literal({DType::f32, {6 * rounds, 2}}, mask), {.scale = 0.25}));
    expect_elements(trial, wanted, 4e-6F);
    // The bound is tight on every row, the absorbed one too.
    for (std::size_t row = 0; row < results.size(); ++row) {
      Floats wrong = wanted;
      wrong[row] += 1e-3F;
      EXPECT_NE(trial.check({wrong}).message, "") << row;
    }
  }
}

TEST(KnownNumerics, LayerNormFarFromZero) {
  Trial trial;
  trial.output(layer_norm(trial.literal({DType::f32, {3}}, {10000, 10001, 10002})));
  expect_elements(trial, {-1.224736F, 0, 1.224736F}, 1e-6F);
}

TEST(KnownNumerics, ActivationsHaveCleanTails) {
  for (const DType dtype : known_dtypes) {
    const auto expect_tails = [&](Value (*function)(const Value&), const Floats& wanted) {
      Trial trial;
      trial.output(function(trial.literal({dtype, {6}}, {12, -14, 100, -100, 32768, -32768})));
      expect_elements(trial, wanted, 1e-4F);
    };
    expect_tails([](const Value& x) { return gelu(x, "tanh"); }, {12, 0, 100, 0, 32768, 0});
    expect_tails([](const Value& x) { return gelu(x); }, {12, 0, 100, 0, 32768, 0});
    expect_tails(silu, {12, 0, 100, 0, 32768, 0});
    expect_tails(sigmoid, {1, 0, 1, 0, 1, 0});
    expect_tails(tanh, {1, -1, 1, -1, 1, -1});
  }
}

TEST(KnownNumerics, SixteenBitProductsAreSummedInF32) {
  for (const DType dtype : known_dtypes) {
    for (const int64_t depth : {1024, 4096}) {
      Trial trial;
      const Value ones = trial.literal({dtype, {depth}}, Floats(depth, 1));
      trial.output(matmul(ones, ones));
      expect_elements(trial, {static_cast<float>(depth)});
    }
  }
}

TEST(KnownNumerics, AProductOfNoDepthIsZero) {
  Trial trial;
  const Value a = trial.input({DType::f32, {2, 0}});
  trial.output(matmul(a, trial.input({DType::f32, {0, 3}})));
  expect_elements(trial, Floats(6, 0));
}

TEST(KnownNumerics, AProductOfNoRowsIsEmpty) {
  Trial trial;
  const Value a = trial.input({DType::f32, {0, 4}});
  trial.output(matmul(a, trial.input({DType::f32, {4, 3}})));
  expect_elements(trial, {});
}

}  // namespace
}  // namespace kingpost::testing
