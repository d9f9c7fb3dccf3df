// A norm is found in steps, as its nodes are visited: first the division by the root, and then each
// of the weight, the bias and the conversion back to 16 bits joins the norm that is there by then.
#include <cmath>

#include "base/dtype.h"
#include "base/shape.h"
#include "graph/passes/rules.h"
#include "graph/passes/spellings.h"
#include "ops/arguments.h"
#include "ops/decomposition.h"
#include "ops/model_parts/norm.h"
#include "ops/primitives/reduce.h"

namespace kingpost {
namespace {

Dims without_leading_ones(const Dims& shape) {
  int first = 0;
  while (first < shape.rank() && shape[first] == 1) ++first;
  return slice(shape, first, shape.rank());
}

/// One number for each line of `x`, which broadcasts along that line.
struct Statistic {
  Value x;
  /// The shape of x, with 1 for the axes of a line.
  Dims reduced_shape;
  int64_t length = 0;
  double factor = 1;
  /// Whether it is held in 16 bits on the way.
  bool is_narrow = false;
};

/// Looks through reshapes, conversions and multiples for a reduction. `shape` is that with which
/// the value is broadcast in the end.
std::optional<Statistic> statistic_of(Value value, std::string_view reduction, const Dims& shape) {
  double factor = 1;
  bool is_narrow = value.type().dtype != DType::f32;
  while (!producer_of(value, reduction)) {
    const Value same = cast_from(value) ? cast_from(value) : reshaped_from(value);
    const Multiple next = as_multiple(value).value_or(Multiple{same});
    if (!next.x) return std::nullopt;
    value = next.x;
    factor *= next.factor;
    is_narrow = is_narrow || value.type().dtype != DType::f32;
  }
  const NodeView node = producer_of(value).value();
  const ReduceOp& op = *node.as<ReduceOp>();
  if (!is_float(node[0].type().dtype) || !is_float(node.type().dtype) ||
      without_leading_ones(shape) != without_leading_ones(op.reduced_shape())) {
    return std::nullopt;
  }
  return Statistic{node[0], op.reduced_shape(), op.line_length(), factor, is_narrow};
}

std::optional<Statistic> mean_of(const Value& value, const Dims& shape) {
  std::optional<Statistic> total = statistic_of(value, "sum", shape);
  const auto is_mean = [&] {
    return std::abs(total->factor * static_cast<double>(total->length) - 1) <= 0x1p-23;
  };
  return total && is_mean() ? total : std::nullopt;
}

bool same_numbers(const Value& a, const Value& b) { return same_value(unwidened(a), unwidened(b)); }

/// The x of `x - mean(x)`, where the mean is over the same lines as `like`.
Value uncentred(const Value& value, const Statistic& like) {
  const std::optional<NodeView> difference = producer_of(unwidened(value), "sub");
  if (!difference) return {};
  const Value& x = (*difference)[0];
  const std::optional<Statistic> centre = mean_of((*difference)[1], (*difference)[1].type().shape);
  return centre && centre->reduced_shape == like.reduced_shape && same_numbers(centre->x, x)
             ? x
             : Value();
}

Value squared_from(const Value& value) {
  const std::optional<NodeView> node = producer_of(unwidened(value));
  return node && node->is("mul") && same_numbers((*node)[0], (*node)[1]) ? (*node)[0] : Value();
}

/// The shape as rows of the lines, if those run along the last axes.
std::optional<Dims> as_rows(const Dims& shape, const Statistic& lines) {
  int first = 0;
  while (shape[first] == lines.reduced_shape[first]) ++first;
  if (element_count(slice(shape, first, shape.rank())) != lines.length) return std::nullopt;
  Dims rows = slice(shape, 0, first);
  rows.push_back(lines.length);
  return rows;
}

/// The numerator, and the radicand of its denominator.
std::optional<ValuePair> over_root(const NodeView& node) {
  const auto radicand = [&](const Value& value, std::string_view name, double exponent) {
    const std::optional<NodeView> root = producer_of(cast_from(value) ? cast_from(value) : value);
    const bool fits =
        root && (root->is(name) || (root->is("power") && number_of((*root)[1]) == exponent));
    if (fits && node.type().dtype == DType::f32 &&
        (value.type().dtype != DType::f32 || root->type().dtype != DType::f32)) {
      return Value();
    }
    return fits && (*root)[0].type().shape == value.type().shape ? (*root)[0] : Value();
  };
  for (const auto& [numerator, factor] : either_order(node, "mul")) {
    if (const Value inside = radicand(factor, "rsqrt", -0.5)) return ValuePair{numerator, inside};
  }
  const std::optional<ValuePair> quotient = as_quotient(node);
  const Value inside = quotient ? radicand(quotient->second, "sqrt", 0.5) : Value();
  return inside ? std::optional(ValuePair{quotient->first, inside}) : std::nullopt;
}

/// A norm that may still take a weight or a bias. It has the elements of a tensor of `shape`.
Value extended_norm(NodeView norm, std::size_t input, const Value& parameter, const Dims& shape) {
  const Dims own = without_leading_ones(parameter.type().shape);
  const int64_t length = norm.type().shape[-1];
  const bool is_free = input < norm.inputs.size() && !norm[input] && !norm.inputs.back();
  if (!is_free || !is_float(parameter.type().dtype) || length < 2 || element_count(own) != length ||
      own.rank() > shape.rank() || own != slice(shape, shape.rank() - own.rank(), shape.rank())) {
    return {};
  }
  norm.inputs[input] = with_shape(unwidened(parameter), {length});
  return with_shape(reapplied(norm, norm.inputs), shape);
}

/// `numerator / sqrt(mean(squares) + eps)` as a norm of this type.
Value norm_for(const TensorType& type, const Value& numerator, const Statistic& squares,
               double eps) {
  const Value deviation = squared_from(squares.x);
  if (!deviation || deviation.type().shape != type.shape) return {};
  const std::optional<Dims> rows = as_rows(type.shape, squares);
  const Value x = uncentred(deviation, squares);
  const Value also_x = uncentred(numerator, squares);
  if (!rows || !(x && also_x ? same_numbers(x, also_x) : same_numbers(numerator, deviation))) {
    return {};
  }
  const Value source = x ? x : deviation;
  if (source.type().shape != type.shape) return {};
  const bool is_narrow_already = unwidened(source).type().dtype == type.dtype;
  if (!is_narrow_already && type.dtype != DType::f32) return {};
  const Value input =
      with_shape(is_narrow_already ? unwidened(source) : as_type(source, type.dtype), *rows);
  return x ? layer_norm(input, {}, {}, eps) : rms_norm(input, {}, eps);
}

Value recognised_norm(const Visit& node) {
  const std::optional<ValuePair> parts = over_root(node);
  if (!parts) return {};
  const auto& [numerator, radicand] = *parts;
  std::vector<std::pair<Value, std::optional<double>>> sums{{radicand, 0}};
  for (const auto& [variance, eps] : either_order(producer_of(radicand), "add")) {
    sums.emplace_back(variance, number_of(eps));
  }
  for (const auto& [variance, eps] : sums) {
    if (!eps || !std::isfinite(*eps) || *eps < 0) continue;
    const std::optional<Statistic> squares = mean_of(variance, radicand.type().shape);
    if (!squares || element_count(variance.type().shape) != element_count(radicand.type().shape)) {
      continue;
    }
    if (squares->is_narrow && node.type().dtype == DType::f32) continue;
    if (const Value norm = norm_for(node.type(), numerator, *squares, *eps)) {
      return with_shape(norm, node.type().shape);
    }
    // The weight may come before the division.
    for (const auto& [unweighted, weight] : either_order(producer_of(numerator), "mul")) {
      const Value norm = norm_for(node.type(), unweighted, *squares, *eps);
      if (norm) return extended_norm(producer_of(norm).value(), 1, weight, node.type().shape);
    }
  }
  return {};
}

Value recognised_softmax(const Visit& node) {
  const std::optional<ValuePair> quotient = as_quotient(node);
  if (!quotient) return {};
  const auto& [weights, denominator] = *quotient;
  const std::optional<NodeView> power = producer_of(weights, "exp");
  const std::optional<NodeView> shifted = power ? producer_of((*power)[0], "sub") : std::nullopt;
  if (!shifted || (*shifted)[0].type() != node.type()) return {};
  const Value& x = (*shifted)[0];
  const std::optional<Statistic> total = statistic_of(denominator, "sum", denominator.type().shape);
  const std::optional<Statistic> top =
      statistic_of((*shifted)[1], "max", (*shifted)[1].type().shape);
  if (!total || !top || total->factor != 1 || top->factor != 1 ||
      !same_numbers(total->x, weights) || !same_numbers(top->x, x) ||
      total->reduced_shape != top->reduced_shape) {
    return {};
  }
  if ((total->is_narrow || top->is_narrow) && node.type().dtype == DType::f32) return {};
  const Dims shape = x.type().shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (top->reduced_shape[axis] == 1 && shape[axis] == top->length) return softmax(x, axis);
  }
  return {};
}

/// The operator that gives a value which only this node reads, perhaps through a reshape.
std::optional<NodeView> only_feeder(const Visit& node, const Value& value) {
  const Value inner = reshaped_from(value) ? reshaped_from(value) : value;
  return node.is_read_once(value) && node.is_read_once(inner) ? producer_of(inner) : std::nullopt;
}

Value with_weight_or_bias(const Visit& node) {
  const bool is_weight = node.is("mul");
  for (const auto& [normed, parameter] : either_order(node, is_weight ? "mul" : "add")) {
    const std::optional<NodeView> norm = only_feeder(node, normed);
    if (!norm || norm->as<NormOp>() == nullptr || normed.type() != node.type()) continue;
    if (!is_weight && !norm->as<NormOp>()->centred()) continue;
    if (Value joined = extended_norm(*norm, is_weight ? 1 : 2, parameter, node.type().shape)) {
      return joined;
    }
  }
  return {};
}

/// The norms and softmax work in f32 anyway.
Value without_casts(const Visit& node) {
  std::optional<NodeView> inner = only_feeder(node, node[0]);
  if (!inner || (inner->as<NormOp>() == nullptr && !inner->is("softmax"))) return {};
  const Value narrow = unwidened(before_views((*inner)[0]));
  if (inner->type().dtype != DType::f32 || narrow.type().dtype != node.type().dtype) return {};
  inner->inputs.front() = with_shape(narrow, inner->type().shape);
  return with_shape(reapplied(*inner, inner->inputs), node.type().shape);
}

}  // namespace

Rule recognise_norms(const PassInput& /*input*/) {
  return [](const Visit& node) -> Value {
    if (!is_float(node.type().dtype) || element_count(node.type().shape) == 0) return {};
    if (node.is("copy")) return without_casts(node);
    if (!node.is("mul") && !node.is("div") && !node.is("add")) return {};
    if (Value norm = recognised_norm(node)) return norm;
    if (Value weights = recognised_softmax(node)) return weights;
    return with_weight_or_bias(node);
  };
}

}  // namespace kingpost
