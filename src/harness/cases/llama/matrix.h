// The f64 matrices of the Llama reference.
#pragma once

#include <vector>

#include "base/parallel.h"
#include "kingpost/source.h"
#include "models/weight_format.h"
#include "ops/reference/product.h"

namespace kingpost {

/// It starts as zeros.
class F64Matrix {
 public:
  F64Matrix(int64_t rows, int64_t columns)
      : rows_(rows), columns_(columns), values_(checked_mul(rows, stride())) {}

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  double* row(int64_t i) { return values_.data() + i * stride(); }
  /// The part from this element on.
  RowsOf from(int64_t i, int64_t j = 0) { return {row(i) + j, stride()}; }

 private:
  /// A power of two would put all the rows in one set of the cache.
  int64_t stride() const { return columns_ + 8; }

  int64_t rows_;
  int64_t columns_;
  std::vector<double> values_;
};

/// A weight of rank 1 or 2, whose rows are widened as they are needed.
struct StoredWeight {
  SourcePtr elements;
  /// Set if the elements are codes.
  SourcePtr scales;
  llama::Coding coding = llama::Coding::plain;

  int64_t rows() const;
  int64_t columns() const;
  void read(Range wanted_rows, RowsOf out) const;
};

/// c += a·bᵀ, for `a` of [rows, depth] and `b` of [columns, depth].
void add_product(RowsOf a, RowsOf b, RowsOf c, int64_t rows, int64_t columns, int64_t depth);

/// The rows of `x` from `first_row` on, times the weight's transpose.
F64Matrix times_weight(F64Matrix& x, int64_t first_row, const StoredWeight& weight,
                       Parallel& parallel);

/// What each thread of `times_weight` holds.
int64_t times_weight_scratch(int64_t depth);

}  // namespace kingpost
