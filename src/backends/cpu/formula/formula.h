#pragma once

#include <span>
#include <vector>

#include "backends/cpu/cpu.h"
#include "backends/cpu/formula/block_program.h"

namespace kingpost::cpu {

/// An expression of maps, ready to be evaluated on any range of its elements in row-major order: a
/// kernel by itself, or a stage of another.
class Formula {
 public:
  /// Whether the expression is short enough, and its operands can be read in order.
  static bool accepts(const Task& task, const Expression& expression);

  Formula(const Routines& routines, const Task& task, const Expression& expression);

  bool empty() const { return !program_; }
  /// Whether its broadcasts leave so few elements in the last two axes that each block is small.
  static bool has_small_blocks(const Task& task, const Expression& expression);

  /// A rough cost for each element.
  double cycles() const { return program_ ? program_->cycles() : 0; }

  /// The first operand that is not broadcast, or null.
  In dense_operand(const Launch& launch) const;

  /// Writes the elements [first, first + count) to `out`, and to the outputs that the expression
  /// keeps. `results` has the same elements of the task's operators, and `out` may be one of them.
  /// An empty formula copies the first.
  void evaluate(const Launch& launch, int64_t first, int64_t count,
                std::span<const float* const> results, Out out) const;
  /// The same for some columns of `rows` rows of the output, which are `row_length` long. Those of
  /// the results are `result_pitch` apart.
  struct Block {
    int64_t first, rows, columns, row_length, result_pitch;
  };
  void evaluate(const Launch& launch, const Block& block, std::span<const float* const> results,
                Out out) const;

 private:
  /// Where one of the program's grids comes from.
  struct Port {
    enum class Kind : std::uint8_t { operand, result, kept };
    Kind kind = Kind::operand;
    int index = 0;
    /// For what is kept, only the type counts.
    Slot slot{};
  };

  /// For a block that does not wrap, and that has the program's best size at most.
  void run(const Launch& launch, const Dims& index, const Block& block,
           std::span<const float* const> results, int64_t result_offset, Out out) const;

  const Routines& routines_;
  std::optional<BlockProgram> program_;
  /// All but the last, which is `out`.
  std::vector<Port> ports_;
  /// The expression's shape with its axes merged, and each port's strides for that.
  Dims shape_;
  std::vector<Dims> strides_;
};

}  // namespace kingpost::cpu
