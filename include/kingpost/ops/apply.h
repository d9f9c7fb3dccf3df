// What the typed functions of the operators are made of.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "kingpost/graph.h"

namespace kingpost {

/// A number, which stays an integer or a bool if it is one.
struct Scalar {
  template <class T>
  requires std::is_arithmetic_v<T> Scalar(T number) {
    using Held = std::conditional_t<std::is_floating_point_v<T>, double, std::int64_t>;
    value = static_cast<std::conditional_t<std::is_same_v<T, bool>, bool, Held>>(number);
  }
  Scalar(Attribute number) : value(std::move(number)) {}

  Attribute value;
};

/// A number stands for a constant with no dimensions, which takes the type of the tensors that it
/// meets if it is of their sort: `x * 0.5` is bf16 if x is.
struct ValueOrNumber {
  ValueOrNumber() = default;
  ValueOrNumber(Value tensor) : value(std::move(tensor)) {}
  template <class T>
  requires std::is_arithmetic_v<T> ValueOrNumber(T given) : number(given) {}

  Value value{};
  std::optional<Scalar> number{};
};

/// One axis, several, or none, which stands for all.
struct Axes {
  Axes() = default;
  Axes(std::int64_t axis) : list{axis} {}
  Axes(std::initializer_list<std::int64_t> axes) : list(axes) {}
  Axes(std::vector<std::int64_t> axes) : list(std::move(axes)) {}

  std::vector<std::int64_t> list{};
};

/// `Graph::apply`, in the graph of the inputs. At least one of them must be a Value.
std::vector<Value> apply_op_all(std::string_view op, const std::vector<ValueOrNumber>& inputs,
                                const Attributes& attributes = {});
/// Its first result.
Value apply_op(std::string_view op, const std::vector<ValueOrNumber>& inputs,
               const Attributes& attributes = {});

/// The attributes, and one more if it is given.
Attributes with_dtype(std::optional<DType> dtype, Attributes attributes = {});
Attributes with_axis(std::optional<std::int64_t> axis, Attributes attributes = {});

}  // namespace kingpost
