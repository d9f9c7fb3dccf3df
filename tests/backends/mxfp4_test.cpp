// The MXFP4 kernels, on values worked out by hand and on seeded shapes.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>

#include "base/shape.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

constexpr float mx_nan = std::numeric_limits<float>::quiet_NaN();
constexpr float mx_infinity = std::numeric_limits<float>::infinity();
constexpr std::array<float, 8> e2m1_magnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6};
constexpr std::array mx_float_types{DType::f32, DType::f16, DType::bf16};
/// A byte that holds the code of 1 twice.
constexpr float two_ones = 0x22;

Value bytes_of(Trial& trial, const Dims& shape, const Floats& bytes, bool constant = false) {
  return trial.literal({DType::u8, shape}, bytes, constant);
}

/// Quantises one block, which is padded with zeros, and expects these leading codes.
void expect_block(Floats x, int scale, std::vector<int> codes, DType dtype = DType::f32) {
  x.resize(32);
  codes.resize(32);
  Floats bytes;
  for (std::size_t i = 0; i < codes.size(); i += 2) {
    bytes.push_back(static_cast<float>(codes[i] + 16 * codes[i + 1]));
  }
  for (const bool of_scales : {false, true}) {
    Trial trial;
    const Mxfp4 result = quantize_mxfp4(trial.literal({dtype, {32}}, x));
    trial.output(of_scales ? result.scales : result.codes);
    expect_elements(trial, of_scales ? Floats{static_cast<float>(scale)} : bytes);
  }
}

TEST(QuantizeMxfp4, TiesGoToTheEvenCode) {
  for (const DType dtype : mx_float_types) {
    expect_block({0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -0.25, -0.75, -2.5, -5}, 127,
                 {0, 2, 2, 4, 4, 6, 6, 8, 10, 12, 14}, dtype);
  }
}

TEST(QuantizeMxfp4, TheNeighboursOfATieGoToTheNearerCode) {
  Floats x;
  for (const float tie : {0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5.0F}) {
    x.insert(x.end(), {std::nextafter(tie, 0.0F), std::nextafter(tie, 8.0F)});
  }
  expect_block(x, 127, {0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7});
}

TEST(QuantizeMxfp4, SaturatesAtSix) {
  expect_block({7, -7.5, std::nextafter(8.0F, 0.0F)}, 127, {7, 15, 7});
  expect_block({8, 7}, 128, {6, 6});
  expect_block({std::numeric_limits<float>::max(), 1}, 252, {7, 0});
  expect_block({-65504}, 140, {15}, DType::f16);
}

TEST(QuantizeMxfp4, ZerosAndTinyValuesKeepTheirSigns) {
  expect_block({}, 0, {});
  expect_block({-0.0F, 0.0F}, 0, {8, 0});
  expect_block({4, -1e-30F, 1e-30F}, 127, {6, 8, 0});
}

TEST(QuantizeMxfp4, SubnormalsAreNotFlushed) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    expect_block({0x1p-127F, -0x1p-128F, 0x1.8p-127F, 0x1p-129F}, 0, {2, 9, 3, 0}, dtype);
    expect_block({0x1p-124F, 0x1p-127F}, 1, {6, 1}, dtype);
  }
  expect_block({-0x1p-149F}, 0, {8});
  expect_block({0x1p-24F, -0x1p-23F}, 102, {4, 14}, DType::f16);
}

TEST(QuantizeMxfp4, ANanOrAnInfinitySpoilsOnlyItsBlock) {
  for (const float special : {mx_nan, -mx_nan, mx_infinity, -mx_infinity}) {
    expect_block({1, -2, special}, 255, {});
    for (const DType dtype : mx_float_types) {
      Trial trial;
      const Mxfp4 result = quantize_mxfp4(trial.spoilt({dtype, {5, 224}}, 575, special));
      trial.output(result.codes);
      trial.output(result.scales);
      expect_right(trial);
    }
  }
}

TEST(QuantizeMxfp4, EveryFiniteSixteenBitValueIsRight) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    // A step that is odd visits every pattern, and this one spreads a block over a few binades.
    std::vector<std::uint16_t> bits(1 << 16);
    for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = i * (dtype == DType::f16 ? 131 : 17);
    const TensorType type{dtype, {64, 1024}};
    Floats x = decode(bits.data(), type);
    std::ranges::replace_if(
        x, [](float value) { return !std::isfinite(value); }, 0.0F);
    Trial trial;
    const Mxfp4 result = quantize_mxfp4(trial.literal(type, x));
    trial.output(result.codes);
    trial.output(result.scales);
    expect_right(trial);
  }
}

