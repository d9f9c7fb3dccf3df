#include <cmath>
#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/definition.h"
#include "ops/definitions/views.h"
#include "ops/primitives/concatenate.h"
#include "ops/primitives/elementwise.h"

namespace kingpost {
namespace {

/// `shape` with `removed` axes from `axis` on replaced by `added`.
Dims spliced(const Dims& shape, int axis, int removed, const Dims& added) {
  Dims result = slice(shape, 0, axis);
  for (const int64_t size : added) result.push_back(size);
  for (const int64_t size : slice(shape, axis + removed, shape.rank())) result.push_back(size);
  return result;
}

/// Each run of elements along the axis, or else each element, `count` times over.
Value repeated(const Value& x, int axis, int64_t count, bool whole_runs) {
  if (count < 0) reject("it cannot repeat {} times", count);
  const Dims shape = x.type().shape;
  const int64_t before = element_count(slice(shape, 0, whole_runs ? axis : axis + 1));
  const int64_t after = element_count(slice(shape, whole_runs ? axis : axis + 1, shape.rank()));
  return reshape(broadcast_to(reshape(x, {before, 1, after}), {before, count, after}),
                 spliced(shape, axis, 1, {checked_mul(shape[axis], count)}));
}

Value tiled(const OpCall& call) {
  const Dims counts(call.list("reps"));
  Value x = call[0];
  while (x.type().shape.rank() < counts.rank()) x = expand_dims(x, 0);
  for (int i = 1; i <= counts.rank(); ++i) {
    x = repeated(x, x.type().shape.rank() - i, counts[-i], true);
  }
  return x;
}

Value squeezed(const OpCall& call) {
  const Dims x = call.shape();
  const Dims named = named_axes(call.list("axis"), x);
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (named[axis] != 0 && x[axis] == 1) continue;
    if (named[axis] != 0 && !call.list("axis").empty()) {
      reject("axis {} has size {}, not 1", axis, x[axis]);
    }
    shape.push_back(x[axis]);
  }
  return reshape(call[0], shape);
}

Value with_new_axis(const Value& x, int64_t axis) {
  const Dims shape = x.type().shape;
  return reshape(x, spliced(shape, checked_axis(axis, spliced(shape, 0, 0, {1})), 0, {1}));
}

Value flipped(const OpCall& call) {
  const Dims named = named_axes(call.list("axis"), call.shape());
  Value x = call[0];
  for (int axis = 0; axis < named.rank(); ++axis) {
    if (named[axis] != 0) x = slice(x, {-1}, {INT64_MIN}, {axis}, {-1});
  }
  return x;
}

/// Null if the inputs must first be given one type.
OpPtr make_concatenate(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  const auto differs = [&](const auto& type) { return type->dtype != inputs[0]->dtype; };
  if (std::ranges::any_of(inputs, differs)) return nullptr;
  return make_as<ConcatenateOp>(name, std::move(inputs), attributes);
}

Value concatenate_promoted(const OpCall& call) {
  std::vector<TensorType> types;
  std::ranges::transform(call.inputs, std::back_inserter(types), &Value::type);
  std::vector<Value> parts = call.inputs;
  for (Value& part : parts) part = as_type(part, promoted_type(types));
  return concatenate(parts, call.axis());
}

Value stacked(const OpCall& call) {
  std::vector<Value> parts = call.inputs;
  for (Value& part : parts) part = with_new_axis(part, call.integer("axis"));
  return concatenate(parts, call.integer("axis"));
}

std::vector<Value> split_parts(const OpCall& call) {
  const int axis = call.axis();
  const int64_t length = call.shape()[axis];
  std::vector<int64_t> ends = call.list("indices_or_sections");
  if (std::holds_alternative<int64_t>(call.attributes.at("indices_or_sections"))) {
    const int64_t count = std::exchange(ends, {}).front();
    if (count < 1 || length % count != 0 || count > std::max<int64_t>(length, 1 << 10)) {
      reject("axis {} cannot be cut into {} equal parts", axis, count);
    }
    for (int64_t i = 1; i < count; ++i) ends.push_back(length / count * i);
  }
  ends.push_back(length);
  std::vector<Value> parts;
  parts.reserve(ends.size());
  for (int64_t begin = 0; const int64_t end : ends) {
    parts.push_back(part_of(call[0], axis, std::exchange(begin, end), end));
  }
  return parts;
}

Value rolled(const OpCall& call) {
  if (!call.has("axis")) {
    return reshape(roll(flatten(call[0]), call.integer("shift"), 0), call.shape());
  }
  const int axis = call.axis();
  const int64_t length = call.shape()[axis];
  const int64_t cut = length == 0 ? 0 : (length - call.integer("shift") % length) % length;
  return concatenate({part_of(call[0], axis, cut, length), part_of(call[0], axis, 0, cut)}, axis);
}

enum class PadMode : std::uint8_t { constant, edge, reflect, wrap };

/// What goes before `x` along one axis, or after it.
Value margin_of(const OpCall& call, const Value& x, int axis, int64_t width, bool is_after) {
  const auto mode = static_cast<PadMode>(
      word_attribute(call.attributes, "mode", {"constant", "edge", "reflect", "wrap"}));
  const int64_t length = x.type().shape[axis];
  const Dims shape = spliced(x.type().shape, axis, 1, {width});
  if (mode == PadMode::constant) {
    return full(call.graph, shape, call.attributes.at("constant_values"), call.dtype());
  }
  const int64_t needed = mode == PadMode::edge ? 1 : mode == PadMode::reflect ? width + 1 : width;
  if (length < needed) reject("axis {} of {} is too short for a margin of {}", axis, length, width);
  if (mode == PadMode::wrap) {
    return is_after ? part_of(x, axis, 0, width) : part_of(x, axis, length - width, length);
  }
  const Value end =
      is_after ? part_of(x, axis, length - needed, length) : part_of(x, axis, 0, needed);
  if (mode == PadMode::edge) return broadcast_to(end, shape);
  return part_of(flip(end, axis), axis, is_after ? 1 : 0, is_after ? width + 1 : width);
}

Value padded(const OpCall& call) {
  const std::vector<int64_t> widths = call.list("pad_width");
  const int rank = call.shape().rank();
  if (widths.empty() || (widths.size() > 2 && std::ssize(widths) != 2 * int64_t{rank})) {
    reject("pad_width needs 1, 2 or {} values, not {}", 2 * rank, widths.size());
  }
  Value x = call[0];
  for (int axis = rank - 1; axis >= 0; --axis) {
    const int64_t before = widths[std::size_t{2} * axis % widths.size()];
    const int64_t after = widths[(std::size_t{2} * axis + 1) % widths.size()];
    if (before < 0 || after < 0) reject("pad_width must not be negative; slice crops");
    std::vector<Value> parts{x};
    if (before > 0) parts.insert(parts.begin(), margin_of(call, x, axis, before, false));
    if (after > 0) parts.push_back(margin_of(call, x, axis, after, true));
    if (parts.size() > 1) x = concatenate(parts, axis);
  }
  return x;
}

Value triangle_of(const OpCall& call) {
  const Dims shape = call.shape();
  if (shape.rank() < 2) reject("x must have at least two dimensions");
  const int64_t k = std::clamp(call.integer("k"), -shape[-2], shape[-1]);
  const Value diagonal = positions_along(call[0], shape.rank() - 2) + k;
  const Value column = positions_along(call[0], shape.rank() - 1);
  return where(call.name == "tril" ? less_equal(column, diagonal) : less_equal(diagonal, column),
               call[0], full(call.graph, {}, 0, call.dtype()));
}

/// i64 for integers, and otherwise f32.
DType generated_type(const OpCall& call, std::initializer_list<Number> numbers) {
  const bool is_whole = std::ranges::all_of(numbers, [](Number each) { return each.index() == 0; });
  return any_dtype_attribute(call.attributes).value_or(is_whole ? DType::i64 : DType::f32);
}

Value filled(const OpCall& call) {
  const Number value = call.number("fill_value");
  const TensorType type{generated_type(call, {value}), {}};
  const std::string name = std::visit([](auto held) { return fmt::format("{}", held); }, value);
  const Value one = Graph(call.graph).constant(name, std::make_shared<Progression>(type, value));
  return broadcast_to(one, Dims(call.list("shape")));
}

Value ranged(const OpCall& call) {
  const Number start = call.number("start");
  const Number stop = call.number("stop");
  const Number step = call.number("step");
  const auto wide = [](Number each) {
    return std::visit([](auto held) { return static_cast<long double>(held); }, each);
  };
  const auto steps = static_cast<double>((wide(stop) - wide(start)) / wide(step));
  if (!std::isfinite(steps) || steps > 0x1p53) reject("the range has no end");
  const TensorType type{generated_type(call, {start, stop, step}),
                        {static_cast<int64_t>(std::ceil(std::max(steps, 0.0)))}};
  return Graph(call.graph).constant("arange", std::make_shared<Progression>(type, start, step));
}

}  // namespace

