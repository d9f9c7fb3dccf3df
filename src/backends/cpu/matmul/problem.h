// What the matmul kernels share: a task's operands as strided matrices, and its fused stages.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/formula/formula.h"
#include "backends/cpu/mxfp4/operand.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/rows/row_function.h"

namespace kingpost::cpu {

/// A batch of matrices. The outer axis is the one that survives into the product: the rows of the
/// left operand, or the columns of the right.
struct Factor {
  Slot slot;
  Dims batch_strides;
  int64_t outer_stride = 0;
  int64_t depth_stride = 0;
  /// Whether no other part of the task reads it.
  bool is_read_once = false;
  /// Set for a constant that is read once.
  SourcePtr constant;
  /// Set for a right operand in MXFP4, which is read where it lies, constant or not.
  std::optional<Mxfp4Slots> mxfp4;

  /// Whether every matrix of the batch is the same one.
  bool is_shared() const;
  /// Whether it can be laid out once, when compiling.
  bool is_packable() const { return constant && is_shared(); }
  /// Whether the tiles can then read it as it is.
  bool is_ready() const { return is_packable() && slot.dtype == DType::f32; }
};

/// out[batch][rows][columns] = after(epilogue(left * right for each of the rights)), where the
/// rows of left may come from a prologue and a row function.
struct MatmulProblem {
  /// What the kernels that are built on this can do.
  static constexpr Features features = feature::gaps | feature::reshapes | feature::kept_epilogue;

  /// Empty unless the task is one or two matmuls whose strides and fused stages the kernels take.
  static std::optional<MatmulProblem> from(const Task& task, const Routines& routines);

  Dims batch;
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Factor left;
  std::vector<Factor> rights;
  DType dtype = DType::f32;
  /// Whether tiles multiply pairs of bf16, and need not widen them.
  bool has_pairs = false;

  std::optional<Formula> prologue;
  std::optional<RowFunction> before;
  std::optional<Formula> epilogue;  ///< Always set, though it may be empty.
  std::optional<RowFunction> after;

  bool computes_left() const { return prologue || before; }
  /// Whether an operand is a right matrix and nothing else.
  bool is_only_right(int operand) const;
  /// The depth, in the words that a tile steps through.
  int64_t words() const { return has_pairs ? ceil_div(depth, 2) : depth; }

  /// How to multiply a product's strips of a by panels whose least element is `least_b`.
  Pairs pairing(const Routines& routines, const Product& product, float least_b) const;

  /// The first element of one matrix of the batch.
  In matrix(const Launch& launch, const Factor& factor, int64_t index) const;
  Strided strided(const Launch& launch, const Factor& factor, int64_t index) const;

  /// Writes one row of the left operand in f32. That operand's rows must be consecutive in memory,
  /// unless they are computed.
  void read_left_row(const Routines& routines, const Launch& launch, int64_t index, int64_t row,
                     float* out) const;
};

}  // namespace kingpost::cpu
