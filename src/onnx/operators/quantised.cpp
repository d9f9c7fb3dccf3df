// The quantised operators, plainly: their integer sums are exact, but are done in f32.
#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

/// So many products of two differences of bytes add up exactly in f32.
constexpr int64_t exact_terms = 256;

/// A scale or zero point that is one number, or one for each place along an axis of x.
Value spread_along(const Value& parameter, const Value& x, int64_t axis) {
  if (element_count(shape_of(parameter)) == 1) return reshape(parameter, {});
  if (rank_of(parameter) > 1) return parameter;
  return along_axis(parameter, checked_axis(axis, shape_of(x)), rank_of(x));
}

Value centred_on(const Value& x, const Value& zero, int64_t axis) {
  return zero ? widened(x) - widened(spread_along(zero, x, axis)) : widened(x);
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

Value saturated(const Value& real, const Value& zero, DType dtype) {
  if (dtype != DType::i8 && dtype != DType::u8) {
    reject("it cannot quantise to {}", dtype_name(dtype));
  }
  const int least = dtype == DType::i8 ? -128 : 0;
  return as_type(clip(zero ? round(real) + widened(zero) : round(real), least, least + 255), dtype);
}

Value quantised(NodeCall& call) {
  const DType dtype = call.has(2) ? call.dtype(2) : call.named_type("output_dtype", DType::u8);
  const Value real = as_type(widened(call[0]) / widened(parameter_of(call, 1)),
                             call.named_type("precision", call.dtype(1)));
  return saturated(widened(real), parameter_of(call, 2), dtype);
}

Value dequantised(NodeCall& call) {
  const Value real = centred_on(call[0], parameter_of(call, 2), 0) * widened(parameter_of(call, 1));
  return as_type(real, call.named_type("output_dtype", call.dtype(1)));
}

Results dynamically_quantised(NodeCall& call) {
  const Value least = minimum(min(call[0]), 0);
  const Value range = maximum(max(call[0]), 0) - least;
  const Value scale = where(equal(range, 0), 1, range / 255);
  const Value zero = saturated(-least / scale, {}, DType::u8);
  return {saturated(call[0] / scale, zero, DType::u8), scale, zero};
}

/// Adds up `part(begin, end)` over pieces of [0, count), in i32.
template <class Part>
Value in_pieces(int64_t count, int64_t piece, const Part& part) {
  constexpr int64_t most_pieces = 4096;
  if (piece < 1 || count / piece > most_pieces) {
    fail(ErrorKind::unsupported, "its sums are too long");
  }
  Value total;
  for (int64_t begin = 0; begin == 0 || begin < count; begin += piece) {
    const Value more = as_type(part(begin, std::min(begin + piece, count)), DType::i32);
    total = total ? total + more : more;
  }
  return total;
}

Value integer_product(const Value& a, const Value& a_zero, const Value& b, const Value& b_zero) {
  const Value left = centred_on(a, a_zero, -2);
  const Value right = centred_on(b, b_zero, -1);
  matmul(left, right);  // Checks their shapes.
  return in_pieces(size_of(a, -1), exact_terms, [&](int64_t begin, int64_t end) {
    return matmul(part_of(left, rank_of(a) - 1, begin, end),
                  part_of(right, std::max(rank_of(b) - 2, 0), begin, end));
  });
}

Value integer_convolution(const NodeCall& call, const Value& x_zero, const Value& w,
                          const Value& w_zero) {
  const Value x = centred_on(call[0], x_zero, 1);
  const Value weights = centred_on(w, w_zero, 0);
  apply_op("conv", {x, weights}, call.attributes());  // Checks their shapes.
  const int64_t groups = call.integer("group", 1);
  const Dims image = from_axis(call.shape(), 2);
  const Value grouped = reshape(x, joined({size_of(x, 0), groups, size_of(w, 1)}, image));
  const int64_t taps = std::max<int64_t>(element_count(from_axis(shape_of(w), 2)), 1);
  return in_pieces(size_of(w, 1), exact_terms / taps, [&](int64_t begin, int64_t end) {
    const Value some = reshape(part_of(grouped, 2, begin, end),
                               joined({size_of(x, 0), groups * (end - begin)}, image));
    return apply_op("conv", {some, part_of(weights, 1, begin, end)}, call.attributes());
  });
}

/// The inputs are those of QLinearMatMul and QLinearConv.
Value requantised(const NodeCall& call, const Value& sums, int left_axis, int right_axis) {
  const auto scale = [&](int input, int axis) {
    return widened(spread_along(call[input], sums, axis));
  };
  const Value factor = scale(1, left_axis) * scale(4, right_axis) / scale(6, left_axis);
  return saturated(widened(sums) * factor, spread_along(call[7], sums, left_axis), call.dtype(7));
}

Value linear_product(NodeCall& call) {
  return requantised(call, integer_product(call[0], call[2], call[3], call[5]), -2, -1);
}

Value linear_convolution(NodeCall& call) {
  const Value sums = integer_convolution(call, call[2], call[3], call[5]);
  return requantised(call, call.has(8) ? sums + spread_along(call[8], sums, 1) : sums, 1, 1);
}

}  // namespace

Translators quantised_translators() {
  const std::string window = "; auto_pad, dilations, group, kernel_shape, pads, strides)";
  return {
      {"QuantizeLinear(x, y_scale, y_zero_point?; axis, block_size, output_dtype, precision, "
       "saturate)",
       quantised},
      {"DequantizeLinear(x, x_scale, x_zero_point?; axis, block_size, output_dtype)", dequantised},
      {"DynamicQuantizeLinear(x)", dynamically_quantised},
      {"MatMulInteger(A, B, a_zero_point?, b_zero_point?)",
       [](NodeCall& call) { return integer_product(call[0], call[2], call[1], call[3]); }},
      {"QLinearMatMul(a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point)",
       linear_product},
      {"ConvInteger(x, w, x_zero_point?, w_zero_point?" + window,
       [](NodeCall& call) { return integer_convolution(call, call[2], call[1], call[3]); }},
      {"QLinearConv(x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale, y_zero_point, B?" +
           window,
       linear_convolution},
  };
}

}  // namespace kingpost::onnx
