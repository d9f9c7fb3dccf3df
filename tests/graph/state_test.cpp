// State that lasts from run to run, a length that varies, and the operators that take positions.
#include <limits>

#include "base/shape.h"
#include "support/allocations.h"
#include "support/errors.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

const TensorType position_type{DType::i32, {}};

/// Causal attention over a cache, of tokens that come a few at a time.
class CachedAttention : public ::testing::Test {
 protected:
  static constexpr int64_t tokens = 300, capacity = 333, heads = 4, key_heads = 2, width = 24;
  static constexpr int64_t most_at_once = 70;

  CachedAttention() {
    const Value q = whole_.input({DType::f32, {tokens, heads * width}});
    const Value kv = whole_.input({DType::f32, {tokens, key_heads * width}});
    whole_.output(attend(q, by_head(kv, key_heads), {.causal = true}));
    q_ = whole_.elements(q);
    kv_ = whole_.elements(kv);

    const Value some_q = graph_.varying_input("q", {DType::f32, {most_at_once, heads * width}});
    const Value some_kv =
        graph_.varying_input("kv", {DType::f32, {most_at_once, key_heads * width}});
    const Value position = graph_.input("position", position_type);
    const Value cache = graph_.state("cache", {DType::f32, {1, key_heads, capacity, width}});
    graph_.output("y", attend(some_q, update(cache, by_head(some_kv, key_heads), position, 2),
                              {.causal = true, .position = position}));
  }

  static Value by_head(const Value& x, int64_t count) {
    return transpose(reshape(x, {1, -1, count, width}), {0, 2, 1, 3});
  }

  static Value attend(const Value& q, const Value& kv, const AttentionOptions& options) {
    return reshape(transpose(attention(by_head(q, heads), kv, kv, {}, options), {0, 2, 1, 3}),
                   {-1, heads * width});
  }

  void feed(Program& program, std::int32_t first, int64_t count) {
    const TensorType rows{DType::f32, {count, heads * width}};
    const int64_t at = std::min<int64_t>(std::max(first, 0), tokens - count);
    program.run({{&q_[at * heads * width], rows},
                 {&kv_[at * key_heads * width], {DType::f32, {count, key_heads * width}}},
                 {&first, position_type}},
                {{&y_[at * heads * width], rows}});
  }

  Trial whole_;
  Graph graph_;
  Floats q_, kv_, y_ = Floats(tokens * heads * width);
};

TEST_F(CachedAttention, GivesInPiecesOfAnyLengthWhatTheWholeGives) {
  for (const Context& context : tested_contexts()) {
    Program program = compile(context, graph_);
    std::ranges::fill(y_, 0);
    std::int32_t first = 0;
    for (const int count : {70, 1, 1, 2, 69, 3, 4, 5, 6, 7, 8, 9, 44, 1, 70}) {
      feed(program, first, count);
      first += count;
    }
    ASSERT_EQ(first, tokens);
    EXPECT_EQ(whole_.check({y_}).message, "") << context.isa();
  }
}

TEST_F(CachedAttention, IgnoresWhatAnEarlierSequenceLeftInTheCache) {
  Program program = compile(tested_context(), graph_);
  const Floats kv = kv_;
  std::ranges::fill(kv_, std::numeric_limits<float>::quiet_NaN());
  for (std::int32_t first = 0; first < tokens; first += 60) feed(program, first, 60);
  kv_ = kv;
  for (std::int32_t first = 0; first < tokens; first += 30) {
    feed(program, first, 1);
    feed(program, first + 1, 29);
  }
  EXPECT_EQ(whole_.check({y_}).message, "");
}

TEST_F(CachedAttention, AllocatesOnlyInTheFirstRunOfALength) {
  Program program = compile(Context(), graph_);
  feed(program, 0, 1);
  const int64_t before = allocations_so_far();
  feed(program, 1, most_at_once);
  feed(program, 71, 1);
  EXPECT_EQ(allocations_so_far(), before);
}

TEST_F(CachedAttention, RefusesALengthOrAPositionThatDoesNotFit) {
  Program program = compile(tested_context(), graph_);
  EXPECT_THAT([&] { feed(program, 0, 71); },
              fails_with("q has a length of 71, but the graph takes 1 to 70"));
  EXPECT_THAT([&] { feed(program, 330, 4); },
              fails_with("4 at position 330 does not fit the state's 333"));
  EXPECT_THAT([&] { feed(program, -1, 4); }, fails_with("at position -1"));
  feed(program, 329, 4);
}

TEST(State, StartsAsZerosAndBelongsToOneProgram) {
  Graph graph;
  const Value x = graph.input("x", {DType::f32, {2, 1}});
  const Value state = graph.state("state", {DType::bf16, {2, 3}});
  graph.output("y", copy(update(state, x, graph.input("at", position_type), -1), DType::f32));
  const Context context = tested_context();
  Program first = compile(context, graph);
  Program second = compile(context, graph);
  const auto write = [](Program& program, const Floats& column, std::int32_t at) {
    Floats y(6);
    program.run({{column.data(), {DType::f32, {2, 1}}}, {&at, position_type}},
                {{y.data(), {DType::f32, {2, 3}}}});
    return y;
  };
  EXPECT_EQ(write(first, {1, 257}, 2), (Floats{0, 0, 1, 0, 0, 256}));
  EXPECT_EQ(write(second, {5, 6}, 1), (Floats{0, 5, 0, 0, 6, 0}));
  EXPECT_EQ(write(first, {3, 4}, 0), (Floats{3, 0, 1, 4, 0, 256}));
}

