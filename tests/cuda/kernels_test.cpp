// What the tests that every back end shares do not reach in the CUDA kernels.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "base/shape.h"
#include "graph/access.h"
#include "graph/choice.h"
#include "graph/plan.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// A product of two constants must reach the kernels too.
const CompileOptions fast_math{.math = Math::fast, .without = {"fold_constants"}};

/// Runs the trial's first output with the kernels that `compile` itself takes.
Floats run_as_compiled(const Context& context, const Trial& trial, const CompileOptions& options) {
  std::vector<std::vector<std::byte>> storage;
  std::vector<ConstView> inputs;
  for (const SourcePtr& source : trial.sources()) {
    std::byte* data = storage.emplace_back(byte_size(source->type())).data();
    source->read(0, element_count(source->type().shape), data);
    inputs.push_back({data, source->type()});
  }
  const TensorType type = trial.output_types().front();
  const std::vector<View> outputs{{storage.emplace_back(byte_size(type)).data(), type}};
  compile(context, trial.graph(), options).run(inputs, outputs);
  return decode(outputs[0].data, type);
}

/// The trial's first output by the kernel `name`, once for each value of each of its knobs.
std::vector<Floats> run_every_setting(const Trial& trial, const std::string& name,
                                      const CompileOptions& options = {}) {
  const Context context = tested_context();
  Backend& backend = *Access::backend(context);
  Task task = make_plan(Access::data(trial.graph()), backend, options).schedule.steps[0].task;
  const NamedKernel usual = plan_choice(task, backend, {name});
  std::vector<KnobValues> settings{{}};
  for (const Knob& knob : usual.kernel->knobs()) {
    for (const int64_t value : knob.choices) {
      if (value != knob.value) settings.push_back({{knob.name, value}});
    }
  }
  std::vector<Floats> results;
  for (const KnobValues& knobs : settings) {
    backend.tuning() =
        std::make_shared<Tuning>(Choices{{describe_problem(task), {name, knobs}}}, "");
    results.push_back(run_as_compiled(context, trial, options));
  }
  return results;
}

void expect_every_setting_right(const Trial& trial, const std::string& name) {
  const std::vector<Floats> results = run_every_setting(trial, name);
  EXPECT_GT(results.size(), 1U) << name;
  for (const Floats& result : results) EXPECT_EQ(trial.check({result}).message, "") << name;
}

/// Of the split product against the CPU's, relative and over the whole tensor.
double largest_split_error(const Trial& trial) {
  const Floats exact = run_trial(Context(), trial).front();
  double largest = 0;
  for (const Floats& result : run_every_setting(trial, "split matmul", fast_math)) {
    double error = 0;
    double size = 0;
    for (std::size_t i = 0; i < exact.size(); ++i) {
      error += std::pow(result[i] - exact[i], 2);
      size += std::pow(exact[i], 2);
    }
    if (!(std::sqrt(error / size) <= largest)) largest = std::sqrt(error / size);
    if (std::isnan(largest)) break;
  }
  return largest;
}

TEST(CudaSplitProduct, KeepsSixteenBitsOnRaggedShapesInEveryLayout) {
  const std::vector<Dims> sizes{{130, 9, 33}, {5, 321, 70}, {33, 17, 531}, {1, 1, 1}, {2100, 3, 5}};
  for (std::size_t seed = 0; seed < (extensive() ? 80 : 8); ++seed) {
    Draws draws(seed);
    Trial trial(seed);
    const Dims& size = sizes[seed % sizes.size()];
    const MatmulOptions options{draws.one_in(2), draws.one_in(2), draws.one_in(4)};
    const auto factor = [&](DType dtype, int64_t rows, int64_t columns, bool transposed) {
      Dims shape = seed >= sizes.size() && draws.one_in(2) ? Dims{2} : Dims{};
      shape.push_back(transposed ? columns : rows);
      shape.push_back(transposed ? rows : columns);
      return trial.input({dtype, shape}, {}, draws.one_in(2));
    };
    const Value a = factor(DType::f32, size[0], size[2], options.transpose_a);
    const Value y =
        matmul(a, factor(draws.dtype(), size[2], size[1], options.transpose_b), options);
    trial.output(draws.one_in(2) ? y : add(y, trial.input({DType::f32, {y.type().shape[-1]}})));
    EXPECT_LT(largest_split_error(trial), 2e-5) << trial.describe();
  }
}

