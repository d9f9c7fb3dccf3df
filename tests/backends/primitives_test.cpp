// What the operators' samples do not reach in the primitives: long lines, special values, wide
// integers and bad indices.
#include <gtest/gtest.h>

#include <limits>

#include "ops/definition.h"
#include "ops/scalar/table.h"
#include "support/errors.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

constexpr float endless = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

TEST(Primitives, ReduceLongLinesAlongAnyAxes) {
  Trial trial;
  const Value x = trial.input({DType::f32, {3, 1100, 10}}, uniform(0, 1));
  const Value whole = trial.input({DType::i8, {3, 1100, 10}}, uniform(-100, -1));
  trial.output(sum(x));
  trial.output(x - mean(x * x, 1, true));
  trial.output(min(flip(x, 1), {0, 1}));
  trial.output(max(whole, {1, 2}));
  trial.output(sum(whole, 1));
  expect_right(trial);
}

TEST(Primitives, ScanLongLines) {
  Trial trial;
  trial.output(cumsum(trial.input({DType::f32, {2, 4201}}), 1));
  trial.output(cumsum(trial.input({DType::boolean, {2, 131, 3}}), 1));
  trial.output(cumprod(trial.input({DType::f16, {70, 4}}, uniform(0.9, 1.1)), 0));
  expect_right(trial);
}

TEST(Primitives, SortLongLinesStably) {
  Trial trial;
  const auto add = [&](const Value& x, int64_t k, int64_t axis, bool largest) {
    const auto [values, places] = top_k(x, k, axis, largest);
    trial.output(values);
    trial.output(places);
  };
  add(trial.input({DType::i8, {2, 2101}}, uniform(-20, 20)), 2101, 1, false);
  add(trial.spoilt({DType::bf16, {301, 3}}, 500, not_a_number), 41, 0, true);
  expect_right(trial);
}

TEST(Primitives, ScatterManyValuesToFewPlaces) {
  Trial trial;
  const Value x = trial.input({DType::i32, {3}}, uniform(-9, 9));
  // More than lavapipe lets a thread loop over go to the first place.
  const Value indices = trial.input({DType::i32, {70001}}, uniform(0, 1.02));
  const Value values = trial.input({DType::i32, {70001}}, uniform(-99, 99));
  trial.output(put_along_axis(x, indices, values, 0, "add"));
  expect_right(trial);
}

TEST(Primitives, ScatterKeepsTheLaterValue) {
  Trial trial;
  const Value indices = trial.input({DType::i64, {2, 45}}, uniform(-7, 7));
  trial.output(
      put_along_axis(trial.input({DType::f16, {2, 7}}), indices, trial.input({DType::f16, {45}})));
  expect_right(trial);
}

TEST(Primitives, ABadIndexIsAnErrorThatNamesIt) {
  const Context context = tested_context();
  for (const int64_t bad : {int64_t{3}, int64_t{-4}, (int64_t{1} << 32) + 1}) {
    for (const bool puts : {false, true}) {
      Graph graph;
      const Value x = graph.input("x", {DType::f32, {3}});
      const Value indices = graph.input("indices", {DType::i64, {3}});
      graph.output("y", puts ? put_along_axis(x, indices, x) : take_along_axis(x, indices));
      const Floats given{1, 2, 3};
      Floats y(3);
      std::vector<int64_t> places{2, bad, -3};
      const std::vector<ConstView> inputs{{given.data(), x.type()},
                                          {places.data(), indices.type()}};
      const std::vector<View> outputs{{y.data(), x.type()}};
      Program program = compile(context, graph);
      EXPECT_THAT([&] { program.run(inputs, outputs); },
                  fails_with("index " + std::to_string(bad) + " is outside"));
      places[1] = 1;
      program.run(inputs, outputs);
      EXPECT_EQ(y, (Floats{3, 2, 1}));
    }
  }
}

TEST(Primitives, IntegersAreExactBeyond32Bits) {
  Trial trial;
  const auto input = [&](double most) {
    return trial.input({DType::i64, {67}}, uniform(-most, most));
  };
  const Value wide = input(1e7) * input(1e7) + input(99);
  const Value divisor = input(1e5) * input(1e6) + input(99);
  trial.output(wide);
  trial.output(remainder(floor_divide(wide, input(999)), 1009) +
               remainder(remainder(wide, divisor), 1013));
  trial.output(copy(wide, DType::f32));
  trial.output(copy(trial.input({DType::f32, {67}}, normal(1e11)), DType::i64));
  trial.output(less(wide, divisor));
  trial.output(copy(wide, DType::i8));
  expect_right(trial);
}

TEST(Primitives, SmallElementsThatShareAWordKeepTheirNeighbours) {
  for (const DType dtype : {DType::i8, DType::f16}) {
    Trial trial;
    const auto part = [&](int64_t width) {
      return trial.input({dtype, {5, width}}, uniform(-99, 99));
    };
    trial.output(concatenate({abs(part(3)), flip(part(1)), negative(part(4)), part(2)}, 1));
    expect_right(trial);
  }
}

TEST(Primitives, SineAndCosineReachOneExactly) {
  const auto expect_ones = [](const auto& function, const Floats& angles) {
    Trial trial;
    trial.output(function(trial.literal({DType::f32, {3}}, angles)));
    expect_elements(trial, {1, -1, 1});
  };
  expect_ones([](const Value& x) { return sin(x); }, {1.5707964F, -1.5707964F, -4.712389F});
  expect_ones([](const Value& x) { return cos(x); }, {0, 3.1415927F, -6.2831855F});
}

TEST(Primitives, EveryFunctionIsRightOnSpecialValues) {
  const Floats specials{0,      -0.0F,  1,      -1,      0.5,      -2,          3,     -3.5,
                        1e-20F, -1e-6F, 0.999F, 1.001,   80,       -80,         88.5F, 200,
                        -200,   355e3F, 1e15F,  endless, -endless, not_a_number};
  const auto count = static_cast<int64_t>(specials.size());
  for (const Operator& op : all_operators()) {
    int arity = 0;
    for (int index = 0; index < scalar::function_count; ++index) {
      const FunctionTraits& traits = traits_of(static_cast<Function>(index));
      if (traits.description.name() != op.name || traits.typing == Typing::bitwise) continue;
      arity = static_cast<int>(op.signature.inputs.size());
    }
    if (arity != 1 && arity != 2) continue;
    SCOPED_TRACE(op.name);
    Trial trial;
    std::vector<Value> inputs{trial.literal({DType::f32, {count}}, specials)};
    if (arity == 2) inputs.push_back(trial.literal({DType::f32, {count, 1}}, specials));
    trial.output(Graph(trial.graph()).apply(op.name, inputs, {}).front());
    static const std::vector<Context> contexts = tested_contexts();
    expect_right(trial, contexts);
  }
}

}  // namespace
}  // namespace kingpost::testing