std::vector<Definition> view_definitions() {
  return {
      {.description =
           {.signature = "reshape(x:any; shape:ints)",
            .summary =
                "The same elements in the same order. One size may be −1, for whatever is left",
            .samples = "; shape=[N,M]",
            .torch = "x.reshape(shape)",
            .onnx = "Reshape(x, shape; allowzero=1)"},
       .make = make_reshape},
      {.description = {.signature = "flatten(x:any)",
                       .summary = "The elements along one axis",
                       .torch = "x.flatten()"},
       .decompose =
           [](const OpCall& call) { return reshape(call[0], {element_count(call.shape())}); }},
      {.description = {.signature = "squeeze(x:any; axis=[])",
                       .summary = "Without these axes of size 1, or without all such",
                       .samples = "x[M,1,N]; axis=1",
                       .torch = "x.squeeze(dims(x, axis))",
                       .onnx = "Squeeze(x, axis)"},
       .decompose = squeezed},
      {.description = {.signature = "expand_dims(x:any; axis:int)",
                       .summary = "With a new axis of size 1",
                       .samples = "; axis=-2",
                       .torch = "x.unsqueeze(axis)",
                       .onnx = "Unsqueeze(x, axis)"},
       .decompose =
           [](const OpCall& call) { return with_new_axis(call[0], call.integer("axis")); }},
      {.description = {.signature = "transpose(x:any; perm=[])",
                       .summary = "Axis i is axis `perm[i]` of x. By default the axes are reversed",
                       .samples = "x[M,N] | x:i64[M,K,N]~-9..9; perm=[1,2,0]",
                       .torch = "x.permute(perm)",
                       .onnx = "Transpose"},
       .make = make_transpose},
      {.description = {.signature = "slice(x:any; starts:ints, ends=[], axes=[], steps=[])",
                       .summary = "Python's `x[start:end:step]` along each of the axes, which by "
                                  "default are the first",
                       .samples = "; starts=[1,1], ends=[-1,-1] | x[M,K,N]; starts=[-1,0], "
                                  "ends=[-99999,N], axes=[2,0], steps=[-3,2]",
                       .torch = "sliced(x, starts, ends, axes, steps)"},
       .make = make_slice},
      {.description = {.signature = "flip(x:any; axis=[])",
                       .summary = "Reversed along these axes, or along all",
                       .samples = "; axis=-1 | x:u8[M,N]~0..256",
                       .torch = "x.flip(dims(x, axis))"},
       .decompose = flipped},
      {.description = {.signature = "broadcast_to(x:any; shape:ints)",
                       .summary = "x, repeated along its axes of size 1 and along new first ones",
                       .samples = "x[M,1]; shape=[M,N] | x[N]; shape=[2,M,N]",
                       .torch = "x.broadcast_to(shape)",
                       .onnx = "Expand(x, shape)"},
       .make = make_broadcast},
      {.description = {.signature = "diagonal(x:any; offset=0, axis1=0, axis2=1)",
                       .summary = "A diagonal of two axes, as the last axis",
                       .samples = "x[M,N] | x[M,K,N]; offset=-1, axis1=2, axis2=0",
                       .torch = "x.diagonal(offset, axis1, axis2)"},
       .make = make_diagonal},
      {.description = {.signature = "sliding_window_view(x:any; window_shape:ints, axis=[])",
                       .summary = "Every window along these axes, or the last ones. The axes "
                                  "within a window come last",
                       .samples = "x[M,N,8]; window_shape=[3]",
                       .torch = "windows(x, window_shape, axis)"},
       .make = make_windows},
  };
}