TEST(CudaSplitProduct, DoesNotShrinkALongSum) {
  // Left on the tensor core, this sum would lose 4e-5 to rounding towards zero.
  Trial trial;
  const Value a = trial.input({DType::f32, {2, 8192}}, uniform(0, 1));
  trial.output(matmul(a, trial.input({DType::f32, {8192, 2}}, uniform(0, 1))));
  EXPECT_LT(largest_split_error(trial), 4e-6);
}

TEST(CudaSplitProduct, KeepsInfinitiesAndTheLargestValues) {
  constexpr float inf = std::numeric_limits<float>::infinity();
  constexpr float largest = std::numeric_limits<float>::max();
  Trial trial;
  const Value a = trial.literal({DType::f32, {2, 1}}, {inf, largest});
  // The first of these has a negative low part, and the second has none.
  trial.output(matmul(a, trial.literal({DType::f32, {1, 3}}, {0.499F, -0.25F, -inf})));
  const Floats y = run_every_setting(trial, "split matmul", fast_math).front();
  EXPECT_EQ((Floats{y[0], y[1], y[2], y[5]}), (Floats{inf, -inf, -inf, -inf}));
  EXPECT_NEAR(y[3] / largest, 0.499, 2e-5);
  EXPECT_NEAR(y[4] / largest, -0.25, 2e-5);
}

TEST(CudaPartedProduct, LeavesTheWeightsAloneInEveryLayout) {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    Draws draws(seed);
    Trial trial(seed);
    const MatmulOptions options{draws.one_in(2), draws.one_in(2), draws.one_in(4)};
    const int64_t depth = seed % 2 == 0 ? 33 : 2051;
    const auto factor = [&](DType dtype, int64_t lines, bool depth_is_last) {
      Dims shape = draws.one_in(3) ? Dims{2} : Dims{};
      shape.push_back(depth_is_last ? lines : depth);
      shape.push_back(depth_is_last ? depth : lines);
      return trial.input({dtype, shape});
    };
    const Value x = factor(DType::f32, 17, !options.transpose_a);
    trial.output(matmul(x, factor(DType::bf16, 19, options.transpose_b), options));
    const std::string plan = compile(tested_context(), trial.graph(), fast_math).explain();
    EXPECT_THAT(plan, HasSubstr("three bf16 parts"));
    EXPECT_THAT(plan, Not(HasSubstr("rewriting")));
    expect_every_setting_right(trial, "library matmul");
  }
}

TEST(CudaPartedProduct, KeepsEveryBitAndInfinities) {
  constexpr float inf = std::numeric_limits<float>::infinity();
  const Floats x{1, -0x1.000002p0F, 0x1.fffffep127F, 0x1.234566p-120F, -inf};
  Trial trial;
  trial.output(matmul(trial.literal({DType::f32, {5, 1}}, x),
                      trial.literal({DType::bf16, {1, 2}}, {1, inf})));
  EXPECT_EQ(run_every_setting(trial, "library matmul").front(),
            (Floats{x[0], inf, x[1], -inf, x[2], inf, x[3], inf, -inf, -inf}));
}

TEST(CudaMxfp4, RepairsLinesWhoseValuesAreBeyondBf16) {
  for (const bool huge_rows : {true, false}) {
    constexpr int64_t blocks = 33;  // Enough for the depth to be cut into parts.
    Trial trial;
    const auto factor = [&](bool huge) {
      Floats scales(3 * blocks, huge ? 250 : 2);
      if (huge) scales[blocks + 7] = scales.back() = 254;
      return Mxfp4{trial.input({DType::u8, {3, 16 * blocks}}, uniform(0, 256)),
                   trial.literal({DType::u8, {3, blocks}}, scales)};
    };
    const Mxfp4 a = factor(huge_rows);
    const Mxfp4 b = factor(!huge_rows);
    trial.output(matmul_mxfp4(a.codes, a.scales, b.codes, b.scales));
    expect_right(trial, {tested_context()});
  }
}

TEST(CudaSplitProduct, IsUsedOnlyForFastMathAndHoldsItsWeightsOnce) {
  Trial trial;
  const Value x = trial.input({DType::f32, {64, 64}});
  trial.output(matmul(x, trial.input({DType::f32, {64, 128}}, {}, true)));
  const Context context = tested_context();
  EXPECT_THAT(compile(context, trial.graph()).explain(), Not(HasSubstr("inexact")));
  const std::string plan = compile(context, trial.graph(), fast_math).explain();
  EXPECT_THAT(plan, HasSubstr("split matmul"));
  EXPECT_THAT(plan, HasSubstr("inexact"));
  EXPECT_THAT(plan, HasSubstr(format_bytes(64 * 128 * 4) + " of constants"));
}