TEST(State, ABadIndexLeavesItAsItWasAndIsAnErrorOfThatRunOnly) {
  Graph graph;
  const Value table = graph.input("table", {DType::f32, {3, 1}});
  const Value row = lookup(table, graph.input("index", {DType::i32, {1}}));
  const Value state = graph.state("state", {DType::f32, {2, 1}});
  graph.output("y", update(state, row, graph.input("position", position_type), 0));
  Program program = compile(tested_context(), graph);
  const auto run = [&](std::int32_t index, std::int32_t position) {
    const Floats rows{5, 6, 7};
    Floats y(2);
    program.run({{rows.data(), {DType::f32, {3, 1}}},
                 {&index, {DType::i32, {1}}},
                 {&position, position_type}},
                {{y.data(), {DType::f32, {2, 1}}}});
    return y;
  };
  EXPECT_EQ(run(2, 1), (Floats{0, 7}));
  EXPECT_THAT([&] { run(0, 2); }, fails_with("at position 2 does not fit"));
  EXPECT_THAT([&] { run(-1, 1); }, fails_with("index -1 is outside the table's 3 rows"));
  EXPECT_THAT([&] { run(3, 2); }, fails_with("index 3 is outside"));
  EXPECT_EQ(run(1, 0), (Floats{6, 7}));
}

TEST(State, IsUpdatedOnlyWhereNothingElseReadsIt) {
  Graph graph;
  const TensorType type{DType::f32, {4}};
  const Value x = graph.input("x", type);
  const Value at = graph.input("at", position_type);
  EXPECT_THAT([&] { update(x, x, at, 0); },
              fails_with("x is neither a state nor the result of an update"));
  const Value state = graph.state("cache", type);
  graph.output("y", add(update(state, x, at, 0), state));
  EXPECT_THAT([&] { compile(Context(), graph); },
              fails_with("cache is updated, so only the update's result"));
}

TEST(VaryingLength, MustSuitTheWholeGraph) {
  Graph graph;
  const Value x = graph.varying_input("x", {DType::f32, {6, 4}});
  EXPECT_THAT(
      [&] {
        graph.varying_input("y", {DType::f32, {6, 4}}, 1);
      },
      fails_with("y varies up to 4, but an earlier one up to 6"));
  EXPECT_THAT([&] { graph.varying_input("y", {DType::f32, {6}}, 1); }, fails_with("has no axis 1"));
  graph.output("y", reshape(x, {24}));
  EXPECT_THAT([&] { compile(Context(), graph); }, fails_with("at a length of 1, reshape"));
}

TEST(VaryingLength, NeverReadsAConstantAgain) {
  Floats weights(40 * 64, 1);
  Graph graph;
  const Value w = graph.constant("w", memory_source({weights.data(), {DType::f32, {40, 64}}}));
  const Value x = graph.varying_input("x", {DType::f32, {50, 64}});
  graph.output("y", matmul(x, w, {.transpose_b = true}));
  Program program = compile(Context(), graph);
  std::ranges::fill(weights, 0);
  for (const int64_t length : {1, 17, 50}) {
    const Floats in(length * 64, 2);
    Floats out(length * 40);
    program.run({{in.data(), {DType::f32, {length, 64}}}},
                {{out.data(), {DType::f32, {length, 40}}}});
    EXPECT_EQ(out, Floats(out.size(), 128));
  }
}

TEST(Lookup, GivesTheRowsThatTheIndicesName) {
  Trial trial;
  const Value table = trial.literal({DType::bf16, {3, 2}}, {1, 2, 3, 4, 5, 6}, true);
  trial.output(lookup(table, trial.literal({DType::i32, {2, 2}}, {2, 0, 2, 1}), DType::f32));
  expect_elements(trial, {5, 6, 1, 2, 5, 6, 3, 4});

  Trial bytes;
  const Value codes = bytes.literal({DType::u8, {2, 3}}, {0, 255, 7, 8, 9, 128});
  bytes.output(lookup(codes, bytes.literal({DType::i32, {3}}, {1, 1, 0})));
  expect_elements(bytes, {8, 9, 128, 8, 9, 128, 0, 255, 7});
}

TEST(Lookup, RefusesAnIndexOutsideTheTable) {
  for (const float index : {-1.0F, 3.0F}) {
    Trial trial;
    trial.output(
        lookup(trial.input({DType::f32, {3, 2}}), trial.literal({DType::i32, {1}}, {index})));
    EXPECT_THAT([&] { run_trial(tested_context(), trial); },
                fails_with("is outside the table's 3 rows"));
  }
}

TEST(AttentionAtAPosition, SeesTheKeysUpToThere) {
  expect_right_on_draws(12, [](Trial& trial, Draws& draws) {
    const Dims q{1, 2, draws.size(40), 16};
    const Dims k{1, 1, draws.size(400), 16};
    const auto position = static_cast<float>(draws.between(-50, 450));
    const Value query = trial.input({DType::f32, q});
    const Value keys = trial.input({DType::f32, k});
    trial.output(attention(query, keys, keys, {},
                           {.causal = true,
                            .causal_offset = draws.pick<int64_t>({0, -60, 3}),
                            .position = trial.literal(position_type, {position})}));
  });
}

}  // namespace
}  // namespace kingpost::testing
