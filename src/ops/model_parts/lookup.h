#pragma once

#include "ops/op.h"

namespace kingpost {

/// The rows of (table), of any type, that the i32 (indices) name. A table [rows, ...] and indices
/// [n...] give [n..., ...]. An index outside the table is an error of the run.
class LookupOp final : public Op {
 public:
  LookupOp(InputTypes inputs, const Attributes& attributes);

  int64_t rows() const { return input(0).shape[0]; }
  int64_t row_length() const;
  /// Throws unless the table has this row.
  void check_index(int64_t index) const;

  Attributes attributes() const override;
  int64_t flops() const override { return 0; }
  void reference(ReferenceCall& call) const override;
};

}  // namespace kingpost
