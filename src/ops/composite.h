#pragma once

#include "ops/op.h"

namespace kingpost {

/// An operator that is nothing but its decomposition, which it holds as a graph of its own.
class CompositeOp final : public Op {
 public:
  CompositeOp(std::string_view name, InputTypes inputs, const Attributes& attributes);

  bool is_composite() const override { return true; }
  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;

  /// Its inputs are those of the operator that are not left out. Each output is a reshape, to its
  /// own shape, of a result.
  const Graph& body() const { return body_; }

 private:
  Graph body_;
};

}  // namespace kingpost
