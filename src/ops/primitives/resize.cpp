#include "ops/primitives/resize.h"

#include <algorithm>

#include "base/error.h"
#include "ops/arguments.h"
#include "ops/composite.h"

namespace kingpost {

Sampling::Sampling(const ConvAxis& axis, const Attributes& attributes)
    : in_(axis.in),
      out_(axis.out),
      is_linear_(word_attribute(attributes, "mode", {"nearest", "linear"}) == 1),
      rounding_(static_cast<Rounding>(
          word_attribute(attributes, "nearest_mode",
                         {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))) {
  enum Mode { half_pixel, pytorch_half_pixel, align_corners, asymmetric };
  const int mode =
      word_attribute(attributes, "coordinate_transformation_mode",
                     {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"});
  checked_mul(checked_mul(in_, out_), 8);
  if (out_ == 0 || (out_ == 1 && mode != half_pixel)) return;
  step_ = 2 * (mode == align_corners ? in_ - 1 : in_);
  start_ = mode == align_corners || mode == asymmetric ? 0 : in_ - out_;
  scale_ = 2 * (mode == align_corners ? out_ - 1 : out_);
}

Sampling::Sample Sampling::at(int64_t output) const {
  const int64_t place = std::clamp<int64_t>(output * step_ + start_, 0, (in_ - 1) * scale_);
  const int64_t below = place / scale_;
  const int64_t rest = place % scale_;
  if (rest == 0) return {below, below};
  if (is_linear_) {
    const double weight = static_cast<double>(rest) / static_cast<double>(scale_);
    return {below, below + 1, static_cast<float>(weight)};
  }
  const bool is_above = rounding_ == Rounding::round_prefer_floor  ? 2 * rest > scale_
                        : rounding_ == Rounding::round_prefer_ceil ? 2 * rest >= scale_
                                                                   : rounding_ == Rounding::ceil;
  const int64_t nearest = below + (is_above ? 1 : 0);
  return {nearest, nearest};
}

bool Sampling::only_repeats() const {
  if (in_ == out_) return true;
  if (is_linear_ || out_ == 0 || out_ % in_ != 0) return false;
  // The places are linear in the outputs, so the runs at the two ends speak for those between.
  const int64_t count = out_ / in_;
  return std::ranges::all_of(std::array<int64_t, 4>{0, 1, in_ - 2, in_ - 1}, [&](int64_t input) {
    return input < 0 || input >= in_ ||
           (at(input * count).first == input && at((input + 1) * count - 1).first == input);
  });
}

ResizeOp::ResizeOp(InputTypes inputs, const Attributes& attributes)
    : ImageOp("resize", std::move(inputs)) {
  const std::vector<int64_t> sizes = integers_attribute(attributes, "sizes");
  if (sizes.empty()) reject("sizes is empty");
  axis_list({{"sizes", sizes}}, "sizes", spatial_rank(), 0);
  for (int i = 0; i < spatial_rank(); ++i) {
    if (axis(i).in == 0 && sizes[i] > 0) reject("axis {} has nothing to resize", 2 + i);
    axis(i).out = sizes[i];
  }
  attributes_ = attributes;
  add_image_output();
  parts_ = std::make_shared<CompositeOp>(name(), this->inputs(), attributes);
}

}  // namespace kingpost