TEST(CudaEpilogues, CublasLtHasTheReluOnlyWhereANanMayBeLost) {
  const auto layer = [](Trial& trial, const Value& x) {
    const Value w = trial.input({DType::bf16, {16, 24}}, {}, true);
    trial.output(relu(add(matmul(x, w), trial.input({DType::bf16, {24}}, {}, true))));
  };
  const Context context = tested_context();
  const TensorType type{DType::bf16, {9, 16}};
  Trial finite;
  layer(finite, finite.input(type));
  EXPECT_THAT(compile(context, finite.graph(), fast_math).explain(), HasSubstr("bias and ReLU"));
  expect_right(finite, {context}, fast_math);
  Trial spoilt;
  layer(spoilt, spoilt.spoilt(type, 20, std::numeric_limits<float>::quiet_NaN()));
  expect_right(spoilt, {context});
}

TEST(CudaEpilogues, CublasLtAddsAResidual) {
  Trial trial;
  const Value x = trial.input({DType::f32, {2, 9, 16}});
  trial.output(add(x, matmul(x, trial.input({DType::f32, {2, 16, 16}}))));
  const Context context = tested_context();
  EXPECT_THAT(compile(context, trial.graph()).explain(), HasSubstr("with the addend"));
  expect_right(trial, {context});
}

TEST(CudaFormulas, ThoseBeyondTheInterpreterAreCutIntoSteps) {
  Trial trial;
  std::vector<Value> values(8);
  for (Value& value : values) value = tanh(trial.input({DType::f32, {3, 11}}));
  for (std::size_t i = 0; i + 1 < values.size(); i += 2) {
    values.push_back(i % 4 == 0 ? sub(values[i], values[i + 1])
                                : axpy(0.3, values[i], values[i + 1]));
  }
  Value y = values.back();
  for (int round = 0; round < 8; ++round) y = tanh(mul(y, sigmoid(add(y, y))));
  trial.output(add(y, values[values.size() - 2]));
  expect_right(trial, {tested_context()});
}

TEST(CudaKnobs, EverySettingIsRight) {
  const auto expect_of = [](const std::string& name, Value (*build)(Trial&)) {
    Trial trial;
    trial.output(build(trial));
    expect_every_setting_right(trial, name);
  };
  expect_of("conv phase", [](Trial& t) {
    const Value x = t.input({DType::f32, {2, 19, 7, 11}});
    return conv_transpose(x, t.input({DType::f32, {19, 67, 3, 2}}, {}, true), {},
                          {.strides = {2, 1}});
  });
  expect_of("thin matmul", [](Trial& t) {
    const Value x = t.input({DType::bf16, {2, 9001}});
    return silu(matmul(x, t.input({DType::bf16, {5, 9001}}), {.transpose_b = true}));
  });
  expect_of("library matmul", [](Trial& t) {
    const Value x = t.input({DType::f16, {9, 9}});
    return matmul(x, x);
  });
  expect_of("mxfp4 matmul", [](Trial& t) {
    const Value codes = t.input({DType::u8, {3, 16 * 33}}, uniform(0, 256));
    const Value scales = t.input({DType::u8, {3, 33}}, uniform(120, 130));
    return matmul_mxfp4(codes, scales, codes, scales);
  });
  expect_of("thin attention", [](Trial& t) {
    const Value q = t.input({DType::f32, {1, 2, 1, 300}});
    const Value kv = t.input({DType::f32, {1, 1, 70, 300}});
    return attention(q, kv, kv);
  });
  expect_of("rows", [](Trial& t) { return layer_norm(t.input({DType::f32, {5, 1031}})); });
  expect_of("rows", [](Trial& t) { return softmax(t.input({DType::f16, {2, 30011}})); });
  expect_of("scan", [](Trial& t) {
    const Value delta = t.input({DType::f32, {2, 2300}}, uniform(0, 1));
    const Value a = t.input({DType::f32, {2, 3}}, uniform(-0.01, 0));
    const Value b = t.input({DType::f32, {3, 2300}});
    return selective_scan(delta, t.input(delta.type()), a, b, b);
  });
}

}  // namespace
}  // namespace kingpost::testing
