#pragma once

#include "ops/reference/call.h"

namespace kingpost {

/// A path through a tensor: position p of `shape`, in row-major order, is the element at
/// `offset` plus p's index times `strides`. It expresses broadcasts, transposes and slices.
class Walk {
 public:
  Walk(const Dims& shape, const Dims& strides, int64_t offset = 0);

  /// Visits a dense tensor of shape `own` as if it had the shape `target`.
  static Walk broadcast(const Dims& own, const Dims& target);
  /// Visits one line after another. A line runs along the axes for which `along` has 1.
  static Walk by_lines(const Dims& shape, const Dims& strides, const Dims& along);

  void read(const ReferenceOperand& operand, Range positions, EstimateBuffer& buffer) const;
  void write(const ReferenceTensor& tensor, Range positions, const EstimateBuffer& buffer) const;
  /// Keeps the sigmas as they are, so that what is exact stays so.
  void write_moved(const ReferenceTensor& tensor, Range positions,
                   const EstimateBuffer& buffer) const;

 private:
  /// The longest run that starts at `position` and ends no later than `end`.
  ElementRun run_at(int64_t position, int64_t end) const;

  Dims shape_;
  Dims strides_;
  int64_t offset_;
};

}  // namespace kingpost
