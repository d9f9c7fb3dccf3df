#include <cmath>

#include "graph/planned.h"

namespace kingpost::testing {
namespace {

Trial padded_layer(const std::vector<int64_t>& widths, const ConvOptions& options,
                   const std::string& mode = "constant", double value = 0) {
  Trial trial;
  const Value x = pad(trial.input({DType::f32, {2, 4, 9, 10}}), widths, mode, value);
  const Value w = trial.input({DType::f32, {6, x.type().shape[1], 3, 3}}, {}, true);
  trial.output(conv(x, w, trial.input({DType::f32, {6}}), options));
  return trial;
}

TEST(FoldPads, ZerosJoinTheConvolutionsOwnPadding) {
  for (const ConvOptions& options :
       {ConvOptions{}, ConvOptions{.strides = {2, 3}}, ConvOptions{.pads = {1, 0, 2, 1}},
        ConvOptions{.strides = {2, 2}, .auto_pad = "SAME_LOWER"},
        ConvOptions{.strides = {4, 4}, .dilations = {2, 1}}}) {
    expect_operators(padded_layer({0, 0, 0, 0, 0, 1, 0, 1}, options), {"conv"});
    expect_operators(padded_layer({0, 0, 0, 0, 4, 2, 1, 0}, options), {"conv"});
  }
}

TEST(FoldPads, OtherMarginsStay) {
  const std::vector<int64_t> around{0, 0, 0, 0, 1, 1, 1, 1};
  expect_left_alone(padded_layer(around, {}, "reflect"), "fold_pads");
  expect_left_alone(padded_layer(around, {}, "constant", 0.5), "fold_pads");
  expect_left_alone(padded_layer({0, 0, 0, 2, 1, 1, 1, 1}, {}), "fold_pads");
}

TEST(FoldPads, ZerosStayWhereAWeightMayBeInfinite) {
  for (const bool is_constant : {true, false}) {
    Trial trial;
    const Value x = pad(trial.input({DType::f32, {1, 4, 9, 10}}), {0, 0, 0, 0, 1, 1, 1, 1});
    trial.output(conv(x, trial.spoilt({DType::f32, {6, 4, 3, 3}}, 0, INFINITY, is_constant)));
    expect_left_alone(trial, "fold_pads");
  }
}

}  // namespace
}  // namespace kingpost::testing
