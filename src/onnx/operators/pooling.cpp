// Pools beyond our own, and what undoes them. They go by a table of each window's places.
#include "onnx/known.h"
#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

/// A list with so many entries for each axis.
Integers list_for(const NodeCall& call, std::string_view name, std::size_t count, int64_t usual) {
  Integers list = call.list(name, Integers(count, usual));
  if (list.size() != count) reject("{} needs {} values, not {}", name, count, list.size());
  return list;
}

Attributes window_attributes(const NodeCall& call) {
  Attributes attributes = call.attributes();
  attributes.erase("storage_order");
  attributes.erase("p");
  return attributes;
}

/// [windows, taps]: the row-major place in the image that each reads, or the image's size for the
/// padding. The attributes have been checked by a pool of the same windows.
Value window_places(const NodeCall& call, const Dims& image, const Dims& windows,
                    const Dims& taps) {
  const std::size_t rank = image.rank();
  const Integers strides = list_for(call, "strides", rank, 1);
  const Integers dilations = list_for(call, "dilations", rank, 1);
  Integers pads = list_for(call, "pads", 2 * rank, 0);
  const std::string rule = call.word("auto_pad", "NOTSET");
  for (int axis = 0; rule != "NOTSET" && axis < image.rank(); ++axis) {
    const int64_t reach =
        (windows[axis] - 1) * strides[axis] + (taps[axis] - 1) * dilations[axis] + 1;
    const int64_t total = rule == "VALID" ? 0 : std::max<int64_t>(reach - image[axis], 0);
    pads[axis] = (total + (rule == "SAME_LOWER" ? 1 : 0)) / 2;
  }
  const Dims shape{element_count(windows), element_count(taps)};
  Integers places(table_size(shape));
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    const Dims window = unravel(i / shape[1], windows);
    const Dims tap = unravel(i % shape[1], taps);
    bool is_inside = true;
    for (int axis = 0; is_inside && axis < image.rank(); ++axis) {
      const int64_t at = window[axis] * strides[axis] + tap[axis] * dilations[axis] - pads[axis];
      is_inside = at >= 0 && at < image[axis];
      places[i] = is_inside ? places[i] * image[axis] + at : element_count(image);
    }
  }
  return call.constant(known_integers({DType::i64, shape}, places));
}

Value places_for_pool(const NodeCall& call, const Dims& result) {
  return window_places(call, from_axis(call.shape(), 2), from_axis(result, 2),
                       Dims(call.list("kernel_shape")));
}

/// [images, windows, taps]
Value windows_of(const Value& x, const Value& places, double padding) {
  const Dims rows{element_count(slice(shape_of(x), 0, 2)),
                  element_count(from_axis(shape_of(x), 2))};
  return take(padded(reshape(x, rows), 1, 0, 1, padding), places, 1);
}

Results max_pool_with_places(NodeCall& call) {
  const Value x = is_float(call.dtype()) ? call[0] : widened(call[0]);
  const Value y = as_type(apply_op("max_pool", {x}, window_attributes(call)), call.dtype());
  if (!call.wants(1)) return y;
  const Value places = places_for_pool(call, shape_of(y));
  // The padding must lose even to −∞.
  const Value windows = windows_of(maximum(widened(x), std::numeric_limits<float>::lowest()),
                                   places, -std::numeric_limits<double>::infinity());
  Value best = take_along_axis(expand_dims(places, 0), argmax(windows, 2, true), 2);
  const Dims image = from_axis(call.shape(), 2);
  if (call.flag("storage_order")) {
    const Dims reversed(
        Integers(std::reverse_iterator(image.end()), std::reverse_iterator(image.begin())));
    best = take(flatten(transpose(reshape(call.counting(element_count(image)), reversed))), best);
  }
  return {
      y, reshape(best + call.counting(size_of(best, 0), 0, 3) * element_count(image), shape_of(y))};
}

double order_of(const NodeCall& call) { return static_cast<double>(call.integer("p", 2)); }

Value lp_pool(NodeCall& call) {
  const Dims shape = shape_of(apply_op("max_pool", {call[0]}, window_attributes(call)));
  return reshape(norm(windows_of(call[0], places_for_pool(call, shape), 0), order_of(call), 2),
                 shape);
}

Value global_lp_pool(NodeCall& call) {
  require_rank(call[0], 3);
  return norm(call[0], order_of(call), axes_between(2, call.rank()), true);
}

Value max_unpool(NodeCall& call) {
  require_rank(call[0], 3);
  const int rank = call.rank() - 2;
  const Integers taps = list_for(call, "kernel_shape", rank, 1);
  const Integers strides = list_for(call, "strides", rank, 1);
  const Integers pads = list_for(call, "pads", 2 * static_cast<std::size_t>(rank), 0);
  Dims shape = call.shape();
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t reach = checked_add(checked_mul(shape[axis + 2] - 1, strides[axis]), taps[axis]);
    shape[axis + 2] =
        checked_add(reach, checked_mul(checked_add(pads[axis], pads[axis + rank]), -1));
  }
  if (call.has(2) && Dims(call.integers(2)) != shape) {
    // ONNX's tests count the places in the smaller tensor, and its runtime in the larger.
    fail(ErrorKind::unsupported, "its output_shape differs from {}", to_string(shape));
  }
  const Value zeros = call.filled({call.dtype(), {element_count(shape)}}, 0.0);
  return reshape(put_along_axis(zeros, flatten(call[1]), flatten(call[0]), 0), shape);
}

Value columns_to_image(NodeCall& call) {
  require_rank(call[0], 3, 3);
  const Dims image(call.integers(1));
  const Dims taps(call.integers(2));
  // A pool has no more than three axes, so each is tried by itself.
  const std::size_t rank = image.rank();
  if (taps.rank() != image.rank()) reject("image_shape and block_shape differ in length");
  const Integers pads = list_for(call, "pads", 2 * rank, 0);
  Dims windows;
  for (int axis = 0; axis < image.rank(); ++axis) {
    const PoolOptions line{.kernel_shape = {taps[axis]},
                           .strides = {list_for(call, "strides", rank, 1)[axis]},
                           .pads = {pads[axis], pads[axis + rank]},
                           .dilations = {list_for(call, "dilations", rank, 1)[axis]}};
    windows.push_back(
        size_of(max_pool(call.filled({DType::f32, {1, 1, image[axis]}}, 0.0), line), 2));
  }
  const Value places = transpose(window_places(call, image, windows, taps));
  const Dims planes{call.shape()[0], call.shape()[1] / element_count(taps)};
  const int64_t count = element_count(shape_of(places));
  const Value zeros = call.filled(
      {call.dtype(), {element_count(planes), checked_add(element_count(image), 1)}}, 0.0);
  const Value sums = put_along_axis(zeros, reshape(places, {1, count}),
                                    reshape(call[0], {element_count(planes), count}), 1, "add");
  return reshape(part_of(sums, 1, 0, element_count(image)), joined(planes, image));
}

}  // namespace

Translators pooling_translators() {
  return {
      {"MaxPool(X; auto_pad, ceil_mode, dilations, kernel_shape, pads, storage_order, strides)",
       max_pool_with_places},
      {"LpPool(X; auto_pad, ceil_mode, dilations, kernel_shape, p, pads, strides)", lp_pool},
      {"GlobalLpPool(X; p)", global_lp_pool},
      {"MaxUnpool(X, I, output_shape?; kernel_shape, pads, strides)", max_unpool},
      {"Col2Im(input, image_shape, block_shape; dilations, pads, strides)", columns_to_image},
  };
}

}  // namespace kingpost::onnx
