#include "graph/passes/spellings.h"

#include <cmath>

#include "base/dtype.h"
#include "base/shape.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/view.h"
#include "ops/scalar/table.h"

namespace kingpost {
namespace {

template <class F>
double exact_on(const Arguments& x) {
  if constexpr (scalar::arity<F> == 1) return F::exact(x[0]);
  if constexpr (scalar::arity<F> == 2) return F::exact(x[0], x[1]);
  if constexpr (scalar::arity<F> == 3) return F::exact(x[0], x[1], x[2]);
}

std::optional<double> number_within(const Value& value, int depth) {
  if (const std::optional<double> literal = literal_of(value)) return literal;
  const std::optional<NodeView> node = producer_of(value);
  if (!node || depth == 0) return std::nullopt;
  if (node->as<ViewOp>() != nullptr) return number_within((*node)[0], depth - 1);
  if (node->as<ElementwiseOp>() == nullptr || !is_float(node->type().dtype)) return std::nullopt;
  std::vector<double> inputs;
  for (const Value& input : node->inputs) {
    if (!input) continue;
    const std::optional<double> number = number_within(input, depth - 1);
    if (!number) return std::nullopt;
    inputs.push_back(*number);
  }
  return mapped_number(*node, inputs);
}

/// The value, and each one behind it by views that has the same elements in the same order.
std::vector<Value> alike_in_order(const Value& value) {
  const Dims shape = value.type().shape;
  std::vector<Value> found;
  for (std::optional part = Selection::all(value, shape); part;) {
    if (element_count(part->value.type().shape) != element_count(shape)) break;
    if (part->layout.offset == 0 && is_dense(shape, part->layout.strides)) {
      found.push_back(part->value);
    }
    const std::optional<NodeView> view = producer_of(part->value);
    part = view && view->as<ViewOp>() != nullptr ? part->in_input(*view) : std::nullopt;
  }
  return found;
}

}  // namespace

ExactMap exact_map(Function function) {
  ExactMap exact = nullptr;
  with_function(function, [&]<class F>(F /*function*/) { exact = exact_on<F>; });
  return exact;
}

double mapped_number(const NodeView& map, std::span<const double> inputs) {
  const ElementwiseOp& op = *map.as<ElementwiseOp>();
  Arguments arguments{};
  std::ranges::copy(op.parameters(), std::ranges::copy(inputs, arguments.begin()).out);
  const auto result = static_cast<float>(exact_map(op.function())(arguments));
  if (map.type().dtype == DType::boolean) return result != 0 ? 1 : 0;
  std::array<char, sizeof(int64_t)> stored{};
  double held = 0;
  from_floats(&result, 1, map.type().dtype, stored.data());
  to_doubles(stored.data(), map.type().dtype, 1, &held);
  return held;
}

std::optional<double> number_of(const Value& value) { return number_within(value, 5); }

std::vector<ValuePair> either_order(const std::optional<NodeView>& node, std::string_view name) {
  if (!node || !node->is(name)) return {};
  return {{(*node)[0], (*node)[1]}, {(*node)[1], (*node)[0]}};
}

std::optional<Multiple> as_multiple(const Value& value) {
  const std::optional<NodeView> node = producer_of(value);
  if (!node || !is_float(value.type().dtype)) return std::nullopt;
  if (node->is("negative")) return Multiple{(*node)[0], -1};
  if (node->is("div") && (*node)[0].type() == value.type()) {
    if (const std::optional<double> number = number_of((*node)[1])) {
      return Multiple{(*node)[0], 1 / *number};
    }
  }
  for (const auto& [x, factor] : either_order(node, "mul")) {
    const std::optional<double> number = number_of(factor);
    if (number && x.type() == value.type()) return Multiple{x, *number};
  }
  return std::nullopt;
}

std::optional<ValuePair> as_quotient(const NodeView& node) {
  if (node.is("div")) return ValuePair{node[0], node[1]};
  for (const auto& [numerator, reciprocal] : either_order(node, "mul")) {
    const std::optional<NodeView> division = producer_of(reciprocal, "div");
    if (division && number_of((*division)[0]) == 1.0) return ValuePair{numerator, (*division)[1]};
  }
  return std::nullopt;
}

Value cast_from(const Value& value) {
  const std::optional<NodeView> cast = producer_of(value, "copy");
  if (!cast) return {};
  const DType from = (*cast)[0].type().dtype;
  const DType to = value.type().dtype;
  return is_float(from) && is_float(to) && from != to ? (*cast)[0] : Value();
}

Value unwidened(const Value& value) {
  const Value narrow = value && value.type().dtype == DType::f32 ? cast_from(value) : Value();
  return narrow ? narrow : value;
}

Value reshaped_from(const Value& value) {
  const std::optional<NodeView> node = producer_of(value);
  const ViewOp* view = node ? node->as<ViewOp>() : nullptr;
  return view != nullptr && view->is_reshape() ? (*node)[0] : Value();
}

Selection Selection::all(const Value& value, const Dims& shape) {
  return {value, shape, {dense_strides(shape)}};
}

std::optional<Selection> Selection::in_input(const NodeView& producer, std::size_t input) const {
  const Dims& whole = producer.type().shape;
  Layout outer;
  if (const auto* view = producer.as<ViewOp>()) {
    outer = view->layout();
  } else if (producer.as<ElementwiseOp>() != nullptr) {
    const Dims own = producer[input].type().shape;
    outer = {broadcast_strides(own, dense_strides(own), whole)};
  } else {
    return std::nullopt;
  }
  const std::optional<Layout> composed = compose(shape, layout, whole, outer);
  if (!composed) return std::nullopt;
  return Selection{producer[input], shape, *composed};
}

Value before_views(const Value& value) { return alike_in_order(value).back(); }

Value with_shape(const Value& value, const Dims& shape) {
  const std::vector<Value> alike = alike_in_order(value);
  for (auto each = alike.rbegin(); each != alike.rend(); ++each) {
    if (each->type().shape == shape) return *each;
  }
  return reshape(alike.back(), shape);
}

Value transposed_back(const Value& input, const std::vector<int64_t>& perm) {
  const Dims own = input.type().shape;
  if (own.rank() == 0) return input;
  Dims shape;
  std::vector<int64_t> inverse(perm.size());
  for (int axis = 0; axis < std::ssize(perm); ++axis) {
    const int from_end = axis - static_cast<int>(perm.size());
    shape.push_back(from_end < -own.rank() ? 1 : own[from_end]);
    inverse[perm[axis]] = axis;
  }
  return transpose(reshape(input, shape), inverse);
}

}  // namespace kingpost
