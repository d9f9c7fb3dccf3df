#include <cmath>

#include "onnx/known.h"
#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

Value sizes(NodeCall& call) {
  const Dims shape = call.shape();
  const auto place = [&](std::string_view name, int64_t usual) {
    const int64_t given = call.integer(name, usual);
    return static_cast<int>(
        std::clamp<int64_t>(given < 0 ? given + shape.rank() : given, 0, shape.rank()));
  };
  const Dims part =
      slice(shape, place("start", 0), std::max(place("start", 0), place("end", shape.rank())));
  return call.constant(known_integers({DType::i64, {part.rank()}}, to_list(part)));
}

Value reshaped(NodeCall& call) {
  Dims shape(call.integers(1));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 0 && !call.flag("allowzero")) shape[axis] = size_of(call[0], axis);
  }
  return reshape(call[0], shape);
}

Value flattened(NodeCall& call) {
  const Dims shape = call.shape();
  const int axis = call.integer("axis", 1) == shape.rank() ? shape.rank() : call.axis(1);
  return reshape(call[0],
                 {element_count(slice(shape, 0, axis)), element_count(from_axis(shape, axis))});
}

Value squeezed(NodeCall& call) {
  const Integers axes = call.list_or_input("axes", 1);
  const Dims old = call.shape();
  const Dims named = named_axes(axes, old);
  Dims shape;
  for (int axis = 0; axis < old.rank(); ++axis) {
    if (named[axis] != 0 && old[axis] == 1) continue;
    if (named[axis] != 0 && !axes.empty()) reject("axis {} of {} is not 1", axis, to_string(old));
    shape.push_back(old[axis]);
  }
  return reshape(call[0], shape);
}

Value unsqueezed(NodeCall& call) {
  const Integers axes = call.list_or_input("axes", 1);
  if (axes.empty()) return call[0];
  const Dims old = call.shape();
  Dims shape(Integers(old.rank() + axes.size(), 1));
  const Dims named = named_axes(axes, shape);
  for (int axis = 0, next = 0; axis < shape.rank(); ++axis) {
    if (named[axis] == 0) shape[axis] = old[next++];
  }
  return reshape(call[0], shape);
}

Value expanded(NodeCall& call) {
  const Dims asked(call.integers(1));
  const std::optional<Dims> shape = broadcast_shapes(call.shape(), asked);
  if (!shape) reject("{} does not broadcast with {}", to_string(call.shape()), to_string(asked));
  return *shape == call.shape() ? call[0] : broadcast_to(call[0], *shape);
}

Value sliced(NodeCall& call) {
  Integers starts = call.list_or_input("starts", 1);
  const Integers ends = call.list_or_input("ends", 2);
  const Integers axes = call.list_or_input("axes", 3);
  const Integers steps = call.list_or_input("steps", 4);
  // A start before the beginning is the first element, even when going backwards.
  for (int i = 0; i < std::ssize(starts); ++i) {
    starts[i] = std::max(starts[i], -size_of(call[0], i < std::ssize(axes) ? axes[i] : i));
  }
  return starts.empty() ? call[0] : slice(call[0], starts, ends, axes, steps);
}

Results split_parts(NodeCall& call) {
  const int axis = call.axis(0);
  const int64_t length = call.shape()[axis];
  const Integers given = call.list_or_input("split", 1);
  if (!given.empty() && std::ssize(given) != call.output_count()) {
    reject("it has {} sizes for {} outputs", given.size(), call.output_count());
  }
  std::vector<Value> parts;
  int64_t start = 0;
  for (int i = 0; i < call.output_count(); ++i) {
    const int64_t size =
        given.empty() ? std::min(ceil_div(length, call.output_count()), length - start) : given[i];
    if (size < 0 || size > length - start) break;
    parts.push_back(part_of(call[0], axis, start, start + size));
    start += size;
  }
  if (start != length || std::ssize(parts) != call.output_count()) {
    reject("its sizes do not add up to {}", length);
  }
  return parts;
}

Value with_margins(NodeCall& call) {
  const Integers pads = call.list_or_input("pads", 1);
  const Integers axes = call.has(3) ? call.integers(3) : axes_between(0, call.rank());
  if (pads.size() != 2 * axes.size()) {
    reject("it has {} pads for {} axes", pads.size(), axes.size());
  }
  const bool has_value = call.has(2) && element_count(call.shape(2)) != 0;
  const Number value = has_value ? call.number(2) : Number(call.real("value", 0));
  Value x = call[0];
  Integers widths(2 * static_cast<std::size_t>(call.rank()));
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = checked_axis(axes[i], call.shape());
    const int64_t before = pads[i];
    const int64_t after = pads[i + axes.size()];
    if (before < 0 || after < 0) {
      const int64_t size = size_of(x, axis);
      if (before < -size || after < -size - std::min<int64_t>(before, 0)) {
        reject("it crops more than there is");
      }
      x = part_of(x, axis, -std::min<int64_t>(before, 0), size + std::min<int64_t>(after, 0));
    }
    widths[2 * static_cast<std::size_t>(axis)] = std::max<int64_t>(before, 0);
    widths[2 * static_cast<std::size_t>(axis) + 1] = std::max<int64_t>(after, 0);
  }
  if (std::ranges::count(widths, 0) == std::ssize(widths)) return x;
  return pad(x, widths, call.word("mode", "constant"),
             std::visit([](auto held) { return Scalar(held); }, value));
}

