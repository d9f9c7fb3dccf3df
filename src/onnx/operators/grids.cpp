// Sampling an image at places that a grid gives, from −1 to 1.
#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

/// A sample's neighbour. Both tensors are [batch, 1, samples].
struct Tap {
  Value place, weight;
};

/// Folded back into [low, high], as between two mirrors.
Value mirrored(const Value& x, double low, double high) {
  const double span = high - low;
  if (span <= 0) return x * 0;
  return high - abs(remainder(x - low, 2 * span) - span);
}

std::vector<Tap> taps_along(const NodeCall& call, const Value& coordinate, int64_t length) {
  const auto size = static_cast<double>(length);
  const double margin = call.flag("align_corners") ? 0 : 0.5;
  const std::string mode = call.word("mode", "linear");
  const std::string padding = call.word("padding_mode", "zeros");
  const auto kept_inside = [&](const Value& x) {
    if (padding == "zeros") return x;
    return clip(padding == "border" ? x : mirrored(x, -margin, size - 1 + margin), 0, size - 1);
  };
  const bool is_cubic = mode.ends_with("cubic");
  Value x = (coordinate + 1) * ((size - 1) / 2 + margin) - margin;
  if (!is_cubic) x = kept_inside(x);
  const Value first = mode == "nearest" ? round(x) : floor(x);

  std::vector<Tap> taps;
  for (int step = is_cubic ? -1 : 0; step <= (is_cubic ? 2 : mode == "nearest" ? 0 : 1); ++step) {
    const Value d = abs(x - (first + step));
    const Value weight = mode == "nearest"        ? d * 0 + 1
                         : !is_cubic              ? 1 - d
                         : step == 0 || step == 1 ? (1.25 * d - 2.25) * d * d + 1
                                                  : -0.75 * (d - 1) * square(d - 2);
    const Value place = kept_inside(first + step);
    const Value nearest = clip(place, 0, size - 1);
    taps.push_back({as_type(nearest, DType::i64), where(equal(place, nearest), weight, 0)});
  }
  return taps;
}

Value grid_sample(NodeCall& call) {
  require_rank(call[0], 3, 5);
  require_rank(call[1], call.rank(), call.rank());
  if (call.word("mode", "").ends_with("cubic") && call.word("padding_mode", "") == "border") {
    fail(ErrorKind::unsupported, "runtimes disagree on a cubic at the border");
  }
  const Dims image = from_axis(call.shape(), 2);
  const Dims samples = slice(call.shape(1), 1, call.rank() - 1);
  const Dims planes = slice(call.shape(), 0, 2);
  const Value grid =
      reshape(widened(call[1]), {planes[0], 1, element_count(samples), image.rank()});
  std::vector<Tap> corners;
  for (int axis = 0; axis < image.rank(); ++axis) {
    // A grid names the last axis first.
    const std::vector<Tap> taps =
        taps_along(call, at_place(grid, 3, image.rank() - 1 - axis), image[axis]);
    std::vector<Tap> more;
    for (const Tap& corner : corners) {
      for (const Tap& tap : taps) {
        more.push_back({corner.place * image[axis] + tap.place, corner.weight * tap.weight});
      }
    }
    corners = axis == 0 ? taps : more;
  }
  const Value x = reshape(call[0], joined(planes, {element_count(image)}));
  Value total;
  for (const auto& [place, weight] : corners) {
    const Value term = where(equal(weight, 0), 0, take_along_axis(x, place, 2) * weight);
    total = total ? total + term : term;
  }
  return reshape(as_type(total, call.dtype()), joined(planes, samples));
}

Value affine_grid(NodeCall& call) {
  require_rank(call[0], 3, 3);
  const Dims image = from_axis(Dims(call.integers(1)), 2);
  const double margin = call.flag("align_corners") ? 0 : 0.5;
  std::vector<Value> coordinates;
  for (int axis = image.rank() - 1; axis >= 0; --axis) {
    const double span = std::max(static_cast<double>(image[axis]) - 1 + 2 * margin, 1.0);
    const Value places = widened(call.counting(image[axis], axis, image.rank()));
    coordinates.push_back(broadcast_to((places + margin) * (2 / span) - 1, image));
  }
  coordinates.push_back(call.filled({DType::f32, image}, 1.0));
  const Value points = reshape(stack(coordinates, -1), {element_count(image), image.rank() + 1});
  const Value grid = matmul(points, call[0], {.transpose_b = true, .dtype = call.dtype()});
  return reshape(grid, joined(joined({call.shape()[0]}, image), {image.rank()}));
}

}  // namespace

Translators grid_translators() {
  return {
      {"GridSample(X, grid; align_corners, mode=nearest|linear|bilinear|cubic|bicubic, "
       "padding_mode=zeros|border|reflection)",
       grid_sample},
      {"AffineGrid(theta, size; align_corners)", affine_grid},
  };
}

}  // namespace kingpost::onnx
