// A NaN or an infinity reaches exactly the outputs that depend on it, as it does in the reference.
#include <gtest/gtest.h>

#include <limits>

#include "base/shape.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

constexpr float quiet_nan = std::numeric_limits<float>::quiet_NaN();
constexpr float positive_infinity = std::numeric_limits<float>::infinity();

/// Declares an operator's inputs, and puts one special element into the one numbered `target`.
class Spoiler {
 public:
  Spoiler(Trial& trial, Draws& draws, int64_t target, bool only_nan = false)
      : trial_(trial),
        draws_(draws),
        dtype_(draws.dtype()),
        target_(target),
        special_(only_nan ? quiet_nan
                          : draws.pick({quiet_nan, positive_infinity, -positive_infinity})) {}

  Value operator()(const Dims& shape) {
    const bool constant = draws_.one_in(3);
    if (target_-- != 0) return trial_.input({dtype_, shape}, {}, constant);
    const int64_t last = element_count(shape) - 1;
    const auto position =
        draws_.pick<int64_t>({0, last, draws_.between(0, last), draws_.between(0, last)});
    return trial_.spoilt({dtype_, shape}, position, special_, constant);
  }

 private:
  Trial& trial_;
  Draws& draws_;
  DType dtype_;
  int64_t target_;
  float special_;
};

TEST(NonFinite, ANanInOneRowOfAStaysInThatRow) {
  Trial trial;
  const Value a = trial.literal({DType::f32, {3, 2}}, {1, 2, quiet_nan, 4, 5, 6});
  trial.output(matmul(a, trial.literal({DType::f32, {2, 2}}, {1, 0, 0, 1})));
  expect_elements(trial, {1, 2, quiet_nan, quiet_nan, 5, 6});
}

TEST(NonFinite, Matmul) {
  expect_right_on_draws(30, [](Trial& trial, Draws& draws) {
    Spoiler input(trial, draws, draws.between(0, 1));
    const Dims size{draws.size(40), draws.size(70), draws.size(70)};
    const bool transposed = draws.one_in(2);
    const Value a = input({size[0], size[2]});
    const Value b = input(transposed ? Dims{size[1], size[2]} : Dims{size[2], size[1]});
    trial.output(matmul(a, b, {.transpose_b = transposed}));
  });
}

void draw_spoilt_conv(Trial& trial, Draws& draws, int64_t target) {
  Spoiler input(trial, draws, target);
  const ConvTransposeOptions options{.strides = {draws.size(3), draws.size(3)},
                                     .group = draws.size(3)};
  const int64_t channels = options.group * draws.size(9);
  const Dims w{channels, draws.size(9), draws.size(4), draws.size(5)};
  const Value x = input({2, channels, draws.size(6), draws.size(20)});
  const Value weights = input(w);
  trial.output(conv_transpose(x, weights, input({w[1] * options.group}), options));
}

TEST(NonFinite, ConvTransposeInputOrBias) {
  expect_right_on_draws(40, [](Trial& t, Draws& d) {
    draw_spoilt_conv(t, d, d.pick({0, 0, 0, 2}));
  });
}

TEST(NonFinite, ConvTransposeWeights) {
  expect_right_on_draws(20, [](Trial& t, Draws& d) { draw_spoilt_conv(t, d, 1); });
}

void draw_spoilt_attention(Trial& trial, Draws& draws, int64_t target) {
  // An infinite score has no meaning, but an infinite value has.
  Spoiler input(trial, draws, target, target != 2);
  const Dims size{draws.size(70), draws.size(140), draws.size(20)};
  const Value q = input({1, 2, size[0], size[2]});
  const Value k = input({1, 2, size[1], size[2]});
  const Value v = input({1, 2, size[1], size[2]});
  Value mask =
      draws.one_in(2) ? trial.input({DType::boolean, {size[0], size[1]}}, uniform(0, 1)) : Value{};
  if (mask && draws.one_in(2)) mask = where(mask, 0.5, -std::numeric_limits<double>::infinity());
  trial.output(attention(
      q, k, v, mask,
      {.causal = !draws.one_in(3), .causal_offset = draws.pick<int64_t>({0, size[1] - size[0]})}));
}

TEST(NonFinite, AttentionQueriesAndKeys) {
  expect_right_on_draws(30,
                        [](Trial& t, Draws& d) { draw_spoilt_attention(t, d, d.between(0, 1)); });
}

