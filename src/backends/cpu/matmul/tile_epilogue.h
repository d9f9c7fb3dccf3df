#pragma once

#include <optional>

#include "backends/cpu/cpu.h"

namespace kingpost::cpu {

/// An epilogue that the register tile applies to its sums before it stores them: see `Finishing`.
class TileEpilogue {
 public:
  /// Empty unless the task's epilogue is one, in f32, for a product with this many columns.
  static std::optional<TileEpilogue> from(const Task& task, int64_t columns);

  /// For the rows from the element at `position` on, which is in this column.
  Finishing at(const Launch& launch, int64_t position, int64_t column) const;

 private:
  /// Each returns false if there is no place for it.
  bool add(const Task& task, const Expression::Term& addend);
  bool clamp(const Expression::Term* low, const Expression::Term* high);

  int64_t columns_ = 0;
  Slot bias_, before_, after_;
  bool clamps_ = false;
  Finishing bounds_;
};

}  // namespace kingpost::cpu
