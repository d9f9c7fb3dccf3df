// Attention reads and writes its heads where they lie, with no copy on either side.
#include "graph/planned.h"

namespace kingpost::testing {
namespace {

struct Layer {
  int64_t batch, length, heads, key_heads, width;
  DType dtype = DType::f32;
};

/// Attention between a joined product and the product of its output.
void declare_layer(Trial& trial, const Layer& layer, const Value& mask) {
  const auto [batch, length, heads, key_heads, width, dtype] = layer;
  const Value x = trial.input({dtype, {batch, length, 24}});
  const Value joined =
      matmul(x, trial.input({dtype, {24, (heads + 2 * key_heads) * width}}, normal(0.2), true));
  std::vector<Value> parts = split_at(joined, {heads * width, (heads + key_heads) * width}, -1);
  for (Value& part : parts) {
    part = transpose(reshape(part, {batch, length, -1, width}), {0, 2, 1, 3});
  }
  const Value y = attention(parts[0], parts[1], parts[2], mask, {.causal = length % 2 == 0});
  const Value merged = reshape(transpose(y, {0, 2, 1, 3}), {batch, length, heads * width});
  trial.output(matmul(merged, trial.input({dtype, {heads * width, 8}}, normal(0.2), true)));
}

TEST(AttentionLayout, NeedsNoCopyBetweenProducts) {
  for (const Layer& layer : {Layer{2, 1, 12, 1, 16},
                             {2, 3, 4, 2, 17},
                             {2, 37, 3, 3, 20},
                             {1, 50, 4, 2, 16},
                             {1, 34, 4, 2, 32, DType::bf16},
                             {1, 341, 2, 1, 7}}) {
    Trial trial;
    declare_layer(trial, layer, {});
    EXPECT_EQ(steps_of(trial), (Names{"matmul", "attention", "matmul"})) << trial.describe();
    expect_right(trial);
  }
}

TEST(AttentionLayout, ReadsAMaskThroughAnyView) {
  for (const DType dtype : {DType::boolean, DType::f32, DType::f16}) {
    for (const int64_t n : {3, 37}) {
      for (int view = 0; view < 4; ++view) {
        Trial trial;
        const Value whole = trial.input({dtype, {n + 2, n + 2}}, uniform(0, 2));
        const Value square = slice(whole, {1, 2}, {n + 1, n + 2});
        const Value row = broadcast_to(slice(square, {0}, {1}), {2, 4, n, n});
        declare_layer(trial, {2, n, 4, 2, 8},
                      std::array{square, row, transpose(square), flip(square)}.at(view));
        EXPECT_EQ(steps_of(trial), (Names{"matmul", "attention", "matmul"})) << trial.describe();
        expect_right(trial);
      }
    }
  }
}

TEST(AttentionLayout, ReadsBroadcastAndReversedHeads) {
  for (const int64_t queries : {1, 29}) {
    Trial trial;
    const Value q = flip(trial.input({DType::f32, {2, 6, queries, 9}}), 1);
    const Value k = broadcast_to(trial.input({DType::f32, {1, 1, 31, 9}}), {2, 3, 31, 9});
    trial.output(attention(q, k, flip(trial.input({DType::f32, {2, 3, 31, 5}}), 0)));
    EXPECT_EQ(steps_of(trial), Names{"attention"});
    expect_right(trial);
  }
}

}  // namespace
}  // namespace kingpost::testing
