#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/formula/grids.h"
#include "backends/cpu/formula/register_program.h"
#include "runtime/expression.h"

namespace kingpost::cpu {

/// Some terms of an expression, ready to be evaluated on blocks of rows and columns.
///
/// Memory is passed over once, and what is broadcast along the rows or the columns is read where it
/// lies. Long runs of floats are worked out in registers. Anything else goes one term at a time
/// over the whole block, through buffers that stay in L1.
class BlockProgram {
 public:
  static constexpr int most_terms = 96;

  /// It computes the `sinks`. The caller gives the operands, the results, and the terms in `known`.
  /// A sink that is a reduction, and not known, is combined with the totals that its grid points
  /// to, which are f64 or i64.
  BlockProgram(const Routines& routines, const Expression& expression,
               const std::vector<int>& sinks, const std::vector<int>& known = {});

  /// The terms that the caller must give.
  const std::vector<int>& sources() const { return sources_; }
  /// The most elements that a block may have, and how many suit one with rows of this length.
  int64_t capacity() const { return capacity_; }
  int64_t best_size(int64_t columns) const;
  /// A rough cost for each element.
  double cycles() const { return cycles_; }

  /// `ports` has a grid for each source, and then for each sink. The last sink may be where a
  /// source is.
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
    DType held = DType::f32;  ///< In its buffer.
    int value = 0;
    int arity = 0;
    /// A source's or a sink's. A result goes straight to its sink if that is all that it is for.
    int port = -1;
    int buffer = 0;
  };

  class Compiler;

  // Each has a buffer that it may use, and may have a sink for its result.
  const Grid* loaded(const Grid& source, Grid& buffer, int64_t rows, int64_t columns) const;
  void convert(const Term& term, const Grid& x, const Grid& buffer, const Grid* sink, int64_t rows,
               int64_t columns) const;
  void map(const Term& term, const Grid* const* values, const Grid& buffer, const Grid* sink,
           int64_t rows, int64_t columns) const;
  void reduce(const Term& term, const Grid& x, const Grid& buffer, const Grid& totals, int64_t rows,
              int64_t columns) const;

  const Routines& routines_;
  std::vector<int> sources_;
  /// Those for the sources come first.
  std::vector<Instruction> instructions_;
  std::optional<RegisterProgram> in_registers_;
  /// Whether a source is never read where it lies.
  bool converts_sources_ = false;
  int64_t capacity_ = 0;
  int64_t buffer_bytes_ = 0;
  int passes_ = 0;
  double cycles_ = 0;
};

}  // namespace kingpost::cpu
