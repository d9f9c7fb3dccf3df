#include "ops/model_parts/quantized.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {
namespace {

TensorType in_f32(const TensorType& type) { return {DType::f32, type.shape}; }

bool is_one_or(const std::optional<TensorType>& zero, int64_t count) {
  return !zero || zero->shape.rank() == 0 || zero->shape == Dims{count};
}

}  // namespace

void check_integer_product(const InputTypes& inputs, DType result) {
  for (const int side : {0, 1}) {
    const DType dtype = inputs[side].value().dtype;
    if (!is_byte(dtype)) reject("it multiplies u8 or i8, not {}", dtype_name(dtype));
    if (const auto& zero = inputs[2 + side]; zero && zero->dtype != dtype) {
      reject("a zero must have its tensor's type, {}", dtype_name(dtype));
    }
  }
  if (result != DType::i32 && result != DType::f32) {
    reject("dtype must be i32 or f32, not {}", dtype_name(result));
  }
}

OpPtr MatmulIntegerOp::make(std::string_view /*name*/, InputTypes inputs,
                            const Attributes& attributes) {
  check_integer_product(inputs, any_dtype_attribute(attributes).value());
  const Dims b = inputs[1].value().shape;
  if (b.rank() != 2 || !is_one_or(inputs[3], b[1]) || (inputs[2] && inputs[2]->shape.rank() != 0)) {
    return nullptr;
  }
  return std::make_shared<MatmulIntegerOp>(std::move(inputs), attributes);
}

MatmulIntegerOp::MatmulIntegerOp(InputTypes inputs, const Attributes& attributes)
    : Op("matmul_integer", std::move(inputs), attributes),
      in_floats_(make_op("matmul", {in_f32(input(0)), in_f32(input(1))}, {})) {
  add_output({any_dtype_attribute(attributes).value(), in_floats_->outputs().front().shape});
}

ConvIntegerOp::ConvIntegerOp(InputTypes inputs, const Attributes& attributes)
    : ImageOp("conv_integer", std::move(inputs)) {
  const DType dtype = any_dtype_attribute(attributes).value();
  check_integer_product(this->inputs(), dtype);
  Attributes window = attributes;
  window.erase("dtype");
  in_floats_ = make_op("conv", {in_f32(input(0)), in_f32(input(1))}, window);
  if (this->inputs()[2]) require_shape("x_zero", input(2).shape, {});
  if (!is_one_or(this->inputs()[3], input(1).shape[0])) {
    require_shape("w_zero", input(3).shape, {input(1).shape[0]});
  }
  geometry_ = dynamic_cast<const ImageOp&>(*in_floats_).geometry();
  attributes_ = in_floats_->attributes();
  attributes_["dtype"] = std::string(dtype_name(dtype));
  add_output({dtype, in_floats_->outputs().front().shape});
}

CodedMatrix::CodedMatrix(const TensorType& codes, const TensorType& scales,
                         const std::optional<TensorType>& zeros, int64_t code_bits)
    : bits(code_bits), rows(codes.shape[0]), depth(codes.shape[1]), groups(scales.shape[1]) {
  if (bits != 4 && bits != 8) reject("bits must be 4 or 8, not {}", bits);
  if (codes.shape.rank() != 2 || scales.shape.rank() != 2 || scales.shape[0] != rows) {
    reject("codes and scales must be matrices with as many rows");
  }
  depth = checked_mul(depth, 8 / bits);
  if (groups < 1 || depth % groups != 0 || group() < 1 || group() > longest_group) {
    reject("a row of {} codes cannot be cut into {} equal groups of 1 to {}", depth, groups,
           longest_group);
  }
  if (zeros) require_shape("zeros", zeros->shape, scales.shape);
}

MatmulQuantizedOp::MatmulQuantizedOp(InputTypes inputs, const Attributes& attributes)
    : Op("matmul_quantized", std::move(inputs), attributes),
      weights_(input(1), input(2), this->inputs()[3], int_attribute(attributes, "bits").value()),
      rounds_x_(word_attribute(attributes, "activations", {"int8", "float"}) == 0) {
  Dims shape = input(0).shape;
  if (shape.rank() == 0 || shape[-1] != weights_.depth) {
    reject("x must have rows of {}, as the weights do", weights_.depth);
  }
  rows_ = element_count(slice(shape, 0, shape.rank() - 1));
  in_floats_ = make_op("matmul",
                       {TensorType{DType::f32, {rows_, weights_.depth}},
                        TensorType{DType::f32, {weights_.rows, weights_.depth}}},
                       {{"transpose_b", true}});
  shape[-1] = weights_.rows;
  add_output({input(0).dtype, shape});
}

LookupQuantizedOp::LookupQuantizedOp(InputTypes inputs, const Attributes& attributes)
    : Op("lookup_quantized", std::move(inputs), attributes),
      weights_(input(0), input(1), {}, int_attribute(attributes, "bits").value()),
      parts_(name(), this->inputs(), attributes) {
  add_output(parts_.outputs().front());
}

DequantizeFp8Op::DequantizeFp8Op(InputTypes inputs, const Attributes& attributes)
    : Op("dequantize_fp8", std::move(inputs), attributes),
      format_(fp8_attribute(attributes)),
      parts_(name(), this->inputs(), attributes) {
  add_output(parts_.outputs().front());
}

Fp8 fp8_attribute(const Attributes& attributes) {
  const std::string name = text_attribute(attributes, "format").value();
  const std::optional<Fp8> format = parse_fp8(name);
  if (!format) reject("format must be f8e4m3, f8e5m2, f8e4m3fnuz or f8e5m2fnuz, not '{}'", name);
  return *format;
}

}  // namespace kingpost
