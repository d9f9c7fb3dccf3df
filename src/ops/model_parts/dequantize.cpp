#include "ops/model_parts/dequantize.h"

#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {

DequantizeOp::DequantizeOp(InputTypes inputs, const Attributes& attributes)
    : Op("dequantize_u4", std::move(inputs)), group_(int_attribute(attributes, "group").value()) {
  if (group_ < 2 || group_ % 2 != 0) reject("group must be even and positive, not {}", group_);
  Dims shape = input(0).shape;
  if (shape.rank() == 0) reject("codes must have at least one dimension");
  shape[-1] = checked_mul(shape[-1], 2);
  if (shape[-1] % group_ != 0) {
    reject("group {} does not divide a row of {} codes", group_, shape[-1]);
  }
  Dims scales = shape;
  scales[-1] /= group_;
  require_shape("scales", input(1).shape, scales);
  add_output({input(1).dtype, shape});
}

Attributes DequantizeOp::attributes() const { return {{"group", group_}}; }

int64_t DequantizeOp::flops() const { return element_count(outputs()[0].shape); }

}  // namespace kingpost
