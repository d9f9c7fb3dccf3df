#pragma once

#include "base/layout.h"
#include "base/shape.h"
#include "ops/op.h"

namespace kingpost {

/// The primitive `view`: elements of (x), of any type, at other strides. It moves nothing where
/// the next kernel can read by those.
class ViewOp final : public Op {
 public:
  ViewOp(std::string_view name, InputTypes inputs, const Attributes& attributes, const Dims& shape,
         const Layout& layout)
      : Op(name, std::move(inputs), attributes), layout_(layout) {
    add_output({input(0).dtype, shape});
  }

  /// In a dense x.
  const Layout& layout() const { return layout_; }

  /// Whether it has every element of x once.
  bool is_permutation() const {
    const Dims& shape = outputs()[0].shape;
    return element_count(shape) == element_count(input(0).shape) &&
           kingpost::is_permutation(shape, layout_.strides);
  }
  /// Whether they are in the same order too.
  bool is_reshape() const {
    return is_permutation() && is_dense(outputs()[0].shape, layout_.strides);
  }

  int64_t flops() const override { return 0; }
  void reference(ReferenceCall& call) const override;
  bool reference_in_place() const override { return is_reshape(); }

 private:
  Layout layout_;
};

}  // namespace kingpost
