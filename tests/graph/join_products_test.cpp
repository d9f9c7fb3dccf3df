#include "graph/planned.h"

namespace kingpost::testing {
namespace {

class JoinProducts : public ::testing::Test {
 protected:
  Value constant(const Dims& shape) { return trial_.input({DType::f32, shape}, normal(0.2), true); }
  static Value heads(const Value& y) { return transpose(reshape(y, {2, 9, -1, 8}), {0, 2, 1, 3}); }
  void attend(const Value& q, const Value& k, const Value& v) {
    trial_.output(attention(heads(q), heads(k), heads(v)));
  }

  Trial trial_;
  Value x_ = trial_.input({DType::f32, {2, 9, 24}});
};

TEST_F(JoinProducts, QueriesKeysAndValuesAreOneProduct) {
  const Value normed = rms_norm(x_);
  const Value q = matmul(normed, constant({32, 24}), {.transpose_b = true}) + constant({32});
  const Value k = matmul(normed, transpose(constant({16, 24})));
  attend(q, k, constant({16}) + matmul(normed, transpose(constant({16, 24}))));
  EXPECT_EQ(steps_of(trial_), (Names{"rms_norm + matmul + add", "attention"}));
  expect_right(trial_);
}

TEST_F(JoinProducts, TheWeightsAreHeldOnce) {
  const auto project = [&] { return matmul(x_, constant({24, 96})); };
  attend(project() * 0.3, project(), project());
  expect_operators(trial_, {"matmul", "attention"});
  const Context context;
  const Plan plan = make_plan(Access::data(trial_.graph()), *Access::backend(context), {});
  EXPECT_LT(plan.constant_bytes, 4 * 24 * 96 * 4);
}

TEST_F(JoinProducts, OneThatHasAnEpilogueStaysApart) {
  const auto project = [&] { return matmul(x_, constant({24, 16})); };
  const Value q = relu(project());
  attend(q, project(), project());
  expect_operators(trial_, {"matmul", "relu", "matmul", "attention"});
}

TEST_F(JoinProducts, TwinsAndSharedWeightsStayApart) {
  const Value shared = constant({24, 16});
  trial_.output(matmul(relu(x_), shared));
  attend(matmul(x_, shared), matmul(x_, constant({24, 16})),
         matmul(x_, trial_.input({DType::f32, {24, 16}})));
  trial_.output(silu(matmul(x_, constant({24, 16}))) * matmul(x_, constant({24, 16})));
  expect_left_alone(trial_, "join_products");
}

}  // namespace
}  // namespace kingpost::testing
