// ONNX's Resize. What our own `resize` cannot do is a weighted sum along each axis in turn.
#include <cmath>

#include "onnx/known.h"
#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

struct Method {
  std::string mode, placing, rounding;
  double cubic_a, outside_value;
  bool antialias, excludes_outside;
};

/// One axis.
struct Stretch {
  int64_t in, out;
  double scale = 1;
  /// The region that `tf_crop_and_resize` takes, as shares of the axis.
  double start = 0, end = 1;

  bool changes() const { return in != out || scale != 1 || start != 0 || end != 1; }
  /// Whether the scale, which is an f32, says no more than the sizes.
  bool is_whole() const {
    const auto size = static_cast<double>(out);
    return std::abs(scale * static_cast<double>(in) - size) <= 0x1p-22 * size;
  }

  /// Where output `o` lies in the input.
  double place(int64_t o, const std::string& placing) const {
    const auto x = static_cast<double>(o);
    const auto size = static_cast<double>(in);
    const double length = is_whole() ? static_cast<double>(out) : scale * size;
    if (placing == "asymmetric") return x * size / length;
    if (placing == "align_corners") return length > 1 ? x * (size - 1) / (length - 1) : 0;
    if (placing == "tf_crop_and_resize") {
      const double extent = (end - start) * (size - 1);
      return start * (size - 1) + (length > 1 ? x * extent / (length - 1) : extent / 2);
    }
    if (placing == "pytorch_half_pixel" && out == 1) return 0;
    const double centred = (x + 0.5) * size / length;
    if (placing == "tf_half_pixel_for_nn") return centred;
    const double slack =
        placing == "half_pixel_symmetric" ? 1 - static_cast<double>(out) / length : 0;
    return centred - 0.5 + slack * size / 2;
  }
};

double nearest_to(double x, const std::string& rounding) {
  if (rounding == "floor") return std::floor(x);
  if (rounding == "ceil") return std::ceil(x);
  return rounding == "round_prefer_ceil" ? std::floor(x + 0.5) : std::ceil(x - 0.5);
}

double weight_at(double distance, const Method& method) {
  if (method.mode == "linear") return std::max(1 - distance, 0.0);
  const double a = method.cubic_a;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

Value stretched(const NodeCall& call, const Value& x, int axis, const Stretch& line,
                const Method& method) {
  const bool is_nearest = method.mode == "nearest";
  const double squeezed = method.antialias ? std::min(line.scale, 1.0) : 1;
  const int64_t reach = truncated(std::ceil((method.mode == "cubic" ? 2 : 1) / squeezed));
  const int64_t taps = is_nearest ? 1 : checked_mul(2, reach);
  const Dims table{line.out, taps};
  std::vector<double> places(table_size(table));
  std::vector<double> weights(places.size());
  std::vector<double> inside(line.out);
  const auto last = static_cast<double>(line.in - 1);
  for (int64_t o = 0; o < line.out; ++o) {
    const double centre = line.place(o, method.placing);
    inside[o] = centre >= 0 && centre <= last ? 1 : 0;
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double at = is_nearest ? nearest_to(centre, method.rounding)
                                   : std::floor(centre) + static_cast<double>(tap + 1 - reach);
      places[o * taps + tap] = std::clamp(at, 0.0, last);
      if (method.excludes_outside && (at < 0 || at > last)) continue;
      total += weights[o * taps + tap] = weight_at(std::abs(at - centre) * squeezed, method);
    }
    for (int64_t tap = 0; tap < taps; ++tap) weights[o * taps + tap] /= total;
  }

  Value y = take(x, call.constant(known_reals({DType::i64, table}, places)), axis);
  const Dims spread = joined(table, Dims(Integers(rank_of(x) - 1 - axis, 1)));
  y = is_nearest ? squeeze(y, axis + 1)
                 : sum(y * call.constant(known_reals({DType::f32, spread}, weights)), axis + 1);
  if (method.placing != "tf_crop_and_resize") return y;
  const Value mask = call.constant(known_reals({DType::boolean, {line.out}}, inside));
  return where(along_axis(mask, axis, rank_of(x)), y, method.outside_value);
}

