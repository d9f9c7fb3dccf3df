#include <gtest/gtest.h>

#include "ops/reference/estimate.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

Dims with_matrix(Dims batch, int64_t rows, int64_t columns, bool transposed) {
  batch.push_back(transposed ? columns : rows);
  batch.push_back(transposed ? rows : columns);
  return batch;
}

/// The sizes are the most rows, columns and depth.
void draw_matmul(Trial& trial, Draws& draws, const Dims& most, const Dims& batch = {}) {
  const Dims size{draws.extent(most[0]), draws.extent(most[1]), draws.extent(most[2])};
  MatmulOptions options{draws.one_in(3), draws.one_in(2), draws.one_in(4)};
  if (draws.one_in(5)) options.dtype = draws.dtype();
  const DType dtype = draws.dtype();
  const Recipe recipe = draws.one_in(6) ? uniform(0, 1) : Recipe{};
  const Dims a_shape =
      with_matrix(draws.broadcastable_to(batch), size[0], size[2], options.transpose_a);
  const Dims b_shape =
      with_matrix(draws.broadcastable_to(batch), size[2], size[1], options.transpose_b);
  const Value a = trial.input({dtype, a_shape}, recipe, draws.one_in(5));
  const TensorType b_type{draws.dtype_like(dtype), b_shape};
  trial.output(matmul(a, trial.input(b_type, recipe, draws.one_in(2)), options));
}

TEST(MatmulDraws, Small) {
  expect_right_on_draws(80, [](Trial& t, Draws& d) { draw_matmul(t, d, {70, 70, 70}); });
}

TEST(MatmulDraws, FewRows) {
  expect_right_on_draws(40, [](Trial& t, Draws& d) { draw_matmul(t, d, {5, 600, 1100}); });
}

TEST(MatmulDraws, FewColumns) {
  expect_right_on_draws(40, [](Trial& t, Draws& d) { draw_matmul(t, d, {600, 5, 1100}); });
}

TEST(MatmulDraws, Deep) {
  expect_right_on_draws(20, [](Trial& t, Draws& d) { draw_matmul(t, d, {35, 35, 9000}); });
}

TEST(MatmulDraws, Shallow) {
  expect_right_on_draws(30, [](Trial& trial, Draws& draws) {
    const int64_t depth = draws.between(1, 13);
    const MatmulOptions options{.transpose_a = draws.one_in(3)};
    const TensorType a{DType::f32, with_matrix({}, draws.extent(200), depth, options.transpose_a)};
    const TensorType b{DType::f32, {depth, draws.extent(130)}};
    const Value left = trial.input(a);
    const Value y = matmul(left, trial.input(b, {}, draws.one_in(2)), options);
    trial.output(draws.one_in(3) ? relu(y) : y);
  });
}

TEST(MatmulDraws, ADozenRowsOrColumns) {
  expect_right_on_draws(30, [](Trial& trial, Draws& draws) {
    const int64_t depth = draws.extent(600);
    const DType dtype = draws.dtype();
    const Value few = trial.input({dtype, {draws.between(8, 13), depth}});
    const bool transposed = !draws.one_in(3);
    const Value many = trial.input({dtype, with_matrix({}, depth, draws.extent(400), transposed)});
    trial.output(draws.one_in(2) ? matmul(few, many, {.transpose_b = transposed})
                                 : matmul(many, few, {!transposed, true}));
  });
}

TEST(MatmulDraws, DozensOfRowsByLiveWeights) {
  expect_right_on_draws(12, [](Trial& trial, Draws& draws) {
    const int64_t depth = draws.between(1, 2200);
    const TensorType weights{draws.dtype(), {draws.between(1, 300), depth}};
    Value x = trial.input({draws.dtype_like(weights.dtype), {draws.between(9, 64), depth}});
    if (draws.one_in(2)) x = rms_norm(x);
    const auto layer = [&] {
      return matmul(x, trial.input(weights, normal(0.1)), {.transpose_b = true});
    };
    const Value y = layer();
    trial.output(draws.one_in(2) ? mul(silu(y), layer()) : y);
  });
}

TEST(MatmulDraws, Batched) {
  expect_right_on_draws(50, [](Trial& t, Draws& d) {
    draw_matmul(t, d, {35, 50, 40}, {d.extent(3), d.size(2), d.size(5)});
  });
}

TEST(MatmulDraws, AcrossCacheBlocks) {
  expect_right_on_draws(6, [](Trial& trial, Draws& draws) {
    const auto size =
        draws.pick<Dims>({{131, 150, 1031}, {37, 4200, 70}, {4200, 37, 70}, {290, 530, 270}});
    const MatmulOptions options{draws.one_in(2), draws.one_in(2), draws.one_in(4)};
    const DType dtype = draws.dtype();
    const Value a = trial.input({dtype, with_matrix({}, size[0], size[2], options.transpose_a)});
    const TensorType b{dtype, with_matrix({}, size[2], size[1], options.transpose_b)};
    trial.output(matmul(a, trial.input(b, {}, draws.one_in(2)), options));
  });
}

