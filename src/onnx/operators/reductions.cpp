// Reductions, scans, softmax and the losses.
#include <limits>

#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

using Reduce = Value (*)(const Value& x, const Axes& axes, bool keepdims);

/// What the greatest or the least of no elements is.
Number identity_of(DType dtype, bool greatest) {
  if (is_float(dtype)) return std::numeric_limits<double>::infinity() * (greatest ? -1 : 1);
  if (dtype == DType::boolean) return int64_t{greatest ? 0 : 1};
  const int64_t most = dtype == DType::u8 ? 255 : INT64_MAX >> (64 - 8 * element_size(dtype));
  return greatest ? ~most : most;
}

template <bool greatest>
Value extreme(const Value& x, const Axes& axes, bool keepdims) {
  if (element_count(shape_of(x)) != 0) {
    return greatest ? max(x, axes, keepdims) : min(x, axes, keepdims);
  }
  const TensorType type{dtype_of(x), shape_of(sum(x, axes, keepdims))};
  return x.graph().constant("nothing",
                            std::make_shared<Progression>(type, identity_of(type.dtype, greatest)));
}

Value log_of_exponentials(const Value& x, const Axes& axes, bool keepdims) {
  return element_count(shape_of(x)) == 0 ? log(sum(x, axes, keepdims))
                                         : logsumexp(x, axes, keepdims);
}

Translator reduction(std::string_view name, Reduce reduce) {
  return {fmt::format("Reduce{}(data, axes?; axes, keepdims, noop_with_empty_axes)", name),
          [reduce](NodeCall& call) {
            const Integers axes = call.list_or_input("axes", 1);
            // With nothing to reduce, what comes before and after the reduction still applies.
            const bool reduces_nothing = axes.empty() && call.flag("noop_with_empty_axes");
            return as_type(reduces_nothing ? reduce(expand_dims(call[0], 0), 0, false)
                                           : reduce(call[0], axes, call.flag("keepdims", true)),
                           call.dtype());
          }};
}

Translator search(std::string_view name, std::string_view op) {
  return {fmt::format("{}(data; axis, keepdims, select_last_index)", name), [op](NodeCall& call) {
            const int64_t axis = call.axis(0);
            const Attributes where{{"axis", axis}, {"keepdims", call.flag("keepdims", true)}};
            if (!call.flag("select_last_index")) return apply_op(op, {call[0]}, where);
            return (size_of(call[0], axis) - 1) - apply_op(op, {flip(call[0], axis)}, where);
          }};
}

Translator scan(std::string_view name, std::string_view op, int64_t start) {
  return {fmt::format("{}(x, axis; exclusive, reverse)", name), [op, start](NodeCall& call) {
            const int axis = checked_axis(call.whole(1), call.shape());
            const auto turned = [&](const Value& x) {
              return call.flag("reverse") ? flip(x, axis) : x;
            };
            Value x = turned(call[0]);
            if (call.flag("exclusive")) {
              x = part_of(padded(x, axis, 1, 0, start), axis, 0, size_of(x, axis));
            }
            return turned(as_type(apply_op(op, {x}, with_axis(axis)), call.dtype()));
          }};
}

Value hardmax(const Value& x, int64_t axis) {
  const Value places = positions_along(x, checked_axis(axis, shape_of(x)));
  return as_type(equal(argmax(x, axis, true), as_type(places, DType::i64)), dtype_of(x));
}

/// Before opset 13, these took all the axes from `axis` on as one.
Translator row_function(std::string_view name, Value (*function)(const Value&, int64_t)) {
  return {fmt::format("{}(input; axis)", name), [function](NodeCall& call) {
            const int axis = call.axis(call.opset() < 13 ? 1 : -1);
            const Dims shape = call.shape();
            if (call.opset() >= 13 || axis == shape.rank() - 1) return function(call[0], axis);
            const Dims rows{element_count(slice(shape, 0, axis)),
                            element_count(from_axis(shape, axis))};
            return reshape(function(reshape(call[0], rows), 1), shape);
          }};
}

Value likelihood_loss(const NodeCall& call, const Value& logarithms) {
  Value target = call[1];
  Value weights = call.filled({DType::f32, call.shape(1)}, 1.0);
  Value counts = call.filled({DType::boolean, call.shape(1)}, int64_t{1});
  if (call.has("ignore_index")) {
    counts = not_equal(target, call.integer("ignore_index"));
    target = where(counts, target, 0);
  }
  if (call.has(2)) weights = widened(take(call[2], target));
  const Value chosen = squeeze(take_along_axis(logarithms, expand_dims(target, 1), 1), 1);
  Value loss = where(counts, -chosen * weights, 0);
  const std::string reduction = call.word("reduction", "mean");
  if (reduction != "none") loss = sum(loss);
  if (reduction == "mean") loss = loss / sum(where(counts, weights, 0));
  return as_type(loss, call.dtype());
}

Results softmax_loss(NodeCall& call) {
  const Value logarithms = log_softmax(widened(call[0]), 1);
  return {likelihood_loss(call, logarithms), as_type(logarithms, call.dtype())};
}

Value widened_if_float(const Value& x) { return is_float(dtype_of(x)) ? widened(x) : x; }

Value sum_of_squares(const Value& x, const Axes& axes, bool keepdims) {
  return sum(square(widened_if_float(x)), axes, keepdims);
}

Value average(const Value& x, const Axes& axes, bool keepdims) {
  if (is_float(dtype_of(x))) return mean(x, axes, keepdims);
  const Value total = sum(x, axes, keepdims);
  const int64_t terms =
      element_count(shape_of(x)) / std::max<int64_t>(element_count(shape_of(total)), 1);
  return floor_divide(total - fmod(total, terms), terms);
}

}  // namespace

Translators reduction_translators() {
  return {
      reduction("Sum", sum),
      reduction("Prod", prod),
      reduction("Mean", average),
      reduction("Max", extreme<true>),
      reduction("Min", extreme<false>),
      reduction("SumSquare", sum_of_squares),
      reduction("LogSumExp", log_of_exponentials),
      reduction("L1", [](const Value& x, const Axes& axes,
                         bool keep) { return sum(abs(x), axes, keep); }),
      reduction("L2", [](const Value& x, const Axes& axes,
                         bool keep) { return sqrt(sum_of_squares(x, axes, keep)); }),
      reduction("LogSum", [](const Value& x, const Axes& axes,
                             bool keep) { return log(sum(widened(x), axes, keep)); }),
      search("ArgMax", "argmax"),
      search("ArgMin", "argmin"),
      scan("CumSum", "cumsum", 0),
      scan("CumProd", "cumprod", 1),
      row_function("Softmax", softmax),
      row_function("LogSoftmax", log_softmax),
      row_function("Hardmax", hardmax),
      {"NegativeLogLikelihoodLoss(input, target, weight?; ignore_index, reduction=none|sum|mean)",
       [](NodeCall& call) { return likelihood_loss(call, call[0]); }},
      {"SoftmaxCrossEntropyLoss(scores, labels, weights?; ignore_index, reduction=none|sum|mean)",
       softmax_loss},
  };
}

}  // namespace kingpost::onnx
