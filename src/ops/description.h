// What is said of an operator in words, from which everything but its arithmetic is made.
#pragma once

#include <string_view>

namespace kingpost {

struct Description {
  /// `name(inputs; attributes)`, as in `take(x:any, indices:index; axis=0)`.
  ///
  /// An input is a float unless its kind follows a colon: `any`, `index` (i32 or i64), `mask` (bool
  /// or a float), `bool`, `u8` or `i32`. A last `?` makes it optional, and `...` stands for one or
  /// more.
  ///
  /// An attribute has a default that shows its kind: `false`, `1`, `1.0`, `none` or `[]`. Without
  /// one, its kind follows a colon: `int`, `ints`, `real`, `number` (an integer, or a real that may
  /// be infinite) or `dtype`. It is then required, unless `?` follows.
  std::string_view signature{};
  /// One line, for the manual's table and Python's help.
  std::string_view summary{};
  /// Cases for the tests, parted by `|`. The first is also the operator's one-line suite.
  ///
  /// In `x[M,N] indices:i64[M,3]~0..N; axis=1`, a capital letter is a size, an input without a type
  /// takes that of the case, and `~` gives the range of its draws. With no inputs written, each
  /// that is required is `[M,N]`.
  std::string_view samples{};
  /// A Python expression of `torch`, `F`, and the inputs and attributes by name. It may use
  /// the helpers in python/kingpost_worker/peers/pytorch/vocabulary.py.
  std::string_view torch{};
  /// The ONNX operator that is the same, if there is one, in the form
  /// `LeakyRelu(x; alpha=negative_slope)`. A bare name takes the inputs and attributes as they are.
  /// An attribute among the inputs, as in `ReduceSum(x, axis; ...)`, becomes a list of i64.
  std::string_view onnx{};

  constexpr std::string_view name() const { return signature.substr(0, signature.find('(')); }
};

}  // namespace kingpost