Value centred(NodeCall& call) {
  const Integers wanted = call.integers(1);
  const Integers axes = call.list("axes", axes_between(0, call.rank()));
  if (wanted.size() != axes.size()) {
    reject("it has {} sizes for {} axes", wanted.size(), axes.size());
  }
  Value x = call[0];
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = checked_axis(axes[i], call.shape());
    const int64_t extra = size_of(x, axis) - require_positive("a size", wanted[i]);
    x = extra > 0 ? part_of(x, axis, extra / 2, extra / 2 + wanted[i])
                  : padded(x, axis, -extra / 2, -extra + extra / 2);
  }
  return x;
}

Value constant_of_shape(NodeCall& call) {
  const Dims shape(call.integers(0));
  if (!call.has("value")) return call.filled({DType::f32, shape}, 0.0);
  return broadcast_to(reshape(call.constant(call.attribute<SourcePtr>("value")), {}), shape);
}

Value range(NodeCall& call) {
  const Number start = call.number(0);
  const Number limit = call.number(1);
  const Number step = call.number(2);
  // A long double holds every i64.
  const auto exact = [](Number number) {
    return std::visit([](auto held) { return static_cast<long double>(held); }, number);
  };
  const long double distance = is_float(call.dtype())
                                   ? static_cast<float>(to_real(limit) - to_real(start))
                                   : exact(limit) - exact(start);
  const auto count = static_cast<double>(std::ceil(distance / exact(step)));
  if (!std::isfinite(count)) reject("the range never ends");
  const TensorType type{call.dtype(), {std::max<int64_t>(truncated(count), 0)}};
  return call.constant(std::make_shared<Progression>(type, start, step));
}

Value eye(NodeCall& call) {
  require_rank(call[0], 2, 2);
  const Value diagonals =
      call.counting(call.shape()[1], 1, 2) - call.counting(call.shape()[0], 0, 2);
  return as_type(equal(diagonals, call.integer("k", 0)), call.named_type("dtype", call.dtype()));
}

Value triangle(NodeCall& call) {
  const int64_t k = call.has(1) ? call.whole(1) : 0;
  return call.flag("upper", true) ? triu(call[0], k) : tril(call[0], k);
}

Value depth_to_space(NodeCall& call) {
  require_rank(call[0], 4, 4);
  const Dims x = call.shape();
  const int64_t block = require_positive("blocksize", call.integer("blocksize"));
  const int64_t depth = x[1] / checked_mul(block, block);
  const Value parts =
      call.word("mode", "DCR") == "DCR"
          ? transpose(reshape(call[0], {x[0], block, block, depth, x[2], x[3]}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(call[0], {x[0], depth, block, block, x[2], x[3]}),
                      {0, 1, 4, 2, 5, 3});
  return reshape(parts, {x[0], depth, x[2] * block, x[3] * block});
}

Value space_to_depth(NodeCall& call) {
  require_rank(call[0], 4, 4);
  const Dims x = call.shape();
  const int64_t block = require_positive("blocksize", call.integer("blocksize"));
  const Value parts = reshape(call[0], {x[0], x[1], x[2] / block, block, x[3] / block, block});
  return reshape(transpose(parts, {0, 3, 5, 1, 2, 4}),
                 {x[0], x[1] * block * block, x[2] / block, x[3] / block});
}

}  // namespace

Translators layout_translators() {
  const auto size = [](NodeCall& call) {
    return call.constant(known_integers({DType::i64}, Integers{element_count(call.shape())}));
  };
  return {
      {"Shape(data; start, end)", sizes, Translator::Reads::shapes},
      {"Size(data)", size, Translator::Reads::shapes},
      {"Reshape(data, shape; allowzero)", reshaped},
      {"Flatten(input; axis)", flattened},
      {"Squeeze(data, axes?; axes)", squeezed},
      {"Unsqueeze(data, axes?; axes)", unsqueezed},
      {"Expand(input, shape)", expanded},
      {"Slice(data, starts?, ends?, axes?, steps?; starts, ends, axes)", sliced},
      {"Split(input, split?; axis, split, num_outputs)", split_parts},
      {"Tile(input, repeats)", [](NodeCall& call) { return tile(call[0], call.integers(1)); }},
      {"Pad(data, pads?, constant_value?, axes?; mode, pads, value)", with_margins},
      {"CenterCropPad(input_data, shape; axes)", centred},
      {"ConstantOfShape(input; value)", constant_of_shape},
      {"Range(start, limit, delta)", range},
      {"EyeLike(input; dtype, k)", eye},
      {"Trilu(input, k?; upper)", triangle},
      {"DepthToSpace(input; blocksize, mode=DCR|CRD)", depth_to_space},
      {"SpaceToDepth(input; blocksize)", space_to_depth},
  };
}

}  // namespace kingpost::onnx
