#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

/// Counted from 0. One that is outside its axis fails the run.
Value checked_indices(const NodeCall& call, const Value& indices, int64_t size) {
  return take(call.counting(size), indices);
}

/// The part of x that has the indices' size on all but one axis.
Value corner_of(Value x, const Dims& indices, int whole_axis) {
  require_rank(x, indices.rank(), indices.rank());
  for (int axis = 0; axis < indices.rank(); ++axis) {
    if (axis == whole_axis || size_of(x, axis) == indices[axis]) continue;
    if (size_of(x, axis) < indices[axis]) {
      reject("the indices are longer than the data on axis {}", axis);
    }
    x = part_of(x, axis, 0, indices[axis]);
  }
  return x;
}

Value gather_elements(NodeCall& call) {
  return take_along_axis(corner_of(call[0], call.shape(1), call.axis(0)), call[1], call.axis(0));
}

Value scatter_elements(NodeCall& call) {
  const int whole_axis = call.axis(0);
  const Value x = call[0];
  Value result = put_along_axis(corner_of(x, call.shape(1), whole_axis), call[1], call[2],
                                whole_axis, call.word("reduction", "none"));
  for (int axis = 0; axis < call.rank(); ++axis) {
    Dims shape = shape_of(result);
    const int64_t done = std::exchange(shape[axis], size_of(x, axis));
    if (done == shape[axis]) continue;
    result =
        concatenate({result, part_of(corner_of(x, shape, axis), axis, done, shape[axis])}, axis);
  }
  return result;
}

/// Data as [batches, rows, row], and indices of several axes as those of its rows.
struct IndexedRows {
  Value data;
  Value rows;     ///< [batches, indices, 1]
  Dims selected;  ///< The shape of what the indices select.
};

IndexedRows indexed_rows(const NodeCall& call, int64_t batch_axes) {
  const Dims data = call.shape();
  const int64_t depth = size_of(call[1], -1);
  if (batch_axes < 0 || batch_axes >= call.rank(1) || depth < 1 ||
      depth > data.rank() - batch_axes) {
    reject("indices of {} do not fit data of {}", to_string(call.shape(1)), to_string(data));
  }
  const auto first = static_cast<int>(batch_axes);
  const auto end = static_cast<int>(batch_axes + depth);
  Value rows;
  for (int axis = first; axis < end; ++axis) {
    const Value place = checked_indices(call, at_place(call[1], -1, axis - first), data[axis]);
    rows = rows ? rows * data[axis] + place : place;
  }
  const int64_t batches = element_count(slice(data, 0, first));
  return {reshape(call[0], {batches, element_count(slice(data, first, end)),
                            element_count(from_axis(data, end))}),
          reshape(rows, {batches, element_count(from_axis(shape_of(rows), first)), 1}),
          joined(shape_of(rows), from_axis(data, end))};
}

Value gather_nd(NodeCall& call) {
  const IndexedRows indexed = indexed_rows(call, call.integer("batch_dims", 0));
  return reshape(take_along_axis(indexed.data, indexed.rows, 1), indexed.selected);
}

Value scatter_nd(NodeCall& call) {
  const auto [data, rows, selected] = indexed_rows(call, 0);
  require_shape("updates", call.shape(2), selected);
  const Value updates = reshape(call[2], {1, size_of(rows, 1), size_of(data, 2)});
  return reshape(put_along_axis(data, rows, updates, 1, call.word("reduction", "none")),
                 call.shape());
}

/// The places of a vector's true elements. Only their number decides the plan.
Value places_of_true(const NodeCall& call, const Value& mask) {
  const Value flags = as_type(mask, DType::i64);
  const int64_t count = call.whole(sum(flags));
  const int64_t length = size_of(mask, 0);
  if (count == 0 || count == length) return call.counting(count);
  // The false ones all go to a spare place at the end.
  const Value slots = where(mask, cumsum(flags, 0) - 1, count);
  const Value room = call.filled({DType::i64, {count + 1}}, int64_t{0});
  return part_of(put_along_axis(room, slots, call.counting(length), 0), 0, 0, count);
}

Value non_zero(NodeCall& call) {
  const Dims shape = call.rank() == 0 ? Dims{1} : call.shape();
  const Dims strides = dense_strides(shape);
  const Value places = places_of_true(call, as_type(flatten(call[0]), DType::boolean));
  std::vector<Value> axes;
  axes.reserve(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    axes.push_back(remainder(floor_divide(places, strides[axis]), shape[axis]));
  }
  return stack(axes);
}

Value compressed(NodeCall& call) {
  const Value places = places_of_true(call, flatten(call[1]));
  return call.has("axis") ? take(call[0], places, call.axis()) : take(flatten(call[0]), places);
}

Value one_hot_values(NodeCall& call) {
  const int64_t depth = require_positive("depth", call.whole(1));
  const Value indices = expand_dims(as_type(call[0], DType::i64), call.integer("axis", -1));
  const int axis = checked_axis(call.integer("axis", -1), shape_of(indices));
  const Value hot = equal(where(less(indices, 0), indices + depth, indices),
                          call.counting(depth, axis, rank_of(indices)));
  return where(hot, at_place(call[2], 0, 1), at_place(call[2], 0, 0));
}

Results greatest(NodeCall& call) {
  const int64_t k = call.has(1) ? call.whole(1) : call.integer("k");
  const TopK top = top_k(call[0], k, call.axis(-1), call.flag("largest", true));
  return {top.values, top.indices};
}

Value reversed_sequences(NodeCall& call) {
  require_rank(call[0], 2);
  const int time = checked_axis(call.integer("time_axis", 0), call.shape());
  const int batch = checked_axis(call.integer("batch_axis", 1), call.shape());
  const Value steps = call.counting(call.shape()[time], time, call.rank());
  const Value lengths = along_axis(flatten(call[1]), batch, call.rank());
  return take_along_axis(call[0], where(less(steps, lengths), lengths - 1 - steps, steps), time);
}

Value tensor_scatter(NodeCall& call) {
  const int axis = call.axis(-2);
  Value places = call.counting(size_of(call[1], axis), axis, call.rank());
  if (call.has(2)) places = places + along_axis(flatten(call[2]), 0, call.rank());
  if (call.word("mode", "linear") == "circular") places = remainder(places, call.shape()[axis]);
  return put_along_axis(call[0], places, call[1], axis);
}

}  // namespace

Translators indexing_translators() {
  return {
      {"GatherElements(data, indices; axis)", gather_elements},
      {"Scatter(data, indices, updates; axis)", scatter_elements},
      {"ScatterElements(data, indices, updates; axis, reduction=none|add)", scatter_elements},
      {"GatherND(data, indices; batch_dims)", gather_nd},
      {"ScatterND(data, indices, updates; reduction=none|add)", scatter_nd},
      {"NonZero(X)", non_zero},
      {"Compress(input, condition; axis)", compressed},
      {"OneHot(indices, depth, values; axis)", one_hot_values},
      {"TopK(X, K?; axis, k, largest, sorted)", greatest},
      {"ReverseSequence(input, sequence_lens; batch_axis, time_axis)", reversed_sequences},
      {"TensorScatter(past_cache, update, write_indices?; axis, mode=linear|circular)",
       tensor_scatter},
  };
}

}  // namespace kingpost::onnx
