#include "ops/model_parts/mxfp4.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {
namespace {

/// `shape` with one entry of its last axis for each `group` of elements.
Dims grouped_shape(Dims shape, int64_t group) {
  shape[-1] /= group;
  return shape;
}

void require_whole_blocks(std::string_view name, const Dims& shape) {
  if (shape[-1] % mxfp4_block != 0) {
    reject("{} has rows of {} elements, which is not a multiple of {}", name, shape[-1],
           mxfp4_block);
  }
}

/// Checks codes against their scales, and gives the shape of the values that they stand for.
Dims decoded_shape(std::string_view name, Dims codes, std::string_view scales_name,
                   const Dims& scales) {
  if (codes.rank() == 0) reject("{} must have at least one dimension", name);
  codes[-1] = checked_mul(codes[-1], 2);
  require_whole_blocks(name, codes);
  require_shape(scales_name, scales, grouped_shape(codes, mxfp4_block));
  return codes;
}

Attributes result_type_attribute(const Op& op) {
  return {{"dtype", std::string(dtype_name(op.outputs()[0].dtype))}};
}

}  // namespace

QuantizeMxfp4Op::QuantizeMxfp4Op(InputTypes inputs, const Attributes& /*attributes*/)
    : Op("quantize_mxfp4", std::move(inputs)) {
  const Dims& shape = input(0).shape;
  if (shape.rank() == 0) reject("x must have at least one dimension");
  require_whole_blocks("x", shape);
  add_output({DType::u8, grouped_shape(shape, 2)});
  add_output({DType::u8, grouped_shape(shape, mxfp4_block)});
}

int64_t QuantizeMxfp4Op::flops() const { return element_count(input(0).shape); }

DequantizeMxfp4Op::DequantizeMxfp4Op(InputTypes inputs, const Attributes& attributes)
    : Op("dequantize_mxfp4", std::move(inputs)) {
  add_output({dtype_attribute(attributes).value(),
              decoded_shape("codes", input(0).shape, "scales", input(1).shape)});
}

Attributes DequantizeMxfp4Op::attributes() const { return result_type_attribute(*this); }

int64_t DequantizeMxfp4Op::flops() const { return element_count(outputs()[0].shape); }

MatmulMxfp4Op::MatmulMxfp4Op(InputTypes inputs, const Attributes& attributes)
    : Op("matmul_mxfp4", std::move(inputs)) {
  if (input(2).shape.rank() != 2) reject("b must have two dimensions, [N, K/2]");
  const Dims b = decoded_shape("b", input(2).shape, "b_scales", input(3).shape);

  const DType a_dtype = input(0).dtype;
  Dims a = input(0).shape;
  if (a_is_quantized()) {
    if (a_dtype != DType::u8) reject("a must be u8 if it has scales, not {}", dtype_name(a_dtype));
    a = decoded_shape("a", a, "a_scales", input(1).shape);
  } else if (!is_float(a_dtype)) {
    reject("without a_scales, a must be f32, f16 or bf16, not {}", dtype_name(a_dtype));
  } else if (a.rank() == 0) {
    reject("a must have at least one dimension");
  }
  if (a[-1] != b[-1]) reject("b has an inner size of {} but a has {}", b[-1], a[-1]);

  rows_ = element_count(slice(a, 0, a.rank() - 1));
  columns_ = b[0];
  depth_ = b[1];
  a[-1] = columns_;
  add_output({dtype_attribute(attributes).value(), a});
}

Attributes MatmulMxfp4Op::attributes() const { return result_type_attribute(*this); }

int64_t MatmulMxfp4Op::flops() const {
  return checked_mul(element_count(outputs()[0].shape), checked_mul(2, depth_));
}

Arithmetic MatmulMxfp4Op::arithmetic() const {
  if (a_is_quantized()) return Arithmetic::int8;
  return product_arithmetic(input(0).dtype, DType::bf16);  // bf16 holds the weights exactly.
}

}  // namespace kingpost
