#include <functional>
#include <limits>

#include "base/error.h"
#include "base/shape.h"
#include "ops/definition.h"
#include "ops/primitives/pool.h"
#include "ops/primitives/resize.h"

namespace kingpost {
namespace {

/// Indices or weights, which are worked out as they are read.
template <class T>
class Tabulated final : public Source {
 public:
  Tabulated(const Dims& shape, std::function<T(int64_t)> element)
      : Source({std::is_same_v<T, float> ? DType::f32 : DType::i64, shape}),
        element_(std::move(element)) {}

  void read(int64_t first, int64_t count, void* out) const override {
    for (int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = element_(first + i);
  }

 private:
  std::function<T(int64_t)> element_;
};

template <class T>
Value tabulated(const OpCall& call, const Dims& shape, std::function<T(int64_t)> element) {
  return Graph(call.graph)
      .constant("a table", std::make_shared<Tabulated<T>>(shape, std::move(element)));
}

std::vector<int64_t> spatial_axes(const OpCall& call) {
  if (call.shape().rank() < 3) reject("x must have a batch, channels and a spatial dimension");
  std::vector<int64_t> axes;
  for (int axis = 2; axis < call.shape().rank(); ++axis) axes.push_back(axis);
  return axes;
}

/// Drops the taps that fall in the padding for every output. A window may be far larger than x.
ConvAxis without_idle_taps(ConvAxis a) {
  const int64_t last = (a.out - 1) * a.stride;
  const int64_t first = std::clamp<int64_t>((a.pad_begin - last) / a.dilation, 0, a.taps - 1);
  a.taps = std::max(a.taps_within(0, {0, a.in}).end, first + 1) - first;
  a.pad_begin -= first * a.dilation;
  return a;
}

Value pooled_by_windows(const OpCall& call) {
  const PoolOp op(call.name, {call[0].type()}, call.attributes);
  const int rank = call.shape().rank();
  if (element_count(op.outputs()[0].shape) == 0) {
    return full(call.graph, op.outputs()[0].shape, 0, call.dtype());
  }
  std::vector<int64_t> margins(4), extents, ends, steps, tap_steps, tap_axes;
  Value divisor;
  for (int axis = 2; axis < rank; ++axis) {
    const ConvAxis a = op.geometry().axes.at(3 - rank + axis);
    const Range counted = op.counted().at(3 - rank + axis);
    const int64_t last = (a.out - 1) * a.stride;
    const ConvAxis used = without_idle_taps(a);
    margins.push_back(used.pad_begin);
    margins.push_back(std::max<int64_t>(last + used.extent() - used.pad_begin - a.in, 0));
    extents.push_back(used.extent());
    ends.push_back(last + 1);
    steps.push_back(a.stride);
    tap_steps.push_back(a.dilation);
    tap_axes.push_back(rank + axis - 2);
    const Value counts = along_axis(
        tabulated<float>(call, {a.out},
                         [=](int64_t output) {
                           return static_cast<float>(a.taps_within(output, counted).size());
                         }),
        axis, rank);
    divisor = divisor ? divisor * counts : counts;
  }
  const double neutral = op.averages() ? 0 : -std::numeric_limits<double>::infinity();
  const std::vector<int64_t> starts(rank - 2);
  Value windows = sliding_window_view(pad(call[0], margins, "constant", neutral), extents);
  windows = slice(slice(windows, starts, ends, spatial_axes(call), steps), starts, extents,
                  tap_axes, tap_steps);
  if (!op.averages()) return max(windows, tap_axes);
  return as_type(sum(as_type(windows, DType::f32), tap_axes) / divisor, call.dtype());
}

/// Along one axis, with windows of unequal lengths. The shorter repeat their last element.
Value pooled_unevenly(const OpCall& call, const Value& x, int axis, int64_t size, bool averages) {
  const int64_t in = x.type().shape[axis];
  checked_mul(in, size);
  const auto window = [=](int64_t output) {
    return Range{output * in / size, ceil_div((output + 1) * in, size)};
  };
  const int64_t longest = ceil_div(in, size) + 1;
  const Value places = tabulated<int64_t>(call, {size, longest}, [=](int64_t i) {
    return std::min(window(i / longest).begin + i % longest, window(i / longest).end - 1);
  });
  const Value windows = take(x, places, axis);
  if (!averages) return max(windows, axis + 1);
  const int rank = x.type().shape.rank();
  const Value lengths = tabulated<float>(
      call, {size}, [=](int64_t output) { return static_cast<float>(window(output).size()); });
  const Value counts =
      less(positions_along(windows, axis + 1), along_axis(lengths, axis, rank + 1));
  return sum(where(counts, windows, 0), axis + 1) / along_axis(lengths, axis, rank);
}

Value pooled_adaptively(const OpCall& call) {
  const bool averages = call.name == "adaptive_average_pool";
  const std::vector<int64_t> axes = spatial_axes(call);
  std::vector<int64_t> sizes = call.list("output_size");
  if (sizes.size() == 1) sizes.resize(axes.size(), sizes.front());
  if (sizes.empty()) reject("output_size is empty");
  axis_list({{"output_size", sizes}}, "output_size", static_cast<int>(axes.size()), 1);
  if (std::ranges::max(sizes) == 1) {
    return averages ? mean(call[0], axes, true) : max(call[0], axes, true);
  }
  std::vector<int64_t> kernel;
  for (const int64_t axis : axes) {
    const int64_t in = call.shape()[static_cast<int>(axis)];
    if (in == 0) reject("axis {} has nothing to pool", axis);
    if (in % sizes[axis - 2] == 0) kernel.push_back(in / sizes[axis - 2]);
  }
  if (kernel.size() == axes.size()) {
    const PoolOptions options{.kernel_shape = kernel, .strides = kernel};
    return averages ? average_pool(call[0], options) : max_pool(call[0], options);
  }
  Value x = averages ? as_type(call[0], DType::f32) : call[0];
  for (const int64_t axis : axes) {
    x = pooled_unevenly(call, x, static_cast<int>(axis), sizes[axis - 2], averages);
  }
  return as_type(x, call.dtype());
}

Value resized_along(const OpCall& call, const Value& x, int axis, int64_t size) {
  const Dims shape = x.type().shape;
  const Sampling sampling({shape[axis], size}, call.attributes);
  if (size == shape[axis]) return x;
  if (sampling.only_repeats()) return repeat(x, size / shape[axis], axis);
  const auto taken = [&](int64_t Sampling::Sample::*which) {
    const auto place = [=](int64_t output) { return sampling.at(output).*which; };
    return take(x, tabulated<int64_t>(call, {size}, place), axis);
  };
  if (!sampling.is_linear()) return taken(&Sampling::Sample::first);
  const Value weight = along_axis(
      tabulated<float>(call, {size}, [=](int64_t output) { return sampling.at(output).weight; }),
      axis, shape.rank());
  return taken(&Sampling::Sample::first) * (1 - weight) + taken(&Sampling::Sample::second) * weight;
}

Value resized_by_axes(const OpCall& call) {
  const std::vector<int64_t> sizes = call.list("sizes");
  Value x = call[0];
  // The last axis is the dearest to gather along, so it goes while an enlarged tensor is small.
  for (int axis = call.shape().rank() - 1; axis >= 2; --axis) {
    x = resized_along(call, x, axis, sizes.at(axis - 2));
  }
  return as_type(x, call.dtype());
}

}  // namespace

std::vector<Definition> pooling_definitions() {
  return {
      {.description =
           {.signature = "max_pool(x; kernel_shape:ints, strides=[], pads=[], dilations=[], "
                         "ceil_mode=false, auto_pad=NOTSET)",
            .summary = "ONNX's MaxPool, in 1 to 3 dimensions",
            .samples = "x[1,K,M,N]; kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1] | x[2,K,N]; "
                       "kernel_shape=[2], strides=[3], dilations=[2], pads=[1,1], ceil_mode=true",
            .torch = "max_pooled(x, kernel_shape, strides, pads, dilations, ceil_mode, auto_pad)",
            .onnx = "MaxPool"},
       .make = make_as<PoolOp>,
       .decompose = pooled_by_windows},
      {.description =
           {.signature = "average_pool(x; kernel_shape:ints, strides=[], pads=[], dilations=[], "
                         "ceil_mode=false, auto_pad=NOTSET, count_include_pad=false)",
            .summary = "ONNX's AveragePool, in 1 to 3 dimensions",
            .samples = "x[1,K,M,N]; kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1] | x[2,K,N]; "
                       "kernel_shape=[4], strides=[3], pads=[2,2], ceil_mode=true, "
                       "count_include_pad=true | x[1,K,3,M,N]; kernel_shape=[2,1,3], "
                       "pads=[0,0,1,1,0,1]",
            .torch = "average_pooled(x, kernel_shape, strides, pads, dilations, ceil_mode, "
                     "auto_pad, count_include_pad)",
            .onnx = "AveragePool"},
       .make = make_as<PoolOp>,
       .decompose = pooled_by_windows},
      {.description = {.signature = "global_max_pool(x)",
                       .summary = "The greatest of each channel of x [batch, channels, ...]",
                       .samples = "x[2,K,M,N]",
                       .torch = "x.amax(dims(x, [])[2:], True)",
                       .onnx = "GlobalMaxPool"},
       .decompose = [](const OpCall& call) { return max(call[0], spatial_axes(call), true); }},
      {.description = {.signature = "global_average_pool(x)",
                       .summary = "The mean of each channel of x [batch, channels, ...]",
                       .samples = "x[2,K,M,N]",
                       .torch = "x.mean(dims(x, [])[2:], True)",
                       .onnx = "GlobalAveragePool"},
       .decompose = [](const OpCall& call) { return mean(call[0], spatial_axes(call), true); }},
      {.description = {.signature = "adaptive_max_pool(x; output_size:ints)",
                       .summary = "PyTorch's: output i of n takes the inputs from ⌊i·in/n⌋ up to "
                                  "⌈(i+1)·in/n⌉",
                       .samples = "x[1,K,M,N]; output_size=[7,3] | x[2,K,12]; output_size=4",
                       .torch = "getattr(F, f'adaptive_max_pool{x.ndim - 2}d')(x, output_size)"},
       .decompose = pooled_adaptively},
      {.description = {.signature = "adaptive_average_pool(x; output_size:ints)",
                       .summary = "The means of the same windows",
                       .samples = "x[1,K,M,N]; output_size=[7,3] | x[2,K,12]; output_size=4",
                       .torch = "getattr(F, f'adaptive_avg_pool{x.ndim - 2}d')(x, output_size)"},
       .decompose = pooled_adaptively},
      {.description =
           {.signature = "resize(x; sizes:ints, mode=nearest, coordinate_transformation_mode="
                         "half_pixel, nearest_mode=round_prefer_floor)",
            .summary = "ONNX's Resize of the spatial axes to these sizes. The mode may also be "
                       "`linear`",
            .samples = "x[1,K,16,8]; sizes=[32,16], mode=linear | x[2,K,N]; sizes=[M], "
                       "coordinate_transformation_mode=asymmetric, nearest_mode=floor | "
                       "x[1,K,5,9]; sizes=[9,17], mode=linear, "
                       "coordinate_transformation_mode=align_corners | x[1,K,3,5]; sizes=[6,15]",
            .torch = "resized(x, sizes, mode, coordinate_transformation_mode, nearest_mode)"},
       .make = make_as<ResizeOp>,
       .decompose = resized_by_axes},
  };
}

}  // namespace kingpost