std::vector<Definition> assembly_definitions() {
  return {
      {.description = {.signature = "concatenate(parts:any...; axis=0)",
                       .summary = "One after another along the axis, in their promoted type",
                       .samples = "a[M,N] b[M,K]; axis=1 | a[M,N] b:i8[K,N]~-9..9 c[1,N]",
                       .torch = "torch.cat(parts, axis)",
                       .onnx = "Concat"},
       .make = make_concatenate,
       .decompose = concatenate_promoted},
      {.description = {.signature = "stack(parts:any...; axis=0)",
                       .summary = "One after another along a new axis, in their promoted type",
                       .samples = "a[M,N] b[M,N] | a[M,N] b[M,N] c[M,N]; axis=-1",
                       .torch = "torch.stack(parts, axis)"},
       .decompose = stacked},
      {.description =
           {.signature = "split(x:any; indices_or_sections:ints, axis=0)",
            .summary = "So many equal parts, or the parts between these places",
            .samples =
                "x[M,3,N]; indices_or_sections=3, axis=1 | ; indices_or_sections=[1,-1], axis=1",
            .torch = "x.tensor_split(indices_or_sections, axis)"},
       .decompose = split_parts},
      {.description = {.signature = "tile(x:any; reps:ints)",
                       .summary = "Copies of x side by side, so many along each of the last axes",
                       .samples = "; reps=[2,3] | x[N]; reps=[2,1,2]",
                       .torch = "x.tile(reps)"},
       .decompose = tiled},
      {.description = {.signature = "repeat(x:any; repeats:int, axis:int?)",
                       .summary = "Each element so many times along the axis",
                       .samples = "; repeats=2, axis=0 | ; repeats=3, axis=-1 | ; repeats=2",
                       .torch = "x.repeat_interleave(repeats, axis)"},
       .decompose =
           [](const OpCall& call) {
             const int64_t count = call.integer("repeats");
             return call.has("axis") ? repeated(call[0], call.axis(), count, false)
                                     : repeated(flatten(call[0]), 0, count, false);
           }},
      {.description = {.signature = "roll(x:any; shift:int, axis:int?)",
                       .summary =
                           "Moved along the axis, with what leaves one end coming in at the other",
                       .samples = "; shift=3, axis=-1 | ; shift=-70, axis=0 | ; shift=5",
                       .torch = "x.roll(shift, () if axis is None else axis)"},
       .decompose = rolled},
      {.description = {.signature =
                           "pad(x:any; pad_width:ints, mode=constant, constant_values:number=0)",
                       .summary = "With margins: before and after each axis in turn, or the same "
                                  "for all. The mode may also be `edge`, `reflect` or `wrap`",
                       .samples = "; pad_width=[1,2] | ; pad_width=[0,2,3,0], constant_values=-inf "
                                  "| ; pad_width=2, mode=edge | x[M,9]; pad_width=[0,0,8,2], "
                                  "mode=reflect | x[9,N]; pad_width=[3,9,0,0], mode=wrap",
                       .torch = "padded(x, pad_width, mode, constant_values)"},
       .decompose = padded},
      {.description = {.signature = "tril(x:any; k=0)",
                       .summary = "x with zeros above its kth diagonal",
                       .samples = "x[M,N] | x:bool[2,M,N]; k=-2",
                       .torch = "x.tril(k)",
                       .onnx = "Trilu(x, k; upper=0)"},
       .decompose = triangle_of},
      {.description = {.signature = "triu(x:any; k=0)",
                       .summary = "x with zeros below its kth diagonal",
                       .samples = "x[M,N] | x:i64[2,M,N]~-9..9; k=1",
                       .torch = "x.triu(k)",
                       .onnx = "Trilu(x, k; upper=1)"},
       .decompose = triangle_of},
      {.description = {.signature = "full(; shape:ints, fill_value:number, dtype:dtype?)",
                       .summary =
                           "One value throughout. By default an integer is i64, and a real is f32",
                       .samples =
                           "; shape=[M,N], fill_value=0.5 | ; shape=[N], fill_value=-3, dtype=i8",
                       .torch = "torch.full(shape, fill_value, dtype=dtype)"},
       .decompose = filled},
      {.description = {.signature =
                           "arange(; start:number, stop:number, step:number=1, dtype:dtype?)",
                       .summary = "From start up to stop, which is left out",
                       .samples = "; start=0, stop=N | ; start=2.5, stop=-N, step=-0.25",
                       .torch = "torch.arange(start, stop, step, dtype=dtype)"},
       .decompose = ranged},
  };
}

}  // namespace kingpost