/// Large enough to be quartered twice.
TEST(MatmulDraws, WithEachFusionAndOddHalves) {
  expect_right_on_draws(24, [](Trial& trial, Draws& draws) {
    const Dims size{draws.between(31, 70), draws.between(31, 70), draws.between(31, 70)};
    const DType dtype = draws.dtype();
    const MatmulOptions options{.transpose_b = draws.one_in(2)};
    const TensorType weights{dtype, with_matrix({}, size[2], size[1], options.transpose_b)};
    Value x = trial.input({dtype, {draws.between(1, 2), size[0], size[2]}});
    if (draws.one_in(2)) x = rms_norm(x);
    const auto layer = [&] {
      return matmul(x, trial.input(weights, normal(0.1), draws.one_in(2)), options);
    };
    Value y = layer();
    if (draws.one_in(3)) y = mul(silu(y), layer());
    if (draws.one_in(2)) y = add(y, trial.input({dtype, {size[1]}}));
    trial.output(draws.one_in(3) ? softmax(y) : y);
  });
}

TEST(MatmulDraws, Vectors) {
  expect_right_on_draws(40, [](Trial& trial, Draws& draws) {
    const int64_t depth = draws.extent(1100);
    const Dims batch = draws.broadcastable_to({3});
    const int64_t form = draws.between(0, 4);
    const MatmulOptions options{form == 0, form == 2};
    const Dims a =
        form < 2 ? with_matrix(batch, draws.extent(130), depth, options.transpose_a) : Dims{depth};
    const Dims b = form == 2 || form == 3
                       ? with_matrix(batch, depth, draws.extent(130), options.transpose_b)
                       : Dims{depth};
    const DType dtype = draws.dtype();
    const Value left = trial.input({dtype, a}, {}, draws.one_in(2));
    trial.output(matmul(left, trial.input({dtype, b}, {}, draws.one_in(2)), options));
  });
}

/// Biases, among which none, half or all are minus infinity or the lowest that their type has.
Value draw_additive_mask(Trial& trial, Draws& draws, const Dims& scores) {
  const TensorType type{draws.dtype(), draws.broadcastable_to(scores)};
  const auto lowest = static_cast<float>(-precision_of(type.dtype).largest);
  const float low = draws.one_in(2) ? lowest : -std::numeric_limits<float>::infinity();
  const int64_t percent = draws.pick({0, 50, 50, 97, 100});
  Floats values(element_count(type.shape));
  for (float& value : values) {
    value = draws.between(0, 99) < percent ? low : static_cast<float>(draws.between(-12, 12)) / 4;
  }
  return trial.literal(type, values, draws.one_in(4));
}

void draw_attention(Trial& trial, Draws& draws, int64_t most_queries, int64_t most_keys) {
  const int64_t key_heads = draws.between(1, 2);
  const Dims q{draws.one_in(4) ? draws.extent(2) : 1, key_heads * draws.between(1, 3),
               draws.extent(most_queries), draws.extent(130)};
  const Dims k{q[0], key_heads, draws.one_in(4) ? q[2] : draws.extent(most_keys), q[3]};
  const Dims v{k[0], k[1], k[2], draws.one_in(3) ? draws.extent(130) : k[3]};
  AttentionOptions options{.causal = draws.one_in(2)};
  if (options.causal) {
    options.causal_offset = draws.pick<int64_t>({0, k[2] - q[2], draws.between(-q[2], k[2])});
  }
  if (draws.one_in(4)) options.scale = draws.pick({1.0, 0.01, -0.3, 0.0});
  const DType dtype = draws.dtype();
  const bool constant = draws.one_in(8);
  const Value query = trial.input({dtype, q});
  const DType key_type = draws.dtype_like(dtype);
  const Value key = trial.input({key_type, k}, {}, constant);
  const Value value =
      trial.input({key_type, v}, draws.one_in(5) ? uniform(0, 1) : Recipe{}, constant);
  Value mask;
  if (draws.one_in(3)) {
    const Dims shape = draws.broadcastable_to({q[0], q[1], q[2], k[2]});
    const double top = draws.pick({0.505, 1.0, 5.0});  // Almost none are true, half, or most.
    mask = trial.input({DType::boolean, shape}, uniform(0, top), draws.one_in(4));
  } else if (draws.one_in(3)) {
    mask = draw_additive_mask(trial, draws, {q[0], q[1], q[2], k[2]});
  }
  trial.output(attention(query, key, value, mask, options));
}

TEST(AttentionDraws, Short) {
  expect_right_on_draws(70, [](Trial& t, Draws& d) { draw_attention(t, d, 50, 70); });
}

TEST(AttentionDraws, FewQueries) {
  expect_right_on_draws(25, [](Trial& t, Draws& d) { draw_attention(t, d, 4, 2100); });
}

TEST(AttentionDraws, AcrossBlocks) {
  expect_right_on_draws(12, [](Trial& t, Draws& d) { draw_attention(t, d, 300, 1100); });
}

}  // namespace
}  // namespace kingpost::testing
