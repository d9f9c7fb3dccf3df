#include <functional>
#include <limits>

#include "graph/planned.h"
#include "ops/model_parts/attention.h"

namespace kingpost::testing {
namespace {

constexpr double no_score = -std::numeric_limits<double>::infinity();
constexpr double lowest_score = std::numeric_limits<float>::lowest();

/// Two samples of four heads, with 13 queries and 17 keys.
struct Heads {
  explicit Heads(DType dtype = DType::f32, int64_t key_heads = 4)
      : q(trial.input({dtype, {2, 4, 13, 8}})),
        k(trial.input({dtype, {2, key_heads, 17, 8}})),
        v(trial.input({dtype, {2, key_heads, 17, 5}})) {}

  static Value turned(const Value& x) { return transpose(x, {0, 1, 3, 2}); }
  Value scores() const { return matmul(q, turned(k)) * 0.3; }
  Value attend(const Value& masked) const { return matmul(softmax(masked), v); }

  Value rows() const { return reshape(arange(trial.graph(), 0, 13), {13, 1}); }
  Value columns() const { return arange(trial.graph(), 0, 17); }
  Value filled(double value) const { return full(trial.graph(), {13, 17}, value); }
  /// Every query sees key 0, unless some are to be blind.
  Value visible(bool some_are_blind = false) {
    Floats flags(26 * 17);
    for (std::size_t i = 0; i < flags.size(); ++i) {
      flags[i] = (i % 17 == 0 || i * i % 7 < 2) && !(some_are_blind && i / 17 % 3 == 0) ? 1 : 0;
    }
    return trial.literal({DType::boolean, {2, 1, 13, 17}}, flags);
  }

  Trial trial;
  Value q, k, v;
};

using AttentionSpelling = Value (*)(Heads&);
using AttentionSpellings = std::initializer_list<AttentionSpelling>;

/// The attention that the spelling becomes, with no product or softmax left beside it.
std::shared_ptr<const AttentionOp> recognised(AttentionSpelling spelling, Heads heads = Heads()) {
  heads.trial.output(spelling(heads));
  expect_right(heads.trial);
  const std::vector<GraphData::Node> nodes = nodes_after_passes(heads.trial);
  for (const GraphData::Node& node : nodes) {
    EXPECT_THAT(node.op->name(), ::testing::Not(::testing::AnyOf("matmul", "softmax")))
        << heads.trial.describe();
  }
  for (const GraphData::Node& node : nodes) {
    if (auto op = std::dynamic_pointer_cast<const AttentionOp>(node.op)) return op;
  }
  throw std::runtime_error("no attention in\n" + heads.trial.describe());
}

TEST(RecogniseAttention, WithTheGuardThatGivesZerosToABlindQuery) {
  const auto op = recognised([](Heads& h) {
    const Value weights = softmax(h.scores() + where(h.visible(true), 0.0, no_score));
    return matmul(where(isnan(weights), 0, weights), h.v);
  });
  EXPECT_EQ(op->geometry().blind_result, 0);
}

TEST(RecogniseAttention, WhereverTheScaleIs) {
  for (const AttentionSpelling spelling : AttentionSpellings{
           [](Heads& h) { return h.attend(h.scores()); },
           [](Heads& h) { return h.attend(matmul(h.q * 0.3, h.k, {.transpose_b = true})); },
           [](Heads& h) { return h.attend(matmul(0.5 * h.q, Heads::turned(h.k * 0.6))); },
           [](Heads& h) {
             return h.attend(matmul(h.q, Heads::turned(h.k) * 0.9) /
                             sqrt(full(h.trial.graph(), {}, 9.0)));
           },
           [](Heads& h) {
             return matmul(copy(softmax(copy(h.scores(), DType::f32)), h.v.type().dtype), h.v);
           }}) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      EXPECT_NEAR(recognised(spelling, Heads(dtype))->geometry().scale, 0.3, 1e-7);
      Heads heads(dtype);
      heads.trial.output(spelling(heads));
      EXPECT_EQ(steps_of(heads.trial), Names{"attention"});
    }
  }
}

TEST(RecogniseAttention, InThreeDimensions) {
  Trial trial;
  const auto rows = [&] { return trial.input({DType::f32, {3, 21, 16}}); };
  const Value scores =
      matmul(rows(), transpose(rows(), {0, 2, 1})) / 4 + trial.input({DType::f32, {3, 1, 21}});
  trial.output(matmul(softmax(scores), rows()));
  expect_operators(trial, {"attention"});
}

TEST(RecogniseAttention, WithHeadsFoldedIntoTheBatchForEachProduct) {
  Trial trial;
  const auto heads = [&] {
    return transpose(trial.input({DType::f32, {2, 11, 3, 8}}), {0, 2, 1, 3});
  };
  const Value products =
      matmul(reshape(heads(), {6, 11, 8}), reshape(Heads::turned(heads()), {6, 8, 11}));
  const Value weights =
      softmax(reshape(products, {2, 3, 11, 11}) + trial.input({DType::f32, {2, 1, 1, 11}}));
  const Value y = matmul(reshape(weights, {6, 11, 11}), reshape(heads(), {6, 11, 8}));
  trial.output(transpose(reshape(y, {2, 3, 11, 8}), {0, 2, 1, 3}));
  EXPECT_EQ(steps_of(trial), (Names{"attention"}));
  expect_right(trial);
}

