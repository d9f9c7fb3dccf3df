// The order in which an expression with reductions is worked through.
#pragma once

#include <vector>

#include "backends/cpu/formula/block_program.h"
#include "ops/primitives/reduction.h"
#include "runtime/task.h"

namespace kingpost::cpu {

/// A term has an element for each of the expression's, or one for each line: a reduction does, and
/// so does whatever is made only of those. Such a term is *held*, in a slot beside its lines.
///
/// Each pass goes over all the elements of some lines, and ends with more reductions known. A term
/// that two passes need is computed in both, unless it is costly and an output, which is read back.
struct ChainPasses {
  /// Where one of a program's grids is.
  struct Port {
    enum class Kind : std::uint8_t {
      operand,
      output,
      held,    ///< In f32 or i64.
      totals,  ///< Those of a reduction that is not finished, in f64 or i64.
    };
    Kind kind = Kind::operand;
    /// That of the operand, the output or the slot.
    int index = 0;
    DType dtype = DType::f32;
  };

  struct Stage {
    BlockProgram program;
    std::vector<Port> ports;
  };

  struct Total {
    Reduction reduction{};
    bool is_integer = false;
    int totals_slot = 0;
    int held_slot = 0;
  };

  struct Pass {
    /// Over the lines, for what the pass needs held.
    Stage before;
    Stage over_elements;
    std::vector<Total> totals;
  };

  ChainPasses(const Routines& routines, const Task& task);

  std::vector<Pass> passes;
  /// Over the lines, for the outputs that have an element for each. Always set.
  std::optional<Stage> after;
  int slots = 0;
  bool reads_outputs = false;
};

}  // namespace kingpost::cpu
