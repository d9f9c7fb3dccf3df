#pragma once

#include <span>

#include "ops/op.h"
#include "ops/scalar/function.h"

namespace kingpost {

/// The type that holds them all, by PyTorch's rules: floats beat integers, which beat bool, and
/// within one sort a tensor of no dimensions has no say against one that has some.
DType promoted_type(std::span<const TensorType> types);

/// The primitive `map`: a scalar function of inputs that broadcast, and then of its attributes.
class ElementwiseOp final : public Op {
 public:
  ElementwiseOp(std::string_view name, InputTypes inputs, const Attributes& attributes,
                Function function);

  Function function() const { return function_; }
  /// The type to which the inputs are promoted.
  DType common_type() const { return common_type_; }
  /// The function's arguments after the inputs.
  const std::vector<double>& parameters() const { return parameters_; }

  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;
  bool reference_in_place() const override { return true; }

 private:
  Function function_;
  DType common_type_ = DType::f32;
  std::vector<double> parameters_;
};

/// Whether the operator maps this function.
inline bool applies(const Op& op, Function function) {
  const auto* map = dynamic_cast<const ElementwiseOp*>(&op);
  return map != nullptr && map->function() == function;
}

}  // namespace kingpost
