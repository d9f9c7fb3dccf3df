#pragma once

#include "backends/cpu/cpu.h"
#include "ops/model_parts/quantized.h"

namespace kingpost::cpu {

/// A `CodedMatrix` among a task's operands, as panels of `GroupLayout`. Constants are laid out
/// once, and shared by all that read them. Any other is laid out in each run.
class CodedPanels {
 public:
  /// `operands` are the codes, the scales, and the zeros or -1.
  CodedPanels(const Task& task, const CodedMatrix& matrix, std::array<int, 3> operands,
              const ByteRoutines& routines);

  const GroupLayout& layout() const { return layout_; }
  int64_t count() const { return ceil_div(matrix_.rows, width_); }
  int64_t panel_bytes() const { return layout_.bytes() * width_; }
  int64_t bytes() const { return checked_mul(count(), panel_bytes()); }

  bool is_constant() const { return sources_[0] != nullptr; }
  bool packs(int operand) const;
  void load(Cpu& cpu);
  const std::uint8_t* constant() const { return pointer<std::uint8_t>(packed_->address()); }

  void lay_out(const Launch& launch, int64_t panel, std::uint8_t* all) const;
  /// One row of a matrix that has no zeros, from the constant or else the operands.
  void read_row(const Launch& launch, int64_t row, float* out) const;

 private:
  using Rows = std::array<const std::uint8_t*, 3>;

  /// The bytes of one row of each part.
  std::array<int64_t, 3> row_bytes() const;
  Rows rows_at(const Launch& launch, int64_t row) const;
  void write_panel(const Rows& rows, int64_t panel, std::uint8_t* all) const;

  CodedMatrix matrix_;
  int64_t width_;
  GroupLayout layout_;
  std::array<Slot, 3> slots_;
  std::array<SourcePtr, 3> sources_;
  std::shared_ptr<const Buffer> packed_;
};

}  // namespace kingpost::cpu
