// Shape rules, attributes, costs and errors.
#include <gtest/gtest.h>

#include <limits>

#include "kingpost/error.h"
#include "ops/definition.h"
#include "ops/primitives/conv_transpose.h"

namespace kingpost {
namespace {

using List = std::vector<int64_t>;
using namespace std::string_literals;

InputTypes f32s(std::initializer_list<Dims> shapes) {
  InputTypes types;
  for (const Dims& shape : shapes) types.emplace_back(TensorType{DType::f32, shape});
  return types;
}

Dims shape_of(std::string_view op, std::initializer_list<Dims> shapes,
              const Attributes& attributes = {}) {
  return make_op(op, f32s(shapes), attributes)->outputs()[0].shape;
}

std::string refusal(std::string_view op, const InputTypes& inputs,
                    const Attributes& attributes = {}) {
  try {
    make_op(op, inputs, attributes);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

void expect_refused(std::string_view op, const InputTypes& inputs, const Attributes& attributes,
                    std::string_view cause) {
  const std::string message = refusal(op, inputs, attributes);
  EXPECT_TRUE(message.starts_with(op) && message.find(cause) != std::string::npos)
      << message << "\nshould say: " << cause;
}

TEST(MakeOp, AnErrorNamesTheOperatorTheCauseAndTheShapes) {
  EXPECT_EQ(refusal("conv_transpose", f32s({{1, 32, 8, 8}, {16, 4, 3, 3}})),
            "conv_transpose: w has 16 input channels but x has 32 (x [1,32,8,8], w [16,4,3,3])");
}

TEST(MakeOp, AnUnknownOperatorIsUnsupported) {
  try {
    make_op("fft", {}, {});
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::unsupported);
  }
}

TEST(MakeOp, EveryOperatorRefusesMissingAndExtraInputs) {
  for (const Operator& op : all_operators()) {
    expect_refused(op.name, {}, {}, "is missing");
    if (std::ranges::any_of(op.signature.inputs, &InputRule::is_variadic)) continue;
    expect_refused(op.name, InputTypes(6, TensorType{}), {}, "at most");
  }
}

TEST(MakeOp, Mxfp4CodesMustFitTheirScalesAndEachOther) {
  const auto u8 = [](const Dims& shape) { return TensorType{DType::u8, shape}; };
  const TensorType b = u8({5, 32});
  const TensorType scales = u8({5, 2});
  const TensorType x{DType::bf16, {2, 3, 64}};
  const OpPtr layer = make_op("matmul_mxfp4", {x, {}, b, scales}, {});
  EXPECT_EQ(layer->outputs()[0], (TensorType{DType::f32, {2, 3, 5}}));
  EXPECT_EQ(layer->flops(), 2 * 6 * 5 * 64);
  EXPECT_EQ(layer->arithmetic(), Arithmetic::bf16);
  EXPECT_EQ(make_op("matmul_mxfp4", {b, scales, b, scales}, {})->arithmetic(), Arithmetic::int8);

  expect_refused("quantize_mxfp4", f32s({{4, 48}}), {}, "not a multiple of 32");
  expect_refused("quantize_mxfp4", {TensorType{}}, {}, "at least one dimension");
  expect_refused("dequantize_mxfp4", {b, u8({5, 1})}, {}, "scales must have shape [5,2]");
  expect_refused("matmul_mxfp4", {b, scales, b}, {}, "b_scales is missing");
  expect_refused("matmul_mxfp4", {b, {}, b, scales}, {}, "without a_scales");
  expect_refused("matmul_mxfp4", {x, scales, b, scales}, {}, "a must be u8");
  expect_refused("matmul_mxfp4", {x, {}, u8({32}), u8({2})}, {}, "two dimensions");
  expect_refused("matmul_mxfp4", {x, {}, u8({5, 16}), u8({5, 1})}, {}, "size of 32 but a has 64");
}

TEST(MakeOp, PadsInputsToTheFullArity) {
  EXPECT_EQ(make_op("layer_norm", f32s({{4}}), {})->inputs().size(), 3U);
}

TEST(MakeOp, ChecksTheKindsOfAttributes) {
  const InputTypes x = f32s({{4, 4}});
  const InputTypes two = f32s({{4, 4}, {4, 4}});
  EXPECT_EQ(make_op("rms_norm", x, {{"eps", int64_t{1}}})->attributes().at("eps"), Attribute(1.0));
  EXPECT_EQ(make_op("matmul", two, {{"transpose_a", int64_t{1}}})->attributes().at("transpose_a"),
            Attribute(true));
  expect_refused("matmul", two, {{"transpose_a", int64_t{2}}}, "0 or 1");
  expect_refused("softmax", x, {{"axes", int64_t{0}}}, "unknown attribute 'axes'; it takes axis");
  expect_refused("softmax", x, {{"axis", 0.5}}, "axis must be an integer, not a real number");
  expect_refused("rms_norm", x, {{"eps", std::numeric_limits<double>::quiet_NaN()}}, "finite");
  expect_refused("copy", x, {{"dtype", "f64"s}}, "dtype must be");
}

TEST(MakeOp, RefusesShapesThatDoNotFit) {
  const InputTypes qkv = f32s({{1, 3, 4, 8}, {1, 2, 4, 8}, {1, 2, 4, 8}});
  expect_refused("attention", qkv, {}, "not a multiple");
  expect_refused("add", f32s({{2, 3}, {2}}), {}, "do not broadcast");
  expect_refused("silu", {TensorType{DType::u8, {2}}}, {}, "x must be f32, f16 or bf16, not u8");
  expect_refused("matmul", f32s({{2, 3}, {4, 5}}), {}, "inner size of 4");
  expect_refused("matmul", f32s({{3}, {3, 5}}), {{"transpose_a", true}}, "vector");
  expect_refused("layer_norm", f32s({{2, 3}, {3}, {2}}), {}, "bias must have shape [3]");
  expect_refused("softmax", f32s({{2, 3}}), {{"axis", int64_t{2}}}, "out of range");
  expect_refused("rope", f32s({{2, 5}, {5}}), {}, "odd");
  expect_refused("rope", f32s({{2, 6}, {2, 1}}), {}, "interleaved");
  expect_refused("reshape", f32s({{2, 3}}), {{"shape", List{5}}}, "5 elements but x has 6");
  expect_refused("transpose", f32s({{2, 3}}), {{"perm", List{1, -1}}}, "twice");
  expect_refused("selective_scan", f32s({{2, 3}, {2, 3}, {2, 4}, {3, 4}, {4, 3}}), {},
                 "b must have shape [4,3]");
  expect_refused("adamw", f32s({{2}, {2}, {2}, {2}}), {{"beta2", 1.0}}, "below 1");
  expect_refused("dequantize_u4", {TensorType{DType::u8, {24}}, TensorType{DType::f32, {1}}}, {},
                 "does not divide");
}

TEST(MakeOp, RefusesSizesThatOverflow) {
  constexpr int64_t big = int64_t{1} << 40;
  constexpr int64_t most = std::numeric_limits<int64_t>::max();
  expect_refused("add", f32s({{big, 1}, {big}}), {}, "overflows");
  expect_refused("matmul", f32s({{1 << 22, 1 << 22}, {1 << 22, 1 << 22}}), {}, "overflows");
  const InputTypes conv = f32s({{1, 1, 3}, {1, 1, 3}});
  expect_refused("conv_transpose", conv, {{"strides", List{most}}}, "overflows");
  expect_refused("conv_transpose", conv, {{"dilations", List{most / 2}}}, "overflows");
  expect_refused("conv_transpose", conv, {{"pads", List{most, most}}}, "overflows");
}

TEST(MatmulShape, FollowsNumPy) {
  EXPECT_EQ(shape_of("matmul", {{3}, {3}}), Dims{});
  EXPECT_EQ(shape_of("matmul", {{3}, {5, 3, 4}}), (Dims{5, 4}));
  EXPECT_EQ(shape_of("matmul", {{5, 2, 3}, {3}}), (Dims{5, 2}));
  EXPECT_EQ(shape_of("matmul", {{7, 1, 2, 3}, {5, 3, 4}}), (Dims{7, 5, 2, 4}));
  EXPECT_EQ(shape_of("matmul", {{3, 2}, {4, 3}},
                     {{"transpose_a", true}, {"transpose_b", true}, {"transpose_out", true}}),
            (Dims{4, 2}));
}

TEST(ElementwiseType, AScalarHasNoSay) {
  const auto dtype = [](const TensorType& a, const TensorType& b) {
    return make_op("mul", {a, b}, {})->outputs()[0].dtype;
  };
  EXPECT_EQ(dtype({DType::f32, {}}, {DType::bf16, {2}}), DType::bf16);
  EXPECT_EQ(dtype({DType::f16, {1}}, {DType::bf16, {2}}), DType::f32);
  EXPECT_EQ(dtype({DType::f16, {}}, {DType::bf16, {}}), DType::f32);
}

TEST(AttentionCost, CountsOnlyVisibleScores) {
  for (int64_t offset = -9; offset < 12; ++offset) {
    int64_t visible = 0;
    for (int64_t i = 0; i < 5; ++i) visible += std::clamp<int64_t>(i + offset + 1, 0, 7);
    const OpPtr op = make_op("attention", f32s({{2, 4, 5, 8}, {2, 2, 7, 8}, {2, 2, 7, 3}}),
                             {{"causal", true}, {"causal_offset", offset}});
    EXPECT_EQ(op->flops(), visible * 2 * 2 * 4 * (8 + 3)) << offset;
  }
}

TEST(ConvTransposeCost, IsTheCustomaryCountUnlessMostIsCropped) {
  const InputTypes inputs = f32s({{2, 6, 100}, {6, 5, 4}});
  const auto flops = [&](const List& pads) {
    return make_op("conv_transpose", inputs, {{"group", int64_t{3}}, {"pads", pads}})->flops();
  };
  EXPECT_EQ(flops({1, 1}), 2 * 2 * 6 * 5 * 100 * 4);
  EXPECT_EQ(flops({50, 50}), 2 * 2 * 6 * 5 * 3 * 4);
}

TEST(ConvTransposeAttributes, BadOnesAreRefused) {
  const InputTypes inputs = f32s({{1, 2, 3}, {2, 1, 3}});
  const auto refused = [&](const Attributes& attributes, std::string_view cause) {
    expect_refused("conv_transpose", inputs, attributes, cause);
  };
  refused({{"pads", List{-1, 0}}}, "pads must be at least 0");
  refused({{"pads", List{1}}}, "pads needs 2 values");
  refused({{"pads", List{3, 3}}}, "more than the output's size");
  refused({{"strides", List{0}}}, "strides must be at least 1");
  refused({{"strides", List{2}}, {"output_padding", List{2}}}, "output_padding 2");
  refused({{"group", int64_t{3}}}, "does not divide");
  refused({{"kernel_shape", List{4}}}, "kernel_shape is [4]");
  refused({{"auto_pad", "SAME"s}}, "auto_pad must be");
  refused({{"auto_pad", "VALID"s}, {"pads", List{1, 0}}}, "cannot be used");
  refused({{"output_shape", List{1, 2, 5}}}, "batch and channels are [1,1]");
}

TEST(ConvTransposeAttributes, ResolveToPlainPads) {
  const InputTypes inputs = f32s({{1, 1, 3}, {1, 1, 3}});
  const auto plain = [&](Attributes attributes) {
    attributes["strides"] = List{2};
    return make_op("conv_transpose", inputs, attributes)->attributes();
  };
  EXPECT_EQ(plain({{"auto_pad", "SAME_UPPER"s}}), plain({{"pads", List{0, 1}}}));
  EXPECT_EQ(plain({{"auto_pad", "SAME_LOWER"s}}), plain({{"pads", List{1, 0}}}));
  EXPECT_EQ(plain({{"output_shape", List{1, 1, 4}}}), plain({{"pads", List{2, 1}}}));
  EXPECT_EQ(plain({{"output_shape", List{8}}}), plain({{"output_padding", List{1}}}));
  EXPECT_EQ(plain({{"output_shape", List{9}}}).at("output_shape"), Attribute(List{9}));
}

TEST(ConvTransposeAttributes, GiveTheSameOperatorAgain) {
  const InputTypes inputs = f32s({{1, 1, 3, 4}, {1, 1, 3, 1}});
  for (const char* auto_pad : {"NOTSET", "SAME_UPPER", "SAME_LOWER"}) {
    for (int64_t size = 0; size < 12; ++size) {
      const OpPtr made = make_op("conv_transpose", inputs,
                                 {{"strides", List{2, 3}},
                                  {"auto_pad", std::string(auto_pad)},
                                  {"output_shape", List{size, 15 - size}}});
      const auto& first = dynamic_cast<const ConvTransposeOp&>(*made);
      const ConvTransposeOp second(first.inputs(), first.attributes());
      EXPECT_EQ(second.outputs(), first.outputs());
      EXPECT_EQ(second.geometry().axes[1].pad_begin, first.geometry().axes[1].pad_begin);
      EXPECT_EQ(second.geometry().axes[2].pad_begin, first.geometry().axes[2].pad_begin);
    }
  }
}

}  // namespace
}  // namespace kingpost
