// The maps and reductions of a task, as one formula.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "base/dtype.h"
#include "ops/primitives/reduction.h"
#include "ops/scalar/function.h"

namespace kingpost {

/// A formula over the elements of `shape`. Its value is that of the last term.
///
/// A term is a real, held in f32, or an integer, held in 64 bits. Bool is a real, 0 or 1. The
/// arguments of a term are of its own sort, except that `copy` converts between the two.
struct Expression {
  struct Term {
    enum class Kind : std::uint8_t {
      operand,  ///< The task's operand `index`, broadcast.
      result,   ///< The result of the task's operator `index`, in row-major order.
      literal,  ///< `real` or `whole`.
      apply,    ///< `function` of the arguments.
      reduce,   ///< `reduction` of the first argument over the reduced axes, broadcast back.
    };
    Kind kind = Kind::apply;
    /// An operand's own type. Any other integer is wrapped to this type, and any other real is f32
    /// unless it is a `copy` that rounds to 16 bits.
    DType dtype = DType::f32;
    int index = -1;
    Function function{};
    Reduction reduction{};
    /// Earlier terms, and then -1.
    std::array<int, most_arguments> arguments{-1, -1, -1};
    float real = 0;
    int64_t whole = 0;

    bool is_integer() const { return kingpost::is_integer(dtype); }
  };

  /// A term that is also one of the task's outputs.
  struct Kept {
    int term = 0;
    int output = 0;
  };

  Dims shape{};
  /// `shape`, with 1 for each axis that the reductions are over. They all have the same axes, and
  /// at least two elements. Each of the task's outputs has one of these two shapes.
  Dims reduced_shape{};
  std::vector<Term> terms{};
  std::vector<Kept> kept{};

  bool empty() const { return terms.empty(); }
  bool reduces() const { return reduced_shape != shape; }
  bool has_integers() const { return std::ranges::any_of(terms, &Term::is_integer); }
};

}  // namespace kingpost