/// Row e has the scale e, and each code in an even place and in an odd one.
Mxfp4 every_code_and_scale(Trial& trial, bool constant = false) {
  Floats codes;
  Floats scales;
  for (int scale = 0; scale < 256; ++scale) {
    scales.push_back(static_cast<float>(scale));
    for (int code = 0; code < 16; ++code) {
      codes.push_back(static_cast<float>(code + 16 * (15 - code)));
    }
  }
  return {bytes_of(trial, {256, 16}, codes, constant), bytes_of(trial, {256, 1}, scales, constant)};
}

TEST(DequantizeMxfp4, GivesEveryCodeWithEveryScale) {
  for (const DType dtype : mx_float_types) {
    Floats wanted;
    for (int i = 0; i < 256 * 32; ++i) {
      const int code = i % 2 == 0 ? i % 32 / 2 : 15 - i % 32 / 2;
      const float magnitude = std::ldexp(e2m1_magnitudes.at(code % 8), i / 32 - 127);
      wanted.push_back(i / 32 == 255 ? mx_nan
                                     : stored_as(dtype, code < 8 ? magnitude : -magnitude));
    }
    Trial trial;
    const Mxfp4 x = every_code_and_scale(trial);
    trial.output(dequantize_mxfp4(x.codes, x.scales, dtype));
    expect_elements(trial, wanted);
  }
}

TEST(MatmulMxfp4, OnesTimesOnesGiveTheProductOfTheScales) {
  struct Known {
    float a_scale, b_scale, wanted;
  };
  for (const Known& known : {Known{127, 127, 32}, Known{127, 134, 4096}, Known{127, 0, 0x1p-122F},
                             Known{127, 255, mx_nan}, Known{255, 127, mx_nan}, Known{0, 254, 32},
                             Known{254, 0, 32}, Known{254, 254, mx_infinity}}) {
    Trial trial;
    const Value ones = bytes_of(trial, {1, 16}, Floats(16, two_ones));
    const Value a_scales = bytes_of(trial, {1, 1}, {known.a_scale});
    trial.output(matmul_mxfp4(ones, a_scales, ones, bytes_of(trial, {1, 1}, {known.b_scale})));
    expect_elements(trial, {known.wanted});
  }
}

TEST(MatmulMxfp4, EveryScaleMeetsEveryOther) {
  for (const bool constant : {false, true}) {
    Trial trial;
    const Mxfp4 a = every_code_and_scale(trial);
    const Mxfp4 b = every_code_and_scale(trial, constant);
    trial.output(matmul_mxfp4(a.codes, a.scales, b.codes, b.scales));
    expect_right(trial);
  }
}

TEST(MatmulMxfp4, ALongSumOfTheLargestTermsDoesNotOverflow) {
  // Folded into int8, each term is 96 * 96, and 2^18 of them are beyond int32.
  constexpr int64_t blocks = 1 << 13;
  Floats scales(blocks, 130);
  Floats codes(16 * blocks, 0x77);
  scales[0] = 127;
  std::fill_n(codes.begin(), 16, 0.0F);
  Trial trial;
  const Value x = bytes_of(trial, {1, 16 * blocks}, codes);
  const Value x_scales = bytes_of(trial, {1, blocks}, scales);
  trial.output(matmul_mxfp4(x, x_scales, x, x_scales));
  expect_elements(trial, {48.0F * 48 * 32 * (blocks - 1)});
}

TEST(MatmulMxfp4, TermsOfOneSignDoNotOverflowSixteenBits) {
  // Each row repeats one byte, so that its product with itself is as large as its squares allow.
  // Its scale steps up or down now and then, which shifts the blocks before or after.
  constexpr int64_t rows = 9;
  constexpr int64_t blocks = 64;
  for (const int codes : {0x77, 0xff, 0x7f, 0x66, 0x07, 0x55, 0x33}) {
    for (const int step : {0, 1, -1, 2, -2, 3}) {
      Floats scales;
      for (int64_t i = 0; i < rows * blocks; ++i) {
        scales.push_back(static_cast<float>(i % (5 + i / blocks) == 3 ? 127 : 127 + step));
      }
      Trial trial;
      const Value x = bytes_of(trial, {rows, 16 * blocks},
                               Floats(rows * 16 * blocks, static_cast<float>(codes)));
      const Value x_scales = bytes_of(trial, {rows, blocks}, scales);
      trial.output(matmul_mxfp4(x, x_scales, x, x_scales));
      expect_right(trial);
    }
  }
}

TEST(MatmulMxfp4, NoDepthGivesZeros) {
  Trial trial;
  const Value a = bytes_of(trial, {2, 0}, {});
  const Value b = bytes_of(trial, {3, 0}, {});
  trial.output(matmul_mxfp4(a, a, b, b));
  expect_elements(trial, Floats(6, 0));
}

