// A scalar function, as everything but the code that evaluates it sees one. table.h has them all.
#pragma once

#include <cstdint>

#include "ops/description.h"

namespace kingpost {

/// A place in the table.
enum class Function : std::uint8_t {};

inline constexpr int most_arguments = 3;

/// Which types a function takes and gives. The operands are first promoted to one type.
enum class Typing : std::uint8_t {
  real,        ///< Integers and bool become f32.
  arithmetic,  ///< Floats and integers, which it keeps.
  closed,      ///< The same, and bool too.
  bitwise,     ///< Integers and bool. Its float body serves bool, as 0 and 1.
  comparison,  ///< Anything, and gives bool.
  selection,   ///< A bool, and then as `closed`.
};

struct FunctionTraits {
  /// The attributes, which must be reals, are its last arguments. With no summary, the function
  /// is no operator by itself, and a definition elsewhere uses it.
  Description description{};
  Typing typing = Typing::real;
  /// The most that an honest f32 kernel may be off, in units in the last place of the result, and
  /// of each argument.
  double ulps = 0;
  double argument_ulps = 0;
  /// The same in those of 1, where the usual formula subtracts from 1 or 1 from something.
  double absolute_ulps = 0;
  /// Roughly what one vector takes.
  int cycles = 2;
  int flops = 1;
};

const FunctionTraits& traits_of(Function function);
/// Its inputs and attributes together.
int arity_of(Function function);

}  // namespace kingpost
