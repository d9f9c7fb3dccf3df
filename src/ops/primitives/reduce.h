// The operators that combine the elements of each line: reductions, scans and sorting.
#pragma once

#include "ops/op.h"
#include "ops/primitives/reduction.h"

namespace kingpost {

std::string_view reduction_name(Reduction reduction);

/// An operator of (x) that gives one element for each line along the attribute `axis`, which is one
/// axis, several or all.
class AlongAxesOp : public Op {
 public:
  /// For each axis of x, 1 if the lines run along it and otherwise 0.
  const Dims& axes() const { return axes_; }
  /// x's shape with 1 for those axes.
  const Dims& reduced_shape() const { return reduced_shape_; }
  int64_t line_length() const { return line_length_; }

  int64_t flops() const override;
  double reference_scratch(int threads) const override;

 protected:
  AlongAxesOp(std::string_view name, InputTypes inputs, const Attributes& attributes, DType dtype,
              bool has_identity);

 private:
  Dims axes_, reduced_shape_;
  int64_t line_length_ = 1;
};

/// The primitive `reduce`, named `sum`, `prod`, `max` or `min`. Floats are combined in f32 or
/// better. The sum or product of integers or bool is i64. In a graph, it has lines, and they have
/// at least two elements.
class ReduceOp final : public AlongAxesOp {
 public:
  ReduceOp(std::string_view name, const InputTypes& inputs, const Attributes& attributes);

  Reduction reduction() const { return reduction_; }

  void reference(ReferenceCall& call) const override;

 private:
  Reduction reduction_;
};

/// `argmax` or `argmin`: the i64 place of the first such element, or of the first NaN. It runs as
/// two reductions.
class ArgReduceOp final : public AlongAxesOp {
 public:
  ArgReduceOp(std::string_view name, InputTypes inputs, const Attributes& attributes)
      : AlongAxesOp(name, std::move(inputs), attributes, DType::i64, false) {}

  bool is_composite() const override { return true; }
  void reference(ReferenceCall& call) const override;
};

/// A tensor seen as [outer, length, inner], with its lines along the middle axis.
struct AxisLines {
  AxisLines(const Dims& shape, int axis);

  int64_t outer, length, inner;
};

/// The primitive `scan`, named `cumsum` or `cumprod`: element i combines those up to i. The result
/// is typed as `ReduceOp`'s.
class CumulativeOp final : public Op {
 public:
  CumulativeOp(std::string_view name, InputTypes inputs, const Attributes& attributes);

  /// `sum` or `prod`.
  Reduction reduction() const { return name() == "cumsum" ? Reduction::sum : Reduction::prod; }
  int axis() const { return axis_; }

  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;

 private:
  int axis_;
};

/// The primitive `sort`, named `top_k`: the k greatest or least elements of each line in order, and
/// their i64 places. Equal elements keep their order, and NaN is the greatest.
class TopKOp final : public Op {
 public:
  TopKOp(InputTypes inputs, const Attributes& attributes);

  int axis() const { return axis_; }
  int64_t k() const { return outputs()[0].shape[axis_]; }
  bool largest() const { return largest_; }

  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;

 private:
  int axis_;
  bool largest_;
};

}  // namespace kingpost
