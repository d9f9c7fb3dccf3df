#include "ops/model_parts/quantized.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/fp8.h"
#include "base/shape.h"
#include "ops/definition.h"
#include "ops/definitions/halves.h"

namespace kingpost {
namespace {

/// So many products of two differences of bytes add up exactly in f32.
constexpr int64_t exact_terms = 256;

Value as_f32(const Value& x) { return as_type(x, DType::f32); }
Value less_zero(const Value& x, const Value& zero) { return zero ? as_f32(x) - zero : as_f32(x); }

Value quantized_linearly(const OpCall& call) {
  const DType dtype = call[2] ? call.dtype(2) : any_dtype_attribute(call.attributes).value();
  if (!is_byte(dtype)) reject("it cannot quantise to {}", dtype_name(dtype));
  const Value whole = round(as_f32(call[0]) / as_f32(call[1]));
  const int least = dtype == DType::i8 ? -128 : 0;
  return as_type(clip(call[2] ? whole + call[2] : whole, least, least + 255), dtype);
}

/// Adds up `part(begin, end)` over pieces of [0, count), in i32.
template <class Part>
Value in_pieces(const OpCall& call, int64_t count, int64_t piece, const Part& part) {
  constexpr int64_t most_pieces = 4096;
  if (piece < 1 || count / piece > most_pieces) {
    fail(ErrorKind::unsupported, "its sums are too long");
  }
  Value total;
  for (int64_t begin = 0; begin == 0 || begin < count; begin += piece) {
    const Value more = as_type(part(begin, std::min(begin + piece, count)), DType::i32);
    total = total ? total + more : more;
  }
  return as_type(total, any_dtype_attribute(call.attributes).value());
}

Value integer_product(const OpCall& call) {
  const Value left = less_zero(call[0], call[2]);
  const Value right = less_zero(call[1], call[3]);
  matmul(left, right);  // Checks their shapes.
  return in_pieces(call, call.shape()[-1], exact_terms, [&](int64_t begin, int64_t end) {
    return matmul(part_of(left, call.shape().rank() - 1, begin, end),
                  part_of(right, std::max(call.shape(1).rank() - 2, 0), begin, end));
  });
}

Value integer_convolution(const OpCall& call) {
  const Dims w = call.shape(1);
  const bool has_many = call[3] && call.shape(3).rank() == 1;
  const Value weights = less_zero(call[1], has_many ? along_axis(call[3], 0, w.rank()) : call[3]);
  Attributes window = call.attributes;
  window.erase("dtype");
  const int64_t groups = call.integer("group");
  const auto with_image = [&](Dims leading) {
    for (const int64_t size : slice(call.shape(), 2, w.rank())) leading.push_back(size);
    return leading;
  };
  const int64_t batch = call.shape()[0];
  const Value grouped = reshape(less_zero(call[0], call[2]), with_image({batch, groups, w[1]}));
  const int64_t taps = element_count(slice(w, 2, w.rank()));
  return in_pieces(call, w[1], exact_terms / taps, [&](int64_t begin, int64_t end) {
    const Value some =
        reshape(part_of(grouped, 2, begin, end), with_image({batch, groups * (end - begin)}));
    return apply_op("conv", {some, part_of(weights, 1, begin, end)}, window);
  });
}

Value decoded(const Value& codes, const Value& scales, const Value& zeros, int64_t bits) {
  const CodedMatrix matrix(codes.type(), scales.type(),
                           zeros ? std::optional(zeros.type()) : std::nullopt, bits);
  Value values = bits == 4 ? halves_of(codes) : as_f32(codes);
  values = reshape(values, {matrix.rows, matrix.groups, matrix.group()});
  values = zeros ? values - expand_dims(zeros, 2) : values - matrix.usual_zero();
  return reshape(values * as_f32(expand_dims(scales, 2)), {matrix.rows, matrix.depth});
}

Value quantized_product(const OpCall& call) {
  const Value w = decoded(call[1], call[2], call[3], call.integer("bits"));
  Value x = as_f32(call[0]);
  const Value groups = reshape(x, {-1, w.type().shape[1] / call.shape(2)[1]});
  const Value size = maximum(max(abs(groups), 1, true), least_group_size);
  const bool rounds = text_attribute(call.attributes, "activations") == "int8";
  // Either way, a group that is not finite gives NaN.
  x = reshape(rounds ? round(groups * (127 / size)) * (size / 127) : groups + size * 0,
              call.shape());
  return as_type(matmul(x, w, {.transpose_b = true}), call.dtype());
}

Value decoded_rows(const OpCall& call) {
  const Value indices = reshape(call[2], {element_count(call.shape(2))});
  const Value rows =
      decoded(lookup(call[0], indices), lookup(call[1], indices), {}, call.integer("bits"));
  Dims shape = call.shape(2);
  shape.push_back(rows.type().shape[1]);
  return reshape(rows, shape);
}

class Fp8Table final : public Source {
 public:
  explicit Fp8Table(Fp8 format) : Source({DType::f32, {256}}), format_(format) {}

