// The operators that are bound by memory: element-wise, row-wise and data movement.
#include <gtest/gtest.h>

#include <numeric>

#include "base/shape.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

/// Small with many axes, many short rows, or a few long rows.
Dims draw_row_shape(Draws& draws) {
  switch (draws.between(0, 5)) {
    case 0: return {draws.extent(5000)};
    case 1: return {draws.extent(600), draws.extent(70)};
    case 2: return {draws.extent(3), draws.extent(40000)};
    case 3: return {draws.extent(7), draws.extent(20), draws.extent(130)};
    case 4: return {draws.size(3), draws.extent(5), draws.size(9), draws.extent(33)};
    default: return {draws.extent(70), draws.extent(300)};
  }
}

Recipe draw_magnitude(Draws& draws) { return normal(draws.pick({1.0, 1.0, 1e-3, 5.0, 30.0})); }

TEST(ElementwiseDraws, Unary) {
  expect_right_on_draws(100, [](Trial& trial, Draws& draws) {
    const TensorType type{draws.dtype(), draws.one_in(20) ? Dims{} : draw_row_shape(draws)};
    const Recipe recipe = draw_magnitude(draws);
    const Value x = trial.input(type, recipe, draws.one_in(10));
    trial.output(draws.pick({relu(x), gelu(x), gelu(x, "tanh"), silu(x), sigmoid(x), tanh(x),
                             copy(x), copy(x, draws.dtype())}));
  });
}

TEST(ElementwiseDraws, BinaryWithBroadcasting) {
  expect_right_on_draws(100, [](Trial& trial, Draws& draws) {
    const Dims shape = draw_row_shape(draws);
    const DType dtype = draws.dtype();
    const auto operand = [&](const Recipe& recipe) {
      const TensorType type{draws.dtype_like(dtype),
                            draws.one_in(2) ? shape : draws.broadcastable_to(shape)};
      return trial.input(type, recipe, draws.one_in(5));
    };
    const Value a = operand({});
    const Value b = operand(uniform(-3, -0.1));
    trial.output(draws.pick({add(a, b), sub(a, b), mul(a, b), div(a, b), axpy(-2.7, a, b)}));
  });
}

TEST(RowDraws, Softmax) {
  expect_right_on_draws(60, [](Trial& trial, Draws& draws) {
    const TensorType type{draws.dtype(), draw_row_shape(draws)};
    const int64_t axis = draws.one_in(2) ? -1 : draws.between(0, type.shape.rank() - 1);
    trial.output(softmax(trial.input(type, draw_magnitude(draws)), axis));
  });
}

TEST(RowDraws, Norms) {
  expect_right_on_draws(80, [](Trial& trial, Draws& draws) {
    const TensorType type{draws.dtype(), draw_row_shape(draws)};
    Recipe recipe = draw_magnitude(draws);
    if (draws.one_in(4)) recipe.offset = 100 * recipe.scale;
    const Value x = trial.input(type, recipe);
    const auto optional_vector = [&] {
      const TensorType vector{draws.dtype_like(type.dtype), {type.shape[-1]}};
      return draws.one_in(3) ? Value{} : trial.input(vector, {}, draws.one_in(2));
    };
    const Value weight = optional_vector();
    const Value bias = optional_vector();
    const double eps = draws.pick({1e-5, 1e-2});
    trial.output(draws.one_in(2) ? rms_norm(x, weight, eps) : layer_norm(x, weight, bias, eps));
  });
}

TEST(RowDraws, Rope) {
  expect_right_on_draws(70, [](Trial& trial, Draws& draws) {
    Dims pairs = draw_row_shape(draws);
    const auto axis = static_cast<int>(draws.one_in(2) ? -1 : -draws.between(1, pairs.rank()));
    TensorType type{draws.dtype(), pairs};
    type.shape[axis] *= 2;
    const bool interleaved = draws.one_in(3);
    const auto table = [&] {
      Dims shape = draws.one_in(2) ? pairs : draws.broadcastable_to(pairs);
      if (interleaved && shape.rank() < -axis) shape = pairs;
      if (interleaved) shape[axis] = type.shape[axis];
      const DType dtype = draws.dtype_like(type.dtype);
      return trial.input({dtype, shape}, uniform(-1, 1), draws.one_in(3));
    };
    const Value x = trial.input(type);
    const Value cos = table();
    const Value sin = interleaved ? Value{} : table();
    trial.output(rope(x, cos, sin, {draws.pick({"halves", "neighbours"}), axis}));
  });
}