bool is_our_resize(const std::vector<Stretch>& lines, const Method& method) {
  const std::set<std::string> placings{"half_pixel", "pytorch_half_pixel", "align_corners",
                                       "asymmetric"};
  return lines.size() >= 3 && lines.size() <= 5 && !lines[0].changes() && !lines[1].changes() &&
         method.mode != "cubic" && !method.antialias && placings.contains(method.placing) &&
         std::ranges::all_of(lines, &Stretch::is_whole);
}

Value resized(const NodeCall& call, const std::vector<Stretch>& lines, const Method& method) {
  Integers sizes;
  for (const Stretch& line : lines) {
    if (!(line.scale > 0) || line.out < 0 || (line.in == 0 && line.out != 0)) {
      reject("it cannot make {} elements of {}", line.out, line.in);
    }
    sizes.push_back(line.out);
  }
  if (is_float(call.dtype()) && is_our_resize(lines, method)) {
    return resize(call[0], {sizes.begin() + 2, sizes.end()},
                  {method.mode, method.placing, method.rounding});
  }
  if (!is_float(call.dtype()) && method.mode != "nearest") {
    fail(ErrorKind::unsupported, "kingpost interpolates only floats");
  }
  Value x = call[0];
  for (int axis = 0; axis < call.rank(); ++axis) {
    if (lines[axis].changes()) x = stretched(call, x, axis, lines[axis], method);
  }
  return as_type(x, call.dtype());
}

bool is_given(const NodeCall& call, int input) {
  return call.has(input) && element_count(call.shape(input)) != 0;
}

std::vector<Stretch> stretches(const NodeCall& call, int scales_input) {
  std::vector<Stretch> lines;
  for (const int64_t size : call.shape()) lines.push_back({size, size});
  const Integers axes = call.list("axes", axes_between(0, call.rank()));
  const bool has_sizes = is_given(call, 3);
  const std::vector<double> given = call.reals(has_sizes ? 3 : scales_input);
  const bool crops = call.word("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  const std::vector<double> region = crops ? call.reals(1) : std::vector<double>();
  if (given.size() != axes.size() || (crops && region.size() != 2 * axes.size())) {
    reject("its scales, sizes or roi do not fit {} axes", axes.size());
  }
  std::vector<double> scales;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Stretch& line = lines[checked_axis(axes[i], call.shape())];
    const auto size = static_cast<double>(line.in);
    scales.push_back(line.scale = !has_sizes ? given[i] : size == 0 ? 1 : given[i] / size);
    line.out = truncated(has_sizes ? given[i] : static_cast<float>(given[i] * size));
    if (crops) std::tie(line.start, line.end) = std::pair(region[i], region[i + axes.size()]);
  }
  const std::string policy = call.word("keep_aspect_ratio_policy", "stretch");
  if (!has_sizes || policy == "stretch") return lines;
  for (const int64_t axis : axes) {
    Stretch& line = lines[checked_axis(axis, call.shape())];
    line.scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
    line.out = truncated(std::round(line.scale * static_cast<double>(line.in)));
  }
  return lines;
}

}  // namespace

Translators resize_translators() {
  const auto translate = [](NodeCall& call) {
    const bool is_old = call.opset() < 11;
    const Method method{
        call.word("mode", "nearest"),
        call.word("coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel"),
        call.word("nearest_mode", is_old ? "floor" : "round_prefer_floor"),
        call.real("cubic_coeff_a", -0.75),
        call.real("extrapolation_value", 0),
        call.flag("antialias"),
        call.flag("exclude_outside")};
    return resized(call, stretches(call, is_old ? 1 : 2), method);
  };
  return {
      {"Upsample(X, scales; mode=nearest|linear)", translate},
      {"Resize(X, roi?, scales?, sizes?; antialias, axes, cubic_coeff_a, exclude_outside, "
       "extrapolation_value, "
       "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_"
       "corners|asymmetric|tf_crop_and_resize|tf_half_pixel_for_nn, "
       "keep_aspect_ratio_policy=stretch|not_larger|not_smaller, mode=nearest|linear|cubic, "
       "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil)",
       translate},
  };
}

}  // namespace kingpost::onnx