enum class ScaleSpread : std::uint8_t { normal, uniform, heavy, outliers, wide, spoilt };

/// `shape` is that of the values. `shift` moves every scale.
Mxfp4 drawn_operand(Trial& trial, Draws& draws, Dims shape, int shift, bool constant) {
  const auto spread = static_cast<ScaleSpread>(draws.between(0, 5));
  const Distribution distribution = spread == ScaleSpread::uniform ? Distribution::uniform
                                    : spread == ScaleSpread::heavy ? Distribution::student_t
                                                                   : Distribution::normal;
  shape[-1] /= 2;
  const Value codes =
      trial.input({DType::u8, shape}, {distribution, 1, 0, 0, Encoding::mxfp4_codes}, constant);
  shape[-1] /= 16;
  Trial other(draws.between(0, 1000));
  Floats scales = other.elements(
      other.input({DType::u8, shape}, {distribution, 1, 0, 0, Encoding::mxfp4_scales}));
  for (float& scale : scales) {
    const bool moves =
        spread == ScaleSpread::wide || (spread == ScaleSpread::outliers && draws.one_in(40));
    scale += static_cast<float>(shift + (moves ? draws.between(-12, 12) : 0));
    scale = std::clamp(scale, 0.0F, 254.0F);
  }
  if (spread == ScaleSpread::spoilt && !scales.empty()) {
    scales[draws.between(0, std::ssize(scales) - 1)] = draws.pick({0.0F, 255.0F});
  }
  return {codes, bytes_of(trial, shape, scales, constant)};
}

/// The shape of `a`, and the number of columns: square, one row, or thin and deep.
std::pair<Dims, int64_t> drawn_product_shape(Draws& draws) {
  if (draws.one_in(4)) return {{draws.size(7), 32 * draws.size(300)}, draws.size(20)};
  if (draws.one_in(6)) return {{32 * draws.extent(70)}, draws.extent(140)};
  if (draws.one_in(6)) return {{draws.size(3), draws.size(9), 32 * draws.size(9)}, draws.size(600)};
  return {{draws.extent(40), 32 * draws.extent(40)}, draws.extent(80)};
}

TEST(MatmulMxfp4, IsRightOnRaggedShapesWithScalesNearAndFarApart) {
  expect_right_on_draws(60, [](Trial& trial, Draws& draws) {
    const auto [shape, columns] = drawn_product_shape(draws);
    const int shift = draws.pick({0, 0, 0, 120, -120});
    const Mxfp4 a = drawn_operand(trial, draws, shape, shift, draws.one_in(10));
    const Mxfp4 b = drawn_operand(trial, draws, {columns, shape[-1]}, -shift, draws.one_in(3));
    trial.output(matmul_mxfp4(a.codes, a.scales, b.codes, b.scales, draws.dtype()));
  });
}

TEST(MatmulMxfp4, IsRightForFloatActivations) {
  expect_right_on_draws(40, [](Trial& trial, Draws& draws) {
    const auto [shape, columns] = drawn_product_shape(draws);
    const TensorType type{draws.dtype(), shape};
    const int64_t count = element_count(shape);
    const Value x = count > 0 && draws.one_in(8)
                        ? trial.spoilt(type, draws.between(0, count - 1), mx_nan)
                        : trial.input(type);
    const Mxfp4 w = drawn_operand(trial, draws, {columns, shape[-1]}, 0, !draws.one_in(4));
    const Value y = matmul_mxfp4(x, {}, w.codes, w.scales, draws.dtype_like(type.dtype));
    // The reference does not follow an f16 intermediate that overflows.
    const bool is_layer = y.type().dtype != DType::f16 && draws.one_in(2);
    trial.output(is_layer ? silu(add(y, trial.input({DType::f32, {columns}}))) : y);
  });
}

TEST(QuantizeMxfp4, IsRightAloneAndInAGraph) {
  expect_right_on_draws(30, [](Trial& trial, Draws& draws) {
    const TensorType type{draws.dtype(), {draws.extent(20), 32 * draws.extent(20)}};
    const Value x =
        trial.input(type, {Distribution::student_t, draws.pick({1.0, 1e-6, 1e-38, 50.0})});
    // The error of `tanh` may change a code, and the checker must allow for that.
    const Mxfp4 q = quantize_mxfp4(draws.one_in(3) ? tanh(x) : x);
    if (draws.one_in(2)) trial.output(q.codes);
    trial.output(draws.one_in(3)   ? q.scales
                 : draws.one_in(2) ? dequantize_mxfp4(q.codes, q.scales, draws.dtype())
                                   : matmul_mxfp4(q.codes, q.scales, q.codes, q.scales));
  });
}

}  // namespace
}  // namespace kingpost::testing
