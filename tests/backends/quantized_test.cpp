// The kernels of 8 and 4 bits, at the ends of their ranges and on seeded shapes.
#include <gtest/gtest.h>

#include <cmath>

#include "support/kernels.h"

namespace kingpost::testing {
namespace {

Value filled(Trial& trial, const TensorType& type, float value, bool constant = false) {
  return trial.input(type, {Distribution::uniform, 0, value}, constant);
}

Value any_bytes(Trial& trial, DType dtype, const Dims& shape, bool constant) {
  return trial.input({dtype, shape}, dtype == DType::u8 ? uniform(0, 256) : uniform(-128, 128),
                     constant);
}

// Two such products together are beyond 16 bits, where `vpmaddubsw` would saturate.
TEST(MatmulInteger, IsExactAtTheEndsOfEachType) {
  const std::pair<DType, float> ends[] = {{DType::u8, 255}, {DType::i8, -128}, {DType::i8, 127}};
  for (const auto& [left_type, left] : ends) {
    for (const auto& [right_type, right] : ends) {
      Trial trial;
      trial.output(
          apply_op("matmul_integer", {filled(trial, {left_type, {7, 200}}, left),
                                      filled(trial, {right_type, {200, 3}}, right, true)}));
      expect_elements(trial, Floats(21, 200 * left * right));
    }
  }
}

TEST(MatmulQuantized, IsExactAtTheEndsOfTheCodes) {
  for (const float x : {-127.0F, 127.0F}) {
    for (const auto& [bits, byte, weight] :
         {std::tuple<int64_t, float, float>{8, 255, 127}, {8, 0, -128}, {4, 255, 7}, {4, 0, -8}}) {
      Trial trial;
      trial.output(apply_op("matmul_quantized",
                            {filled(trial, {DType::f32, {2, 256}}, x),
                             filled(trial, {DType::u8, {3, 32 * bits}}, byte, true),
                             filled(trial, {DType::f32, {3, 1}}, 1, true)},
                            {{"bits", bits}}));
      expect_elements(trial, Floats(6, 256 * x * weight));
    }
  }
}

TEST(MatmulQuantized, AnInfinitySpoilsOnlyItsRow) {
  Trial trial;
  trial.output(apply_op("matmul_quantized", {trial.spoilt({DType::f32, {3, 64}}, 70, INFINITY),
                                             any_bytes(trial, DType::u8, {5, 64}, true),
                                             trial.input({DType::f32, {5, 2}}, {}, true)}));
  expect_right(trial);
}

TEST(MatmulQuantized, IsRightOnDraws) {
  expect_right_on_draws(24, [](Trial& trial, Draws& draws) {
    const auto bits = draws.pick<int64_t>({4, 8});
    const auto group = draws.pick<int64_t>({6, 16, 32, 100});
    const int64_t groups = draws.size(5);
    const int64_t columns = draws.size(150);
    const bool constant = !draws.one_in(4);
    const Value x = trial.input({draws.dtype(), {draws.size(40), groups * group}});
    const Value codes = any_bytes(trial, DType::u8, {columns, groups * group * bits / 8}, constant);
    const Value scales = trial.input({draws.dtype(), {columns, groups}}, normal(0.01), constant);
    const Value zeros = draws.one_in(3)
                            ? trial.input({DType::u8, {columns, groups}}, uniform(0, 16), constant)
                            : Value();
    const Value y =
        apply_op("matmul_quantized", {x, codes, scales, zeros},
                 {{"bits", bits}, {"activations", std::string(draws.pick({"int8", "float"}))}});
    trial.output(draws.one_in(2) ? y : relu(y + trial.input({x.type().dtype, {columns}})));
  });
}

TEST(ConvInteger, IsRightOnDraws) {
  expect_right_on_draws(24, [](Trial& trial, Draws& draws) {
    const DType x_type = draws.pick({DType::u8, DType::i8});
    const DType w_type = draws.pick({DType::u8, DType::i8});
    const int64_t channels = draws.size(20);
    const int64_t filters = draws.size(80);
    const int64_t taps = draws.between(1, 3);
    const int64_t pad = draws.between(0, 1);
    const Value x = any_bytes(
        trial, x_type, {draws.size(2), channels, 2 + draws.size(9), 2 + draws.size(14)}, false);
    const Value w = any_bytes(trial, w_type, {filters, channels, taps, taps}, true);
    const Value x_zero = draws.one_in(2) ? any_bytes(trial, x_type, {}, draws.one_in(2)) : Value();
    const Value w_zero = draws.one_in(3) ? any_bytes(trial, w_type, {filters}, true) : Value();
    trial.output(apply_op("conv_integer", {x, w, x_zero, w_zero},
                          {{"pads", std::vector<int64_t>(4, pad)},
                           {"strides", std::vector<int64_t>(2, draws.between(1, 2))}}));
  });
}

TEST(DequantizeFp8, GivesTheEndsOfEachFormat) {
  const auto expect_values = [](const char* format, const Floats& wanted) {
    Trial trial;
    trial.output(apply_op("dequantize_fp8",
                          {trial.literal({DType::u8, {6}}, {1, 0x40, 0x7c, 0x7e, 0x7f, 0x80})},
                          {{"format", std::string(format)}}));
    expect_elements(trial, wanted);
  };
  expect_values("f8e4m3", {0x1p-9F, 2, 384, 448, NAN, -0.0F});
  expect_values("f8e4m3fnuz", {0x1p-10F, 1, 192, 224, 240, NAN});
  expect_values("f8e5m2", {0x1p-16F, 2, INFINITY, NAN, NAN, -0.0F});
  expect_values("f8e5m2fnuz", {0x1p-17F, 1, 32768, 49152, 57344, NAN});
}

}  // namespace
}  // namespace kingpost::testing
