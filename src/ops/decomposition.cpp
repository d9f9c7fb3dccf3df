#include "ops/decomposition.h"

#include "base/dtype.h"
#include "ops/definition.h"

namespace kingpost {

std::vector<Value> decompose(OpCall call) {
  const Operator& definition = operator_named(call.name);
  if (!definition.in_f32) return definition.decompose(call);

  const DType stored = is_float(call.dtype()) ? call.dtype() : DType::f32;
  call.inputs.front() = as_type(call[0], DType::f32);
  for (Value& input : call.inputs) {
    if (input && is_float(input.type().dtype)) input = as_type(input, DType::f32);
  }
  std::vector<Value> results = definition.decompose(call);
  for (Value& result : results) {
    if (is_float(result.type().dtype)) result = as_type(result, stored);
  }
  return results;
}

Value as_type(const Value& x, DType dtype) { return x.type().dtype == dtype ? x : copy(x, dtype); }

Value part_of(const Value& x, int axis, int64_t begin, int64_t end) {
  return slice(x, {begin}, {end}, {axis});
}

Value along_axis(const Value& vector, int axis, int rank) {
  Dims shape;
  for (int each = 0; each < rank; ++each) {
    shape.push_back(each == axis ? vector.type().shape[0] : 1);
  }
  return reshape(vector, shape);
}

Value positions_along(const Value& x, int axis) {
  const Dims shape = x.type().shape;
  const DType dtype = shape[axis] < 1 << 22 ? DType::f32 : DType::i64;
  return along_axis(arange(x.graph(), 0, shape[axis], 1, dtype), axis, shape.rank());
}

}  // namespace kingpost
