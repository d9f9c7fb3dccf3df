// Convolutions, pooling and resizing, in both layouts and with what may be fused after them.
#include <gtest/gtest.h>

#include <numeric>

#include "support/kernels.h"

namespace kingpost::testing {
namespace {

/// The limits of one family of layers.
struct ImageFamily {
  int64_t spatial = 2;
  int64_t groups = 1;
  int64_t in_channels = 20;
  int64_t out_channels = 20;
  int64_t side = 12;
  int64_t taps = 4;
  int64_t stride = 3;
};

/// The axes of a transpose that puts the channels last, or back.
std::vector<int64_t> turning(int rank, bool to_last) {
  std::vector<int64_t> perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  std::rotate(perm.begin() + 1, to_last ? perm.begin() + 2 : perm.end() - 1, perm.end());
  return perm;
}

/// Channels-first, channels-last, or a part of a larger tensor.
Value image_input(Trial& trial, Draws& draws, const TensorType& type) {
  const Dims& shape = type.shape;
  if (draws.one_in(2)) return trial.input(type);
  if (draws.one_in(4)) {
    Dims larger = shape;
    larger[1] += 3;
    return flip(slice(trial.input({type.dtype, larger}), {2}, {-1}, {1}), -1);
  }
  Dims turned;
  for (const int64_t axis : turning(shape.rank(), true)) {
    turned.push_back(shape[static_cast<int>(axis)]);
  }
  return transpose(trial.input({type.dtype, turned}), turning(shape.rank(), false));
}

Dims draw_image_shape(Draws& draws, const ImageFamily& family, int64_t channels) {
  Dims shape{draws.one_in(3) ? draws.extent(3) : 1, channels};
  for (int axis = 0; axis < family.spatial; ++axis) shape.push_back(draws.size(family.side));
  return shape;
}

/// The windows always fit.
PoolOptions draw_windows(Draws& draws, const ImageFamily& family, const Dims& x) {
  PoolOptions options{.pads = std::vector<int64_t>(2 * family.spatial)};
  for (int axis = 0; axis < family.spatial; ++axis) {
    options.kernel_shape.push_back(draws.one_in(3) ? std::min<int64_t>(3, family.taps)
                                                   : draws.size(family.taps));
    options.strides.push_back(draws.one_in(2) ? 1 : draws.size(family.stride));
    options.dilations.push_back(draws.one_in(5) ? draws.between(2, 4) : 1);
    const int64_t reach = (options.kernel_shape.back() - 1) * options.dilations.back();
    options.pads[axis] = draws.between(0, reach / 2 + (draws.one_in(8) ? 3 : 0));
    options.pads[family.spatial + axis] =
        std::max(draws.between(0, reach / 2), reach + 1 - x[2 + axis] - options.pads[axis]);
  }
  if (draws.one_in(5)) {
    options.pads.clear();
    options.auto_pad = draws.pick({"SAME_UPPER", "SAME_LOWER"});
  }
  return options;
}

Value draw_conv_of(Trial& trial, Draws& draws, const ImageFamily& family, const Value& x,
                   int64_t groups) {
  const auto [dtype, shape] = x.type();
  const PoolOptions windows = draw_windows(draws, family, shape);
  const int64_t outputs = groups * draws.size(family.out_channels);
  const bool is_transposed = shape[1] > 0 && draws.one_in(5);
  Dims w = is_transposed ? Dims{shape[1], outputs / groups} : Dims{outputs, shape[1] / groups};
  for (const int64_t taps : windows.kernel_shape) w.push_back(taps);
  const Value weights = trial.input({draws.dtype_like(dtype), w}, normal(0.2), !draws.one_in(3));
  const Value bias = draws.one_in(2)
                         ? trial.input({draws.dtype_like(dtype), {outputs}}, {}, !draws.one_in(3))
                         : Value{};
  if (is_transposed) {
    return conv_transpose(
        x, weights, bias,
        {.strides = windows.strides, .dilations = windows.dilations, .group = groups});
  }
  return conv(x, weights, bias,
              {windows.strides, windows.pads, windows.dilations, groups, windows.auto_pad});
}

/// What follows a layer in real models.
Value draw_followers(Trial& trial, Draws& draws, const Value& y) {
  const auto [dtype, shape] = y.type();
  const auto rank = static_cast<std::size_t>(shape.rank());
  Dims by_channel{shape[1]};
  while (by_channel.rank() + 1 < shape.rank()) by_channel.push_back(1);
  const auto ones_and = [&](int64_t last) {
    std::vector<int64_t> list(rank - 2, 1);
    list.back() = last;
    return list;
  };
  switch (draws.between(0, 12)) {
    case 0: return relu(y + image_input(trial, draws, y.type()));
    case 1: return clip(y, -0.5, 1) + image_input(trial, draws, y.type());
    case 2: return silu(y * trial.input({dtype, by_channel}, {}, draws.one_in(2)));
    case 3: return global_average_pool(relu(y));
    case 4: return y - max(y, 1, true);
    case 5:
      return max_pool(
          draws.one_in(2) ? relu(y) : tanh(y),
          {.kernel_shape = ones_and(3), .strides = ones_and(2), .auto_pad = "SAME_LOWER"});
    case 6:
      return average_pool(y, {.kernel_shape = std::vector<int64_t>(rank - 2, 2),
                              .strides = std::vector<int64_t>(rank - 2, 2),
                              .auto_pad = "SAME_UPPER"});
    case 7: trial.output(y); return concatenate({relu(y), y}, 1);
    case 8:
      return relu(y * trial.input({dtype, by_channel}) + trial.input({dtype, by_channel}) +
                  image_input(trial, draws, y.type()));
    default: return y;
  }
}

void output_image(Trial& trial, Draws& draws, const Value& y) {
  trial.output(draws.one_in(2) ? y : transpose(y, turning(y.type().shape.rank(), true)));
}

template <ImageFamily Family>
void expect_layers_right(int count) {
  expect_right_on_draws(count, [](Trial& trial, Draws& draws) {
    const int64_t groups = draws.size(Family.groups);
    const Dims shape = draw_image_shape(draws, Family, groups * draws.extent(Family.in_channels));
    const Value x = image_input(trial, draws, {draws.dtype(), shape});
    output_image(trial, draws,
                 draw_followers(trial, draws, draw_conv_of(trial, draws, Family, x, groups)));
  });
}

TEST(ConvDraws, OneDimension) {
  expect_layers_right<ImageFamily{.spatial = 1, .groups = 3, .side = 300, .taps = 9, .stride = 5}>(
      40);
}

TEST(ConvDraws, TwoDimensions) { expect_layers_right<ImageFamily{.groups = 3, .side = 20}>(70); }

TEST(ConvDraws, ThreeDimensions) {
  expect_layers_right<ImageFamily{
      .spatial = 3, .groups = 2, .in_channels = 12, .side = 6, .taps = 3}>(25);
}

TEST(ConvDraws, Depthwise) {
  expect_layers_right<ImageFamily{
      .groups = 100, .in_channels = 1, .out_channels = 1, .side = 20, .taps = 7}>(50);
}

TEST(ConvDraws, FewChannels) {
  expect_layers_right<ImageFamily{.in_channels = 70, .out_channels = 4, .side = 30}>(15);
  expect_layers_right<ImageFamily{.in_channels = 3, .out_channels = 70, .side = 40, .taps = 7}>(15);
}

TEST(ConvDraws, ManyChannels) {
  expect_layers_right<ImageFamily{
      .in_channels = 600, .out_channels = 150, .side = 6, .taps = 3, .stride = 2}>(12);
  expect_layers_right<ImageFamily{
      .groups = 3, .in_channels = 300, .out_channels = 150, .side = 4, .taps = 3}>(6);
}

TEST(ConvDraws, LargeImages) {
  expect_layers_right<ImageFamily{.in_channels = 12, .side = 100, .taps = 3, .stride = 2}>(10);
}

TEST(ConvDraws, UnitStrides) {
  expect_layers_right<ImageFamily{
      .in_channels = 40, .out_channels = 80, .side = 17, .taps = 5, .stride = 1}>(30);
}

TEST(ConvDraws, LongPlanesAreCentredAndTransposed) {
  expect_right_on_draws(6, [](Trial& trial, Draws& draws) {
    const Value x = trial.input({DType::f32, {2, 9, draws.between(40, 70), draws.between(40, 70)}});
    const Value y = conv(x, trial.input({DType::f32, {draws.between(25, 50), 9, 1, 1}}, {}, true));
    trial.output(sub(y, mean(y, {2, 3}, true)));
  });
}

TEST(ConvDraws, NarrowLayersOnLongRows) {
  expect_right_on_draws(16, [](Trial& trial, Draws& draws) {
    const ImageFamily family{.out_channels = 26, .taps = 3, .stride = 1};
    const Dims shape{2, draws.size(6), draws.between(3, 40), draws.pick({47, 62, 110, 127})};
    const Value x = image_input(trial, draws, {DType::f32, shape});
    output_image(trial, draws,
                 draw_followers(trial, draws, draw_conv_of(trial, draws, family, x, 1)));
  });
}

TEST(ConvDraws, SeveralLayers) {
  expect_right_on_draws(30, [](Trial& trial, Draws& draws) {
    const ImageFamily family{.out_channels = 40, .side = 9, .taps = 3, .stride = 2};
    Value x = image_input(trial, draws, {DType::f32, draw_image_shape(draws, family, 9)});
    for (int layer = 0; layer < 3; ++layer) {
      x = draw_followers(trial, draws, draw_conv_of(trial, draws, family, x, 1));
    }
    output_image(trial, draws, x);
  });
}

TEST(ConvDraws, KernelsAboutAsLongAsTheSignal) {
  expect_right_on_draws(12, [](Trial& trial, Draws& draws) {
    const int64_t taps = draws.between(64, 90);
    const int64_t groups = draws.between(1, 2);
    const Value x = trial.input({DType::f32, {1, 3 * groups, draws.between(40, 130)}});
    const Value w = trial.input({DType::f32, {20 * groups, 3, taps}}, {}, draws.one_in(2));
    trial.output(
        conv(x, w, {},
             {.strides = {draws.between(1, 2)}, .pads = {taps / 2, taps / 2}, .group = groups}));
  });
}

TEST(PoolDraws, Windows) {
  expect_right_on_draws(80, [](Trial& trial, Draws& draws) {
    const int64_t spatial = draws.between(1, 3);
    const ImageFamily family{.spatial = spatial, .side = 60 / spatial / spatial};
    const Dims shape = draw_image_shape(draws, family, draws.extent(70));
    PoolOptions options = draw_windows(draws, family, shape);
    options.ceil_mode = draws.one_in(2);
    options.count_include_pad = draws.one_in(2);
    const Value x = image_input(trial, draws, {draws.dtype(), shape});
    const Value y = draws.one_in(2) ? max_pool(x, options) : average_pool(x, options);
    output_image(trial, draws, draws.one_in(3) ? relu(y) : y);
  });
}

TEST(ResizeDraws, AnySizes) {
  expect_right_on_draws(60, [](Trial& trial, Draws& draws) {
    const ImageFamily family{.spatial = draws.between(1, 3), .side = 9};
    const Dims shape = draw_image_shape(draws, family, draws.extent(40));
    std::vector<int64_t> sizes;
    for (int axis = 2; axis < shape.rank(); ++axis) {
      sizes.push_back(draws.one_in(2) ? shape[axis] * draws.between(1, 3) : draws.size(20));
    }
    const ResizeOptions options{
        draws.pick({"nearest", "linear"}),
        draws.pick({"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"}),
        draws.pick({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})};
    output_image(trial, draws,
                 resize(image_input(trial, draws, {draws.dtype(), shape}), sizes, options));
  });
}

}  // namespace
}  // namespace kingpost::testing
