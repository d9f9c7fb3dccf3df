#include "graph/planned.h"

namespace kingpost::testing {
namespace {

Value rotate_half(const Value& x) {
  const std::vector<Value> halves = split(x, 2, -1);
  return concatenate({-halves[1], halves[0]}, -1);
}

Value rotate_neighbours(const Value& x) {
  const auto every_other = [&](int64_t first) { return slice(x, {first}, {INT64_MAX}, {-1}, {2}); };
  return reshape(stack({every_other(1) * -1, every_other(0)}, -1), x.type().shape);
}

Value twice_over(const Value& x) { return concatenate({x, x}, -1); }
Value each_twice(const Value& x) { return repeat(x, 2, -1); }

using Rearrangement = Value (*)(const Value&);

Trial trial_of_rope(Rearrangement turn, Rearrangement widen, DType dtype = DType::f32) {
  Trial trial;
  const Value x = transpose(trial.input({dtype, {2, 7, 3, 12}}), {0, 2, 1, 3});
  const auto table = [&] { return expand_dims(widen(trial.input({dtype, {2, 7, 6}})), 1); };
  trial.output(transpose(table() * x + turn(x) * table(), {0, 2, 1, 3}));
  return trial;
}

TEST(RecogniseRope, HalvesAndNeighbours) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    expect_operators(trial_of_rope(rotate_half, twice_over, dtype),
                     {"concatenate", "concatenate", "rope"});
    expect_operators(trial_of_rope(
                         rotate_half, [](const Value& x) { return tile(x, {2}); }, dtype),
                     {"rope"});
    expect_operators(trial_of_rope(rotate_neighbours, each_twice, dtype), {"rope"});
  }
}

TEST(RecogniseRope, WithConstantTablesOfRepeatedAnglesItIsOneStep) {
  Trial trial;
  const Value x = transpose(trial.input({DType::f32, {2, 7, 3, 12}}), {0, 2, 1, 3});
  const Value angles = twice_over(trial.input({DType::f32, {7, 6}}, {}, true));
  trial.output(
      transpose(x * (cos(angles) * 1.5) + rotate_half(x) * (sin(angles) * 1.5), {0, 2, 1, 3}));
  EXPECT_EQ(steps_of(trial), Names{"rope"});
  expect_right(trial);
}

TEST(RecogniseRope, LeavesWhatMayDiffer) {
  const Rearrangement unequal_halves = [](const Value& x) { return concatenate({x, -x}, -1); };
  const Rearrangement backwards = [](const Value& x) {
    return concatenate({split(x, 2, -1)[1], -split(x, 2, -1)[0]}, -1);
  };
  const Rearrangement unswapped = [](const Value& x) {
    return concatenate({-split(x, 2, -1)[0], split(x, 2, -1)[1]}, -1);
  };
  for (const auto& [turn, widen] : std::initializer_list<std::pair<Rearrangement, Rearrangement>>{
           {rotate_half, each_twice},
           {rotate_neighbours, twice_over},
           {rotate_half, unequal_halves},
           {backwards, twice_over},
           {unswapped, twice_over}}) {
    expect_left_alone(trial_of_rope(turn, widen), "recognise_rope");
  }
}

}  // namespace
}  // namespace kingpost::testing