  void read(int64_t first, int64_t count, void* out) const override {
    for (int64_t i = 0; i < count; ++i) {
      static_cast<float*>(out)[i] = fp8_value(static_cast<std::uint8_t>(first + i), format_);
    }
  }

 private:
  Fp8 format_;
};

Value widened_fp8(const OpCall& call) {
  const Value table =
      Graph(call.graph).constant("FP8", std::make_shared<Fp8Table>(fp8_attribute(call.attributes)));
  return take(as_type(table, dtype_attribute(call.attributes).value()),
              as_type(call[0], DType::i32));
}

}  // namespace

std::vector<Definition> quantized_definitions() {
  return {
      {.description = {.signature = "quantize_linear(x, scale, zero:any?; dtype:dtype=u8)",
                       .summary =
                           "round(x / scale) + zero, clipped to u8 or i8, the type of `zero`",
                       .samples = "x[M,N] scale[N]~0.01..0.03 zero:u8[N]~100..150",
                       .torch = "quantized_linearly(x, scale, zero, dtype)"},
       .decompose = quantized_linearly},
      {.description = {.signature = "dequantize_linear(x:any, scale, zero:any?)",
                       .summary = "(x − zero)·scale",
                       .samples = "x:u8[M,N]~0..256 scale[N] zero:u8[N]~0..256",
                       .torch = "(less_zero(x, zero) * scale).to(scale.dtype)"},
       .decompose =
           [](const OpCall& call) {
             return as_type(less_zero(call[0], call[2]) * as_f32(call[1]), call.dtype(1));
           }},
      {.description =
           {.signature = "matmul_integer(a:any, b:any, a_zero:any?, b_zero:any?; dtype:dtype=i32)",
            .summary = "(a − a_zero)·(b − b_zero) of u8 or i8, summed exactly in i32",
            .samples = "a:u8[M,K]~0..256 b:i8[K,N]~-128..128 | a:i8[2,M,K]~-128..128 "
                       "b:u8[K,N]~0..256 a_zero:i8[]~-9..9 b_zero:u8[N]~0..256; dtype=f32",
            .torch = "integer_product(a, b, a_zero, b_zero, dtype)"},
       .make = MatmulIntegerOp::make,
       .decompose = integer_product},
      {.description =
           {.signature =
                "conv_integer(x:any, w:any, x_zero:any?, w_zero:any?; strides=[], pads=[], "
                "dilations=[], group=1, auto_pad=NOTSET, kernel_shape=[], dtype:dtype=i32)",
            .summary = "The same for a convolution, whose padding holds `x_zero`",
            .samples = "x:u8[2,K,N]~0..256 w:i8[M,K,3]~-128..128 x_zero:u8[]~0..256; pads=[1,1] | "
                       "x:i8[1,6,M,N]~-128..128 w:u8[K,6,3,2]~0..256 w_zero:u8[K]~0..256; "
                       "strides=[2,1], dilations=[1,2], pads=[1,1,1,1]",
            .torch = "integer_convolution(x, w, x_zero, w_zero, dtype, strides, pads, dilations, "
                     "group, auto_pad)"},
       .make = make_as<ConvIntegerOp>,
       .decompose = integer_convolution},
      {.description =
           {.signature =
                "matmul_quantized(x, codes:u8, scales, zeros:u8?; bits=8, activations=int8)",
            .summary = "x·wᵀ, for w in 8 or 4 bits. Each group of x is rounded to int8, unless "
                       "`activations` is `float`",
            .samples = "x[M,96] codes:u8[N,96]~0..256 scales[N,3]~0..0.01 | x[M,64] "
                       "codes:u8[N,32]~0..256 scales[N,2]~-0.1..0.1 zeros:u8[N,2]~0..16; bits=4, "
                       "activations=float | x[2,M,K] codes:u8[N,K]~0..256 scales[N,1]~0..0.01",
            .torch = "quantized_product(x, codes, scales, zeros, bits, activations)"},
       .make = make_as<MatmulQuantizedOp>,
       .decompose = quantized_product},
      {.description = {.signature = "lookup_quantized(codes:u8, scales, indices:i32; bits=8)",
                       .summary = "The rows of such a w that the indices name, in f32",
                       .samples = "codes:u8[K,64]~0..256 scales[K,2] indices:i32[M]~0..K | "
                                  "codes:u8[K,16]~0..256 scales[K,1] indices:i32[M]~0..K; bits=4",
                       .torch = "decoded(codes[indices], scales[indices], None, bits)"},
       .make = make_as<LookupQuantizedOp>,
       .decompose = decoded_rows},
      {.description = {.signature = "dequantize_fp8(codes:u8; format=f8e4m3, dtype:dtype=f16)",
                       .summary = "The exact values of `f8e4m3`, `f8e5m2`, `f8e4m3fnuz` or "
                                  "`f8e5m2fnuz`",
                       .samples = "codes:u8[M,N]~0..127 | codes:u8[M,N]~129..256; "
                                  "format=f8e5m2fnuz, dtype=f32",
                       .torch = "from_fp8(codes, format, dtype)"},
       .make = make_as<DequantizeFp8Op>,
       .decompose = widened_fp8},
  };
}

}  // namespace kingpost
