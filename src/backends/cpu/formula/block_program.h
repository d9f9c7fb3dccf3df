#pragma once

#include <vector>

#include "backends/cpu/formula/grids.h"
#include "runtime/expression.h"

namespace kingpost::cpu {

/// Some terms of an expression, ready to be evaluated on blocks of rows and columns.
///
/// It takes one term at a time over the whole block, through buffers that stay in L1. So memory is
/// passed over once, and choosing what to do next is paid for once in hundreds of elements. What is
/// broadcast along the rows or the columns is read where it lies.
class BlockProgram {
 public:
  static constexpr int most_terms = 96;

  /// It computes the `sinks`. The caller gives the operands, the results, and the terms in `known`.
  /// A sink that is a reduction, and not known, is combined with the totals that its grid points to,
  /// which are f64 or i64.
  BlockProgram(const Routines& routines, const Expression& expression, const std::vector<int>& sinks,
               const std::vector<int>& known = {});

  /// The terms that the caller must give.
  const std::vector<int>& sources() const { return sources_; }
  /// The most elements that a block may have, and how many suit it best.
  int64_t capacity() const { return capacity_; }
  int64_t best_size() const;
  /// A rough cost for each element.
  double cycles() const { return cycles_; }

  /// `ports` has a grid for each source, and then for each sink. The last sink may be where a source
  /// is.
  void run(const Grid* ports, int64_t rows, int64_t columns) const;

 private:
  using Term = Expression::Term;

  /// Values are numbered as the terms are.
  struct Instruction {
    enum class Code : std::uint8_t {
      take,     ///< A source, as it lies.
      load,     ///< A source, in a form that the routines can read.
      literal,  ///< The number in `term`.
      convert,
      map,
      store,
      reduce,
    };
    Code code = Code::map;
    Term term{};
    int value = 0;
    int arity = 0;
    /// A source's or a sink's. A result goes straight to its sink if that is all that it is for.
    int port = -1;
    int buffer = 0;
  };

  class Compiler;

  Grid loaded(const Grid& source, const Grid& buffer, int64_t rows, int64_t columns) const;
  void map(const Instruction& instruction, const Grid* values, const Grid& out, int64_t rows, int64_t columns) const;
  void reduce(const Term& term, Grid x, const Grid& buffer, const Grid& totals, int64_t rows, int64_t columns) const;

  const Routines& routines_;
  std::vector<int> sources_;
  std::vector<Instruction> instructions_;
  int64_t capacity_ = 0;
  int64_t buffer_bytes_ = 0;
  int passes_ = 0;
  double cycles_ = 0;
};

}  // namespace kingpost::cpu
