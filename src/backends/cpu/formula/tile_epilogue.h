#pragma once

#include <functional>
#include <optional>

#include "backends/cpu/cpu.h"

namespace kingpost::cpu {

/// An epilogue that the register tile applies to its sums before it stores them: see `Finishing`.
class TileEpilogue {
 public:
  /// How far apart an addend's rows are: 0 for a bias. Empty unless its columns are consecutive.
  using PitchOf = std::function<std::optional<int64_t>(const Operand&)>;

  /// Empty unless the task's epilogue is one, in f32.
  static std::optional<TileEpilogue> from(const Task& task, const PitchOf& pitch_of);
  /// The same for a dense matrix with this many columns, which takes no scale.
  static std::optional<TileEpilogue> from(const Task& task, int64_t columns);

  /// For the rows and columns from these on.
  Finishing at(const Launch& launch, int64_t row, int64_t column) const;
  bool has_residual() const { return bounds_.pitch != 0; }

 private:
  /// Each returns false if there is no place for it.
  bool add(const Task& task, const Expression::Term& addend, const PitchOf& pitch_of);
  bool scale(const Task& task, const Expression::Term& factor, const PitchOf& pitch_of);
  bool clamp(const Expression::Term* low, const Expression::Term* high);

  Slot scale_, bias_, before_, after_;
  bool clamps_ = false;
  Finishing bounds_;
};

}  // namespace kingpost::cpu