TEST(RecogniseAttention, WithMasks) {
  for (const AttentionSpelling spelling : AttentionSpellings{
           [](Heads& h) {
             return h.attend(h.trial.input({DType::f32, {4, 13, 17}}) + h.scores());
           },
           [](Heads& h) {
             return h.attend((h.scores() - h.trial.input({DType::f32, {17}})) / 3);
           },
           [](Heads& h) { return h.attend(where(h.visible(), h.scores(), no_score)); },
           [](Heads& h) {
             return h.attend(where(logical_not(h.visible()), no_score,
                                   h.scores() + h.trial.input({DType::f32, {17}})));
           },
           [](Heads& h) { return h.attend(where(h.visible(true), h.scores(), lowest_score)); },
           [](Heads& h) { return h.attend(where(h.visible(true), h.scores() * 100, -1e9)); },
           [](Heads& h) {
             return h.attend(h.scores() + (1 - copy(h.visible(), DType::f32)) * lowest_score);
           },
           // These are not causal: a band, the other triangle, and one whose first queries are
           // blind.
           [](Heads& h) {
             return h.attend(where(less(abs(h.columns() - h.rows()), 3), h.scores(), no_score));
           },
           [](Heads& h) {
             return h.attend(where(less_equal(h.rows(), h.columns()), h.scores(), no_score));
           },
           [](Heads& h) {
             return h.attend(where(less(h.columns(), h.rows() - 2), h.scores(), lowest_score));
           }}) {
    const auto op = recognised(spelling);
    EXPECT_TRUE(op->inputs()[3].has_value());
    EXPECT_FALSE(op->geometry().causal);
  }
}

TEST(RecogniseAttention, ATriangleBecomesCausal) {
  for (const AttentionSpelling spelling : AttentionSpellings{
           [](Heads& h) {
             return h.attend(where(less_equal(h.columns(), h.rows() + 4), h.scores(), no_score));
           },
           [](Heads& h) {
             return h.attend(where(greater(h.columns() - h.rows(), 4), lowest_score, h.scores()));
           },
           [](Heads& h) {
             return h.attend(where(equal(tril(h.filled(1), 4), 0), -1e9, h.scores()));
           },
           [](Heads& h) { return h.attend(h.scores() + triu(h.filled(no_score), 5)); },
           [](Heads& h) {
             return h.attend(h.scores() + reshape(triu(h.filled(lowest_score), 5), {1, 1, 13, 17}));
           },
           [](Heads& h) {
             return attention(
                 h.q, h.k, h.v,
                 slice(tril(full(h.trial.graph(), {99, 99}, 1, DType::boolean)), {4, 0}, {17, 17}));
           }}) {
    const auto op = recognised(spelling);
    EXPECT_FALSE(op->inputs()[3].has_value());
    EXPECT_TRUE(op->geometry().causal);
    EXPECT_EQ(op->geometry().causal_offset, 4);
  }
}

Value repeated_as_in_llama(const Value& x) {
  const Dims shape = x.type().shape;
  return reshape(broadcast_to(expand_dims(x, 2), {2, 2, 2, 17, shape[3]}), {2, 4, 17, shape[3]});
}

TEST(RecogniseAttention, RepeatedKeyHeadsBecomeGroups) {
  const auto key_heads = [](int64_t given, AttentionSpelling spelling) {
    return recognised(spelling, Heads(DType::f32, given))->geometry().key_heads;
  };
  EXPECT_EQ(key_heads(2,
                      [](Heads& h) {
                        return matmul(
                            softmax(matmul(h.q, Heads::turned(repeated_as_in_llama(h.k)))),
                            repeated_as_in_llama(h.v));
                      }),
            2);
  EXPECT_EQ(
      key_heads(2, [](Heads& h) { return attention(h.q, repeat(h.k, 2, 1), repeat(h.v, 2, 1)); }),
      2);
  EXPECT_EQ(key_heads(1, [](Heads& h) { return h.attend(h.scores()); }), 1);
  // Tiling puts the heads in another order.
  EXPECT_EQ(key_heads(2,
                      [](Heads& h) {
                        return attention(h.q, tile(h.k, {2, 1, 1}), tile(h.v, {2, 1, 1}));
                      }),
            4);
}

TEST(RecogniseAttention, AQueryThatSeesNoKeyStillGivesNan) {
  for (const AttentionSpelling spelling : AttentionSpellings{
           [](Heads& h) { return h.attend(where(h.visible(true), h.scores(), no_score)); },
           [](Heads& h) { return h.attend(h.scores() + where(h.visible(true), 0.5, no_score)); },
           [](Heads& h) { return h.attend(h.scores() + triu(h.filled(no_score), -1)); },
           [](Heads& h) {
             const Value padded = where(greater(h.columns(), 2), h.scores(), no_score);
             return h.attend(padded + triu(h.filled(no_score), 1));
           }}) {
    recognised(spelling);
    Heads h;
    h.trial.output(spelling(h));
    EXPECT_TRUE(std::isnan(run_trial(Context(), h.trial).at(0).at(0)));
  }
}

TEST(RecogniseAttention, LeavesNearMisses) {
  for (const AttentionSpelling spelling : AttentionSpellings{
           [](Heads& h) { return matmul(softmax(h.scores(), 2), h.v); },
           [](Heads& h) { return h.attend(tanh(h.scores())); },
           [](Heads& h) { return h.attend(where(h.visible(), h.scores(), -5)); },
           [](Heads& h) {
             return h.attend(where(h.visible(), h.scores(), no_score) *
                             h.trial.input({DType::f32, {17}}, uniform(1, 2)));
           },
           [](Heads& h) {
             return h.attend(where(h.visible(true),
                                   where(less_equal(h.columns(), h.rows()), h.scores(), no_score),
                                   lowest_score));
           },
           [](Heads& h) {
             const Value weights = softmax(h.scores());
             h.trial.output(weights);
             return matmul(weights, h.v);
           }}) {
    Heads heads;
    heads.trial.output(spelling(heads));
    expect_left_alone(heads.trial, "recognise_attention");
  }
}

}  // namespace
}  // namespace kingpost::testing
