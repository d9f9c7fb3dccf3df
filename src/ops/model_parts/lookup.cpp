#include "ops/model_parts/lookup.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {

LookupOp::LookupOp(InputTypes inputs, const Attributes& attributes)
    : Op("lookup", std::move(inputs)) {
  const TensorType& table = input(0);
  if (table.shape.rank() == 0) reject("table must have an axis of rows");
  const std::optional<DType> dtype = dtype_attribute(attributes);
  if (dtype && !is_float(table.dtype)) {
    reject("a table of {} cannot be converted to {}", dtype_name(table.dtype), dtype_name(*dtype));
  }
  Dims shape = input(1).shape;
  for (int axis = 1; axis < table.shape.rank(); ++axis) shape.push_back(table.shape[axis]);
  add_output({dtype.value_or(table.dtype), shape});
}

int64_t LookupOp::row_length() const {
  return element_count(slice(input(0).shape, 1, input(0).shape.rank()));
}

void LookupOp::check_index(int64_t index) const {
  if (index < 0 || index >= rows()) {
    reject("lookup: index {} is outside the table's {} rows", index, rows());
  }
}

Attributes LookupOp::attributes() const {
  if (!is_float(input(0).dtype)) return {};
  return {{"dtype", std::string(dtype_name(outputs()[0].dtype))}};
}

}  // namespace kingpost
