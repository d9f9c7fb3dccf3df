// Operators that move, pick or order elements of any type.
#pragma once

#include "kingpost/ops/apply.h"

namespace kingpost {

/// One size may be -1, which stands for whatever is left.
inline Value reshape(const Value& x, const Dims& shape) {
  return apply_op("reshape", {x}, {{"shape", std::vector(shape.begin(), shape.end())}});
}
inline Value broadcast_to(const Value& x, const Dims& shape) {
  return apply_op("broadcast_to", {x}, {{"shape", std::vector(shape.begin(), shape.end())}});
}
inline Value flatten(const Value& x) { return apply_op("flatten", {x}); }
inline Value squeeze(const Value& x, const Axes& axis = {}) {
  return apply_op("squeeze", {x}, {{"axis", axis.list}});
}
inline Value expand_dims(const Value& x, std::int64_t axis) {
  return apply_op("expand_dims", {x}, {{"axis", axis}});
}
/// Axis i of the result is axis perm[i] of `x`. With no `perm`, the axes are reversed.
inline Value transpose(const Value& x, const std::vector<std::int64_t>& perm = {}) {
  return apply_op("transpose", {x}, {{"perm", perm}});
}
/// Python's `x[start:end:step]` along each of the axes, which by default are the first.
inline Value slice(const Value& x, const std::vector<std::int64_t>& starts,
                   const std::vector<std::int64_t>& ends,
                   const std::vector<std::int64_t>& axes = {},
                   const std::vector<std::int64_t>& steps = {}) {
  return apply_op("slice", {x},
                  {{"starts", starts}, {"ends", ends}, {"axes", axes}, {"steps", steps}});
}
inline Value flip(const Value& x, const Axes& axis = {}) {
  return apply_op("flip", {x}, {{"axis", axis.list}});
}
inline Value diagonal(const Value& x, std::int64_t offset = 0, std::int64_t axis1 = 0,
                      std::int64_t axis2 = 1) {
  return apply_op("diagonal", {x}, {{"offset", offset}, {"axis1", axis1}, {"axis2", axis2}});
}
inline Value sliding_window_view(const Value& x, const std::vector<std::int64_t>& window_shape,
                                 const Axes& axis = {}) {
  return apply_op("sliding_window_view", {x},
                  {{"window_shape", window_shape}, {"axis", axis.list}});
}

inline Value concatenate(const std::vector<Value>& parts, std::int64_t axis = 0) {
  return apply_op("concatenate", {parts.begin(), parts.end()}, {{"axis", axis}});
}
inline Value stack(const std::vector<Value>& parts, std::int64_t axis = 0) {
  return apply_op("stack", {parts.begin(), parts.end()}, {{"axis", axis}});
}
/// Into so many equal parts.
inline std::vector<Value> split(const Value& x, std::int64_t sections, std::int64_t axis = 0) {
  return apply_op_all("split", {x}, {{"indices_or_sections", sections}, {"axis", axis}});
}
/// At these places.
inline std::vector<Value> split_at(const Value& x, const std::vector<std::int64_t>& indices,
                                   std::int64_t axis = 0) {
  return apply_op_all("split", {x}, {{"indices_or_sections", indices}, {"axis", axis}});
}
inline Value tile(const Value& x, const std::vector<std::int64_t>& reps) {
  return apply_op("tile", {x}, {{"reps", reps}});
}
inline Value repeat(const Value& x, std::int64_t repeats, std::int64_t axis) {
  return apply_op("repeat", {x}, {{"repeats", repeats}, {"axis", axis}});
}
inline Value roll(const Value& x, std::int64_t shift, std::int64_t axis) {
  return apply_op("roll", {x}, {{"shift", shift}, {"axis", axis}});
}
/// `pad_width` has what goes before and after each axis in turn, or one or two numbers for all.
inline Value pad(const Value& x, const std::vector<std::int64_t>& pad_width,
                 const std::string& mode = "constant", const Scalar& constant_values = 0) {
  return apply_op(
      "pad", {x},
      {{"pad_width", pad_width}, {"mode", mode}, {"constant_values", constant_values.value}});
}
inline Value tril(const Value& x, std::int64_t k = 0) { return apply_op("tril", {x}, {{"k", k}}); }
inline Value triu(const Value& x, std::int64_t k = 0) { return apply_op("triu", {x}, {{"k", k}}); }

// By default, integers give i64 and reals give f32.
inline Value full(Graph graph, const Dims& shape, const Scalar& value,
                  std::optional<DType> dtype = {}) {
  return graph
      .apply("full", {},
             with_dtype(dtype, {{"shape", std::vector(shape.begin(), shape.end())},
                                {"fill_value", value.value}}))
      .front();
}
inline Value arange(Graph graph, const Scalar& start, const Scalar& stop, const Scalar& step = 1,
                    std::optional<DType> dtype = {}) {
  return graph
      .apply(
          "arange", {},
          with_dtype(dtype, {{"start", start.value}, {"stop", stop.value}, {"step", step.value}}))
      .front();
}

// Indices are i32 or i64. A negative one counts from the end, and one outside fails the run.
inline Value take(const Value& x, const Value& indices, std::int64_t axis = 0) {
  return apply_op("take", {x, indices}, {{"axis", axis}});
}
inline Value take_along_axis(const Value& x, const Value& indices, std::int64_t axis = -1) {
  return apply_op("take_along_axis", {x, indices}, {{"axis", axis}});
}
/// `reduce` is "none" or "add".
inline Value put_along_axis(const Value& x, const Value& indices, const ValueOrNumber& values,
                            std::int64_t axis = -1, const std::string& reduce = "none") {
  return apply_op("put_along_axis", {x, indices, values}, {{"axis", axis}, {"reduce", reduce}});
}
inline Value one_hot(const Value& indices, std::int64_t num_classes, DType dtype = DType::f32) {
  return apply_op("one_hot", {indices}, with_dtype(dtype, {{"num_classes", num_classes}}));
}

struct TopK {
  Value values, indices;
};
inline TopK top_k(const Value& x, std::int64_t k, std::int64_t axis = -1, bool largest = true) {
  const std::vector<Value> both =
      apply_op_all("top_k", {x}, {{"k", k}, {"axis", axis}, {"largest", largest}});
  return {both[0], both[1]};
}
inline Value sort(const Value& x, std::int64_t axis = -1, bool descending = false) {
  return apply_op("sort", {x}, {{"axis", axis}, {"descending", descending}});
}
inline Value argsort(const Value& x, std::int64_t axis = -1, bool descending = false) {
  return apply_op("argsort", {x}, {{"axis", axis}, {"descending", descending}});
}

}  // namespace kingpost
