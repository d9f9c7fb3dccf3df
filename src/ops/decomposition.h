// Writing an operator in terms of others, with the functions of kingpost/ops.h.
#pragma once

#include <vector>

#include "kingpost/ops.h"
#include "ops/arguments.h"

namespace kingpost {

/// What an operator is applied to.
struct OpCall {
  std::string_view name;
  Graph graph;
  /// An optional one that is left out is empty.
  std::vector<Value> inputs;
  /// With their defaults.
  Attributes attributes;

  const Value& operator[](std::size_t index) const { return inputs.at(index); }
  Dims shape(std::size_t index = 0) const { return inputs.at(index).type().shape; }
  DType dtype(std::size_t index = 0) const { return inputs.at(index).type().dtype; }

  bool has(std::string_view key) const { return attributes.contains(key); }
  bool flag(std::string_view key) const { return bool_attribute(attributes, key).value(); }
  int64_t integer(std::string_view key) const { return int_attribute(attributes, key).value(); }
  double real(std::string_view key) const { return real_attribute(attributes, key).value(); }
  Number number(std::string_view key) const { return number_attribute(attributes, key).value(); }
  std::vector<int64_t> list(std::string_view key) const {
    return integers_attribute(attributes, key);
  }
  /// The attribute `axis`, as an axis of the first input that is never negative.
  int axis() const { return checked_axis(integer("axis"), shape()); }
};

/// A function from an `OpCall` to its one result, or to all of them.
class Decomposition {
 public:
  Decomposition() = default;
  template <class Body>
  requires std::is_invocable_v<Body, const OpCall&> Decomposition(Body body) { hold(+body); }

  std::vector<Value> operator()(const OpCall& call) const {
    return all_ != nullptr ? all_(call) : std::vector{one_(call)};
  }

 private:
  void hold(Value (*one)(const OpCall&)) { one_ = one; }
  void hold(std::vector<Value> (*all)(const OpCall&)) { all_ = all; }

  Value (*one_)(const OpCall&) = nullptr;
  std::vector<Value> (*all_)(const OpCall&) = nullptr;
};

/// Declares the parts of a composite.
std::vector<Value> decompose(OpCall call);

// What many decompositions need.

/// `x` in that type, which may be the one that it has.
Value as_type(const Value& x, DType dtype);
/// The elements [begin, end) along one axis.
Value part_of(const Value& x, int axis, int64_t begin, int64_t end);
/// A vector as a tensor of this rank, whose only long axis is `axis`.
Value along_axis(const Value& vector, int axis, int rank);
/// 0, 1, 2, ... along one axis of `x`. They are f32 while that is exact, which compares fastest.
Value positions_along(const Value& x, int axis);

}  // namespace kingpost