TEST(NonFinite, AttentionValuesBeyondTheCache) {
  expect_right_on_draws(4, [](Trial& trial, Draws& draws) {
    Spoiler input(trial, draws, 2, false);
    const int64_t keys = draws.between(1100, 1300);
    const Value q = input({1, 4, 11, 250});
    const Value k = input({1, 2, keys, 250});
    const Value v = input({1, 2, keys, 250});
    trial.output(attention(q, k, v, {}, {.causal = true, .causal_offset = draws.between(0, keys)}));
  });
}

TEST(NonFinite, AttentionValues) {
  expect_right_on_draws(30, [](Trial& t, Draws& d) { draw_spoilt_attention(t, d, 2); });
}

TEST(NonFinite, ABlindQueryMayGiveNan) {
  expect_right_on_draws(12, [](Trial& trial, Draws& draws) {
    const DType dtype = draws.dtype();
    const int64_t queries = draws.pick<int64_t>({3, 40, 150});
    const int64_t keys = draws.pick<int64_t>({5, 70, 400});
    const Value q = trial.input({dtype, {1, 2, queries, 16}});
    const Value kv = trial.input({dtype, {1, 2, keys, 16}});
    const Value mask = draws.one_in(2) ? trial.input({DType::boolean, {queries, 1}}) : Value();
    trial.output(
        attention(q, kv, kv, mask, {.causal = true, .causal_offset = -1, .blind_gives_nan = true}));
  });
}

TEST(NonFinite, SoftmaxGivesNoWeightToMinusInfinity) {
  Floats row(3000, -positive_infinity);
  Floats wanted(row.size(), 0);
  row.back() = -5;
  wanted.back() = 1;
  Trial trial;
  trial.output(softmax(trial.literal({DType::f32, {3000}}, row)));
  expect_elements(trial, wanted, 2e-7F);
}

TEST(NonFinite, OperatorsOfOneInput) {
  expect_right_on_draws(80, [](Trial& trial, Draws& draws) {
    Spoiler input(trial, draws, 0);
    const Value x = input({draws.size(9), draws.size(130)});
    trial.output(
        draws.pick({softmax(x), softmax(x, 0), rms_norm(x), layer_norm(x), relu(x), sigmoid(x),
                    tanh(x), copy(x, draws.dtype()), transpose(x), mul(x, x)}));
  });
}

TEST(NonFinite, GatedActivationsKeepNanAndPositiveInfinity) {
  Trial trial;
  const Value x = trial.literal({DType::f32, {3}}, {quiet_nan, positive_infinity, 0});
  for (const Value& y : {silu(x), gelu(x), gelu(x, "tanh")}) trial.output(y);
  expect_elements(trial, {quiet_nan, positive_infinity, 0});
}

TEST(NonFinite, AdamwKeepsAnInfiniteParameter) {
  Trial trial;
  const TensorType type{DType::f32, {2}};
  const Value theta = trial.literal(type, {positive_infinity, -positive_infinity});
  const Value ones = trial.literal(type, {1, 1});
  trial.output(adamw(theta, ones, ones, ones).theta);
  expect_elements(trial, {positive_infinity, -positive_infinity});
}

TEST(NonFinite, Rope) {
  expect_right_on_draws(15, [](Trial& trial, Draws& draws) {
    Spoiler input(trial, draws, draws.between(0, 2));
    const int64_t pairs = draws.size(40);
    const Value x = input({3, 2 * pairs});
    const Value cos = input({pairs});
    const Value sin = input({pairs});
    trial.output(rope(x, cos, sin, {.method = draws.pick({"halves", "neighbours"})}));
  });
}

TEST(NonFinite, SelectiveScanKeepsEarlierStepsAndOtherChannels) {
  Trial trial;
  const TensorType type{DType::f32, {19, 50}};
  const Value delta = trial.input(type, uniform(0, 1));
  const Value u = trial.spoilt(type, 7 * 50 + 21, quiet_nan);
  const Value a = trial.input({DType::f32, {19, 5}}, uniform(-2, 0));
  const Value b = trial.input({DType::f32, {5, 50}});
  trial.output(selective_scan(delta, u, a, b, trial.spoilt({DType::f32, {5, 50}}, 53, quiet_nan)));
  expect_right(trial);
}

}  // namespace
}  // namespace kingpost::testing