TEST(RowDraws, TransposeAndReshape) {
  expect_right_on_draws(70, [](Trial& trial, Draws& draws) {
    const TensorType type{
        draws.pick({DType::f32, DType::f16, DType::bf16, DType::u8, DType::boolean}),
        draw_row_shape(draws)};
    std::vector<int64_t> perm(type.shape.rank());
    std::iota(perm.begin(), perm.end(), 0);
    for (int i = 1; i < type.shape.rank(); ++i) std::swap(perm[i], perm[draws.between(0, i)]);
    const Recipe recipe = uniform(0, type.dtype == DType::boolean ? 1 : 256);
    const Value x = trial.input(type, recipe, draws.one_in(8));
    const Dims flat{element_count(type.shape)};
    trial.output(draws.pick({transpose(x), transpose(x, perm), transpose(x, perm), reshape(x, flat),
                             reshape(transpose(x, perm), flat)}));
  });
}

TEST(RowDraws, ShufflesOfChannels) {
  expect_right_on_draws(40, [](Trial& trial, Draws& draws) {
    const Value x = trial.input({DType::f32, {draws.size(9), draws.between(2, 5), draws.size(90)}});
    const Value shuffled = transpose(x, {0, 2, 1});
    trial.output(draws.pick({shuffled, copy(shuffled, draws.dtype()), relu(shuffled)}));
  });
}

TEST(RowDraws, Dequantize) {
  expect_right_on_draws(40, [](Trial& trial, Draws& draws) {
    const auto group = draws.pick<int64_t>({32, 32, 2, 6, 18, 64, 128});
    const Dims scales{draws.extent(20), draws.extent(70)};
    const bool constant = draws.one_in(4);
    const Value codes =
        trial.input({DType::u8, {scales[0], scales[1] * group / 2}}, uniform(0, 256), constant);
    trial.output(dequantize_u4(codes, trial.input({draws.dtype(), scales}, {}, constant), group));
  });
}

TEST(RowDraws, SelectiveScan) {
  expect_right_on_draws(40, [](Trial& trial, Draws& draws) {
    const Dims size{draws.extent(40), draws.extent(600), draws.one_in(3) ? 16 : draws.extent(35)};
    const DType dtype = draws.dtype();
    const bool decaying = draws.one_in(2);
    const auto operand = [&](const Dims& shape, const Recipe& recipe) {
      const TensorType type{draws.dtype_like(dtype), shape};
      return trial.input(type, decaying ? recipe : normal(0.05), draws.one_in(6));
    };
    const Value delta = operand({size[0], size[1]}, uniform(0, 1));
    const Value u = operand({size[0], size[1]}, {});
    const Value a = operand({size[0], size[2]}, uniform(-16, 0));
    const Value b = operand({size[2], size[1]}, {});
    trial.output(selective_scan(delta, u, a, b, operand({size[2], size[1]}, {})));
  });
}

TEST(RowDraws, Adamw) {
  expect_right_on_draws(40, [](Trial& trial, Draws& draws) {
    const Dims shape = draw_row_shape(draws);
    const DType dtype = draws.dtype();
    const Value theta = trial.input({dtype, shape});
    const Value gradient = trial.input({draws.dtype_like(dtype), shape});
    const Value m = trial.input({draws.dtype_like(dtype), shape});
    const Value v = trial.input({draws.dtype_like(dtype), shape}, uniform(0.01, 2));
    const AdamwResult result =
        adamw(theta, gradient, m, v,
              {draws.pick({1e-3, 0.5}), draws.pick({0.9, 0.0}), draws.pick({0.999, 0.95}),
               draws.pick({1e-8, 0.1}), draws.pick({0.0, 0.1}), draws.pick({1, 7, 100000})});
    const int64_t wanted = draws.between(1, 7);
    if ((wanted & 1) != 0) trial.output(result.theta);
    if ((wanted & 2) != 0) trial.output(result.m);
    if ((wanted & 4) != 0) trial.output(result.v);
  });
}

TEST(RowDraws, OutputsTooLargeForTheCaches) {
  Trial trial;
  const TensorType type{DType::f32, {extensive() ? 16001 : 1031, 1033}};
  const Value x = trial.input(type);
  trial.output(silu(x));
  trial.output(transpose(x));
  trial.output(rms_norm(x));
  expect_right(trial, {tested_context()});
}

}  // namespace
}  // namespace kingpost::testing
