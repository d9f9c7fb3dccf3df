// The primitives that move elements to or from places that a tensor of indices names.
#pragma once

#include "ops/op.h"

namespace kingpost {

/// An operator of (x, indices, ...) of one rank. Off `axis` they broadcast, and along it each index
/// names a place in x. A negative one counts from the end, and one outside is an error of the run.
class AlongIndicesOp : public Op {
 public:
  int axis() const { return axis_; }
  /// The shape of the indices, once they are broadcast.
  const Dims& index_shape() const { return index_shape_; }
  /// The place that an index names. Throws if there is none.
  int64_t place_of(int64_t index) const {
    const int64_t place = index < 0 ? index + length_ : index;
    if (place < 0 || place >= length_) refuse(index);
    return place;
  }

  int64_t flops() const override { return 0; }

 protected:
  AlongIndicesOp(std::string_view name, InputTypes inputs, const Attributes& attributes);

 private:
  [[noreturn]] void refuse(int64_t index) const;

  int axis_;
  int64_t length_;
  Dims index_shape_;
};

/// The primitive `gather`, named `take_along_axis`. The result has `index_shape`.
class TakeOp final : public AlongIndicesOp {
 public:
  TakeOp(InputTypes inputs, const Attributes& attributes);

  void reference(ReferenceCall& call) const override;
};

/// The primitive `scatter`, named `put_along_axis`, of (x, indices, values): x, with the values put
/// in, one after another along the axis. They have x's type, and broadcast to `index_shape`.
class PutOp final : public AlongIndicesOp {
 public:
  PutOp(InputTypes inputs, const Attributes& attributes);

  /// Whether a value is added to what is there, and does not replace it.
  bool adds() const { return adds_; }

  void reference(ReferenceCall& call) const override;

 private:
  bool adds_;
};

}  // namespace kingpost
