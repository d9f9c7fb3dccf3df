#include "ops/primitives/elementwise.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"
#include "ops/definition.h"

namespace kingpost {
namespace {

int sort_of(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

/// Of two types of one sort.
DType wider_type(DType a, DType b) {
  if (a == b) return a;
  if (is_float(a)) return DType::f32;
  return a == DType::i64 || b == DType::i64 ? DType::i64 : DType::i32;
}

DType checked_common_type(Typing typing, DType promoted) {
  if (typing == Typing::real && !is_float(promoted)) return DType::f32;
  if (typing == Typing::arithmetic && promoted == DType::boolean) {
    reject("it takes numbers, so bool must first be converted with copy");
  }
  if (typing == Typing::bitwise && is_float(promoted)) {
    reject("it takes integers or bool, not {}", dtype_name(promoted));
  }
  return promoted;
}

}  // namespace

DType promoted_type(std::span<const TensorType> types) {
  const auto say = [](const TensorType& type) {
    return 2 * sort_of(type.dtype) + (type.shape.rank() > 0 ? 1 : 0);
  };
  const TensorType& leader = *std::ranges::max_element(types, {}, say);
  DType dtype = leader.dtype;
  for (const TensorType& type : types) {
    if (say(type) == say(leader)) dtype = wider_type(dtype, type.dtype);
  }
  return dtype;
}

ElementwiseOp::ElementwiseOp(std::string_view name, InputTypes inputs, const Attributes& attributes,
                             Function function)
    : Op(name, std::move(inputs), attributes), function_(function) {
  const Typing typing = traits_of(function).typing;
  Dims shape;
  std::vector<TensorType> types;
  for (const std::optional<TensorType>& type : this->inputs()) {
    if (!type) continue;
    const std::optional<Dims> both = broadcast_shapes(shape, type->shape);
    if (!both) reject("the shapes do not broadcast");
    shape = *both;
    types.push_back(*type);
  }
  common_type_ = checked_common_type(typing, promoted_type(types));
  for (const AttributeRule& rule : operator_named(name).signature.attributes) {
    if (rule.kind != AttributeRule::Kind::real) continue;
    parameters_.push_back(real_attribute(attributes, rule.name).value());
  }
  const DType usual = typing == Typing::comparison ? DType::boolean : common_type_;
  add_output({any_dtype_attribute(attributes).value_or(usual), shape});
}

int64_t ElementwiseOp::flops() const {
  return checked_mul(traits_of(function_).flops, element_count(outputs()[0].shape));
}

}  // namespace kingpost
