// The quantised operators.
#include "onnx/operators/shapes.h"
#include "ops/definitions/halves.h"

namespace kingpost::onnx {
namespace {

/// A scale or zero point that is one number, or one for each place along an axis of x.
Value spread_along(const Value& parameter, const Value& x, int64_t axis) {
  if (element_count(shape_of(parameter)) == 1) return reshape(parameter, {});
  if (rank_of(parameter) > 1) return parameter;
  return along_axis(parameter, checked_axis(axis, shape_of(x)), rank_of(x));
}

/// An input of QuantizeLinear or DequantizeLinear, which may be for blocks.
Value parameter_of(const NodeCall& call, int input) {
  if (!call.has(input)) return {};
  if (call.integer("block_size", 0) == 0) {
    return spread_along(call[input], call[0], call.integer("axis", 1));
  }
  const int axis = call.axis(1);
  return part_of(repeat(call[input], call.integer("block_size"), axis), axis, 0,
                 call.shape()[axis]);
}

Value to_bytes(const Value& x, const ValueOrNumber& scale, const Value& zero, DType dtype) {
  return apply_op("quantize_linear", {x, scale, zero}, with_dtype(dtype));
}

Value quantised(NodeCall& call) {
  const DType dtype = call.named_type("output_dtype", DType::u8);
  const DType precision = call.named_type("precision", call.dtype(1));
  const Value x = widened(call[0]);
  const Value scale = widened(parameter_of(call, 1));
  if (precision == DType::f32) return to_bytes(x, scale, parameter_of(call, 2), dtype);
  return to_bytes(as_type(x / scale, precision), 1.0, parameter_of(call, 2), dtype);
}

Value dequantised(NodeCall& call) {
  const Value real = apply_op("dequantize_linear",
                              {call[0], widened(parameter_of(call, 1)), parameter_of(call, 2)});
  return as_type(real, call.named_type("output_dtype", call.dtype(1)));
}

Results dynamically_quantised(const Value& x) {
  const Value least = minimum(min(x), 0);
  const Value range = maximum(max(x), 0) - least;
  const Value scale = where(equal(range, 0), 1, range / 255);
  const Value zero = to_bytes(-least, scale, {}, DType::u8);
  return {to_bytes(x, scale, zero, DType::u8), scale, zero};
}

/// One number has no axes. A vector stays one, and an input that is left out stays so.
Value number_or_vector(const Value& zero) {
  return zero && element_count(shape_of(zero)) == 1 ? reshape(zero, {}) : zero;
}

Value byte_product(const Value& a, const Value& a_zero, const Value& b, const Value& b_zero,
                   DType dtype) {
  const Value by_row = a_zero ? spread_along(a_zero, a, -2) : a_zero;
  return apply_op("matmul_integer", {a, b, by_row, number_or_vector(b_zero)}, with_dtype(dtype));
}

Value integer_convolution(const NodeCall& call, const Value& w, const Value& w_zero, DType dtype) {
  return apply_op("conv_integer", {call[0], w, number_or_vector(call[2]), number_or_vector(w_zero)},
                  with_dtype(dtype, call.attributes()));
}

/// The inputs are those of QLinearMatMul and QLinearConv.
Value requantised(const NodeCall& call, const Value& sums, int left_axis, int right_axis) {
  const auto scale = [&](int input, int axis) {
    return widened(spread_along(call[input], sums, axis));
  };
  const Value factor = scale(1, left_axis) * scale(4, right_axis) / scale(6, left_axis);
  return to_bytes(sums * factor, 1.0, spread_along(call[7], sums, left_axis), call.dtype(7));
}

Value linear_product(NodeCall& call) {
  return requantised(call, byte_product(call[0], call[2], call[3], call[5], DType::f32), -2, -1);
}

Value linear_convolution(NodeCall& call) {
  const Value sums = integer_convolution(call, call[3], call[5], DType::f32);
  return requantised(call, call.has(8) ? sums + spread_along(widened(call[8]), sums, 1) : sums, 1,
                     1);
}

/// Input `first` is bytes, and the next two are its scale and its zero.
Value real_at(const NodeCall& call, int first) {
  return apply_op("dequantize_linear", {call[first], number_or_vector(call[first + 1]),
                                        number_or_vector(call[first + 2])});
}

/// The result's scale is input `scale`, and its zero is the next.
Value bytes_at(const NodeCall& call, const Value& real, int scale) {
  return to_bytes(real, number_or_vector(call[scale]), number_or_vector(call[scale + 1]),
                  call.dtype());
}

Value linear_average(NodeCall& call) {
  const int first = call.flag("channels_last") ? 1 : 2;
  return bytes_at(call, mean(real_at(call, 0), axes_between(first, call.rank() + first - 2), true),
                  3);
}

Value linear_gemm(NodeCall& call) {
  const auto turned = [&](int input, const char* flag) {
    require_rank(call[input], 2, 2);
    return call.flag(flag) ? transpose(call[input], {1, 0}) : call[input];
  };
  Value sums = byte_product(turned(0, "transA"), call[2], turned(3, "transB"), call[5], DType::f32);
  if (call.has(6)) sums = sums + widened(call[6]);
  const Value real = sums * (call[1] * call[4] * call.real("alpha", 1));
  return call.has(7) ? bytes_at(call, real, 7) : real;
}

Value rescaled_product(const Value& a, const Value& a_scale, const Value& a_zero,
                       const NodeCall& call, const std::array<int, 4>& places) {
  const auto [b, scale, zero, bias] = places;
  const Value real = byte_product(a, a_zero, call[b], call[zero], DType::f32) *
                     (widened(spread_along(a_scale, a, -2)) * widened(call[scale]));
  return as_type(call.has(bias) ? real + call[bias] : real, call.dtype(scale));
}

Value dynamic_product(NodeCall& call) {
  const std::vector<Value> a = dynamically_quantised(call[0]).values;
  return rescaled_product(a[0], a[1], a[2], call, {1, 2, 3, 4});
}

Value product_in_few_bits(NodeCall& call) {
  const int64_t bits = call.integer("bits", 4);
  const int64_t rows = require_positive("N", call.integer("N"));
  const int64_t block = require_positive("block_size", call.integer("block_size"));
  const int64_t depth = require_positive("K", call.integer("K"));
  const int64_t groups = ceil_div(depth, block);
  if ((bits != 4 && bits != 8) || call.has(4) || (call.has(3) && call.dtype(3) != DType::u8)) {
    fail(ErrorKind::unsupported,
         "kingpost has it for 4 and 8 bits, with zero points that are "
         "integers and no g_idx");
  }
  Value zeros = call.has(3) ? reshape(call[3], {rows, -1}) : Value();
  if (zeros && bits == 4) {
    zeros = as_type(part_of(reshape(halves_of(zeros), {rows, -1}), 1, 0, groups), DType::u8);
  }
  const int64_t lacking = checked_mul(groups, block) - depth;
  constexpr int64_t int8_level = 4;
  const bool may_round = call.integer("accuracy_level", 0) == int8_level;
  const Value y =
      apply_op("matmul_quantized",
               {lacking == 0 ? call[0] : padded(call[0], call.rank() - 1, 0, lacking),
                reshape(call[1], {rows, -1}), reshape(call[2], {rows, groups}), zeros},
               {{"bits", bits}, {"activations", std::string(may_round ? "int8" : "float")}});
  return call.has(5) ? y + call[5] : y;
}

}  // namespace

Translators quantised_translators() {
  return {
      {"QuantizeLinear(x, y_scale, y_zero_point?; axis, block_size, output_dtype, precision, "
       "saturate)",
       quantised},
      {"DequantizeLinear(x, x_scale, x_zero_point?; axis, block_size, output_dtype)", dequantised},
      {"DynamicQuantizeLinear(x)", [](NodeCall& call) { return dynamically_quantised(call[0]); }},
      {"MatMulInteger(A, B, a_zero_point?, b_zero_point?)",
       [](NodeCall& call) { return byte_product(call[0], call[2], call[1], call[3], DType::i32); }},
      {"QLinearMatMul(a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point)",
       linear_product},
      {"ConvInteger(x, w, x_zero_point?, w_zero_point?; auto_pad, dilations, group, kernel_shape, "
       "pads, strides)",
       [](NodeCall& call) { return integer_convolution(call, call[1], call[3], DType::i32); }},
      {"QLinearConv(x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale, y_zero_point, B?; "
       "auto_pad, dilations, group, kernel_shape, pads, strides)",
       linear_convolution},
      {"com.microsoft.QLinearAdd(A, A_scale, A_zero_point?, B, B_scale, B_zero_point?, C_scale, "
       "C_zero_point?)",
       [](NodeCall& call) { return bytes_at(call, real_at(call, 0) + real_at(call, 3), 6); }},
      {"com.microsoft.QLinearMul(A, A_scale, A_zero_point?, B, B_scale, B_zero_point?, C_scale, "
       "C_zero_point?)",
       [](NodeCall& call) { return bytes_at(call, real_at(call, 0) * real_at(call, 3), 6); }},
      {"com.microsoft.QLinearSigmoid(X, X_scale, X_zero_point?, Y_scale, Y_zero_point?)",
       [](NodeCall& call) { return bytes_at(call, sigmoid(real_at(call, 0)), 3); }},
      {"com.microsoft.QLinearGlobalAveragePool(X, x_scale, x_zero_point, y_scale, y_zero_point; "
       "channels_last)",
       linear_average},
      {"com.microsoft.QGemm(A, a_scale, a_zero_point, B, b_scale, b_zero_point, C?, y_scale?, "
       "y_zero_point?; alpha, transA, transB)",
       linear_gemm},
      {"com.microsoft.MatMulIntegerToFloat(A, B, a_scale, b_scale, a_zero_point?, b_zero_point?, "
       "bias?)",
       [](NodeCall& call) {
         return rescaled_product(call[0], call[2], call[4], call, {1, 3, 5, 6});
       }},
      {"com.microsoft.DynamicQuantizeMatMul(A, B, b_scale, b_zero_point?, bias?)", dynamic_product},
      {"com.microsoft.MatMulNBits(A, B, scales, zero_points?, g_idx?, bias?; K, N, accuracy_level, "
       "bits, block_size)",
       product_in_few_bits},
  };
}

}  // namespace kingpost::onnx
