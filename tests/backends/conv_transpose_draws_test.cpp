#include <gtest/gtest.h>

#include "support/kernels.h"

namespace kingpost::testing {
namespace {

/// The limits of one family of layers.
struct ConvFamily {
  int64_t spatial = 2;
  int64_t groups = 1;
  int64_t in_channels = 20;
  int64_t out_channels = 20;
  int64_t side = 12;
  int64_t taps = 5;
  int64_t stride = 3;
};

void draw_conv_padding(ConvTransposeOptions& options, const Dims& full, Draws& draws) {
  const int64_t form = draws.between(0, 7);
  if (form < 2) options.auto_pad = draws.pick({"SAME_UPPER", "SAME_LOWER", "VALID"});
  if (form == 1 || form == 2) {
    for (const int64_t size : full) {
      options.output_shape.push_back(std::max<int64_t>(size + draws.between(-5, 4), 1));
    }
  }
  if (form < 4) return;
  for (int end = 0; end < 2; ++end) {
    for (const int64_t size : full) {
      const int64_t half = std::max<int64_t>(size - 1, 0) / 2;
      options.pads.push_back(draws.between(0, form == 7 ? half : std::min<int64_t>(half, 2)));
    }
  }
}

void draw_conv(Trial& trial, Draws& draws, const ConvFamily& family) {
  ConvTransposeOptions options;
  options.group = draws.size(family.groups);
  Dims x{draws.one_in(3) ? draws.extent(3) : 1, options.group * draws.extent(family.in_channels)};
  Dims w{x[1], draws.extent(family.out_channels)};
  Dims full;
  for (int axis = 0; axis < family.spatial; ++axis) {
    x.push_back(axis + 1 == family.spatial ? draws.extent(family.side) : draws.size(family.side));
    w.push_back(draws.size(family.taps));
    const int64_t stride = draws.size(family.stride);
    const int64_t dilation = draws.one_in(4) ? draws.between(2, 4) : 1;
    options.strides.push_back(stride);
    options.dilations.push_back(dilation);
    options.output_padding.push_back(
        draws.one_in(3) ? draws.between(0, std::max(stride, dilation) - 1) : 0);
    full.push_back(stride * (x[-1] - 1) + dilation * (w[-1] - 1) + 1 +
                   options.output_padding.back());
  }
  draw_conv_padding(options, full, draws);
  const DType dtype = draws.dtype();
  const Value input = trial.input({dtype, x}, {}, draws.one_in(20));
  const Value weights = trial.input({draws.dtype_like(dtype), w}, normal(0.2), !draws.one_in(3));
  const Value bias =
      draws.one_in(2)
          ? trial.input({draws.dtype_like(dtype), {w[1] * options.group}}, {}, !draws.one_in(3))
          : Value{};
  trial.output(conv_transpose(input, weights, bias, options));
}

template <ConvFamily Family>
void expect_conv_family_right(int count) {
  expect_right_on_draws(count, [](Trial& trial, Draws& draws) { draw_conv(trial, draws, Family); });
}

TEST(ConvTransposeDraws, OneDimension) {
  expect_conv_family_right<ConvFamily{
      .spatial = 1, .groups = 3, .side = 300, .taps = 9, .stride = 5}>(60);
}

TEST(ConvTransposeDraws, TwoDimensions) {
  expect_conv_family_right<ConvFamily{.groups = 3, .side = 20}>(60);
}

TEST(ConvTransposeDraws, ThreeDimensions) {
  expect_conv_family_right<ConvFamily{
      .spatial = 3, .groups = 2, .in_channels = 12, .side = 7, .taps = 4}>(40);
}

TEST(ConvTransposeDraws, Depthwise) {
  expect_conv_family_right<ConvFamily{
      .groups = 33, .in_channels = 1, .out_channels = 1, .side = 40}>(30);
  expect_conv_family_right<ConvFamily{
      .spatial = 1, .groups = 20, .in_channels = 1, .out_channels = 2, .side = 1100, .taps = 13}>(
      20);
  expect_conv_family_right<ConvFamily{
      .spatial = 3, .groups = 9, .in_channels = 1, .out_channels = 1, .side = 9, .taps = 4}>(15);
}

TEST(ConvTransposeDraws, FewChannels) {
  expect_conv_family_right<ConvFamily{.in_channels = 70, .out_channels = 4, .side = 40}>(25);
  expect_conv_family_right<ConvFamily{.in_channels = 3, .out_channels = 40, .side = 30}>(20);
}

TEST(ConvTransposeDraws, ManyChannels) {
  expect_conv_family_right<ConvFamily{
      .in_channels = 1100, .out_channels = 70, .side = 5, .taps = 4, .stride = 2}>(12);
}

TEST(ConvTransposeDraws, LargeImages) {
  expect_conv_family_right<ConvFamily{
      .in_channels = 17, .out_channels = 13, .side = 130, .taps = 4, .stride = 2}>(10);
}

TEST(ConvTransposeDraws, LargeKernelsAndStrides) {
  expect_conv_family_right<ConvFamily{
      .spatial = 1, .in_channels = 40, .out_channels = 3, .side = 30, .taps = 1100, .stride = 300}>(
      25);
  expect_conv_family_right<ConvFamily{
      .in_channels = 6, .out_channels = 6, .side = 8, .taps = 33, .stride = 17}>(20);
}

TEST(ConvTransposeDraws, InverseShortTimeFourierTransform) {
  Trial trial;
  const Value x = trial.input({DType::f32, {1, 1026, extensive() ? 224 : 9}});
  const Value w = trial.input({DType::f32, {1026, 1, 1024}}, {}, true);
  trial.output(conv_transpose(x, w, {}, {.strides = {256}}));
  expect_right(trial);
}

}  // namespace
}  // namespace kingpost::testing
