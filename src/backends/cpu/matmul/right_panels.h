#pragma once

#include "backends/cpu/matmul/problem.h"
#include "backends/cpu/packing.h"

namespace kingpost::cpu {

/// One right operand of the tiled matmul, as the micro-kernel's panels. Depths count words, which
/// are pairs of bf16 if the problem `has_pairs`.
class RightPanels {
 public:
  RightPanels(const MatmulProblem& p, const Factor& factor, const Routines& routines)
      : p_(p), factor_(factor), routines_(routines) {}

  /// Whether it is a constant that is laid out once, when compiling.
  bool is_packed() const { return factor_.is_packable(); }
  int64_t packed_bytes() const;
  void load(Cpu& cpu);

  /// The whole operand, if it is packed and needs no widening. Otherwise null.
  const float* ready() const;
  /// A row of a packed panel, which starts at that column.
  In packed_at(int64_t column, int64_t depth) const;

  /// Writes a block of one matrix of the batch as panels that lie end to end.
  void pack(const Launch& launch, int64_t matrix, Range columns, Range depth, float* out) const;

  /// With pairs, the least size of an element that is not zero in panels from `pack`. For a
  /// packed constant it is the least of all, which is known already.
  float least_in(const float* panels, int64_t columns, int64_t depth) const;

  /// Turns finished sums of products with the panels into those with the operand.
  void restore_scale(const Product& product) const;

  /// The memory that a block is read from.
  Region source(const Launch& launch, int64_t matrix, Range columns, Range depth) const;

 private:
  DType packed_type() const { return p_.has_pairs ? DType::f32 : factor_.slot.dtype; }
  Mxfp4Rows mxfp4_block_at(const Launch& launch, Range columns, Range depth) const;

  const MatmulProblem& p_;
  const Factor& factor_;
  const Routines& routines_;
  std::shared_ptr<const Buffer> packed_;
  float least_packed_ = 0;
};

}  // namespace kingpost::cpu
