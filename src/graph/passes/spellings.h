// Seeing through the ways in which one thing can be spelt, for the passes that recognise operators.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "base/layout.h"
#include "graph/passes/rewriter.h"
#include "ops/scalar/function.h"

namespace kingpost {

using Arguments = std::array<double, most_arguments>;
using ExactMap = double (*)(const Arguments&);
/// The function in f64.
ExactMap exact_map(Function function);

/// What a map gives for these inputs, as its result's type would hold it.
double mapped_number(const NodeView& map, std::span<const double> inputs);

/// `literal_of`, which also works out a few maps of literals, such as the root of a width.
std::optional<double> number_of(const Value& value);

using ValuePair = std::pair<Value, Value>;

/// The two inputs in both orders, or nothing unless the node has this name.
std::vector<ValuePair> either_order(const std::optional<NodeView>& node, std::string_view name);

/// A value as `factor` times `x`, which has the same type.
struct Multiple {
  Value x;
  double factor = 1;
};
/// For a product with a number, a division by one, or a negation.
std::optional<Multiple> as_multiple(const Value& value);

/// The numerator and denominator of `a / b`, or of `a * (1 / b)`.
std::optional<ValuePair> as_quotient(const NodeView& node);

/// The input of a conversion from one floating type to another, or else an empty value.
Value cast_from(const Value& value);
/// The same value from before it was converted to f32, if it was.
Value unwidened(const Value& value);
/// The input of a view that keeps the elements in their order, or else an empty value.
Value reshaped_from(const Value& value);

/// Some elements of a value: those that `layout` takes from it, were it dense, over `shape`.
struct Selection {
  Value value;
  Dims shape;
  Layout layout;

  /// All of the value, in order, under another shape.
  static Selection all(const Value& value, const Dims& shape);

  /// The elements of an input that these come from, where `producer` is a view or a map. Empty for
  /// any other operator, or if no strides can say it.
  std::optional<Selection> in_input(const NodeView& producer, std::size_t input = 0) const;
};

/// The earliest value behind some views that has the same elements in the same order.
Value before_views(const Value& value);
/// `reshape`, without the views that it would only undo.
Value with_shape(const Value& value, const Dims& shape);
/// A smaller input, as it must be to broadcast against the others before their transpose.
Value transposed_back(const Value& input, const std::vector<int64_t>& perm);

}  // namespace kingpost
