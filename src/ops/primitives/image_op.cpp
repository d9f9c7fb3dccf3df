#include "ops/primitives/image_op.h"

#include <algorithm>

#include "base/error.h"
#include "ops/arguments.h"

namespace kingpost {

Range ConvAxis::taps_within(int64_t position, Range targets) const {
  const auto first_from = [&](int64_t target) {
    return std::clamp<int64_t>(ceil_div(target + pad_begin - position * stride, dilation), 0, taps);
  };
  return {first_from(targets.begin), first_from(targets.end)};
}

Range landing_inputs(const ConvAxis& axis, int64_t tap) {
  const int64_t start = axis.pad_begin - tap * axis.dilation;
  const auto first_from = [&](int64_t position) {
    return std::clamp<int64_t>(ceil_div(position, axis.stride), 0, axis.in);
  };
  return {first_from(start), first_from(start + axis.out)};
}

std::vector<int64_t> axis_list(const Attributes& attributes, std::string_view name, int length,
                               int64_t least) {
  std::vector<int64_t> list = list_attribute(attributes, name).value_or(std::vector<int64_t>{});
  if (list.empty()) list.assign(length, least);
  if (std::ssize(list) != length) reject("{} needs {} values, not {}", name, length, list.size());
  for (const int64_t value : list) {
    if (value < least) reject("{} must be at least {}, but has {}", name, least, value);
  }
  return list;
}

std::string auto_pad_of(const Attributes& attributes) {
  std::string word = text_attribute(attributes, "auto_pad").value();
  if (word != "NOTSET" && word != "VALID" && word != "SAME_UPPER" && word != "SAME_LOWER") {
    reject("auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, not '{}'", word);
  }
  return word;
}

ImageOp::ImageOp(std::string_view name, InputTypes inputs) : Op(name, std::move(inputs)) {
  if (spatial_rank() < 1 || spatial_rank() > 3) {
    reject("x must have a batch, channels and 1 to 3 spatial dimensions");
  }
  const Dims& x = input(0).shape;
  geometry_ = {.batch = x[0], .groups = x[1], .in_channels = 1, .out_channels = 1};
  for (int i = 0; i < spatial_rank(); ++i) axis(i).in = x[2 + i];
}

std::vector<int64_t> ImageOp::slide_windows(const Attributes& given, const Dims& kernel,
                                            bool ceil_mode) {
  const int rank = spatial_rank();
  const std::vector<int64_t> strides = axis_list(given, "strides", rank, 1);
  const std::vector<int64_t> dilations = axis_list(given, "dilations", rank, 1);
  std::vector<int64_t> pads = axis_list(given, "pads", 2 * rank, 0);
  const std::string auto_pad = auto_pad_of(given);
  if (auto_pad != "NOTSET" && std::ranges::max(pads) > 0) {
    reject("pads cannot be used with auto_pad {}", auto_pad);
  }
  for (int i = 0; i < rank; ++i) {
    ConvAxis& a = axis(i);
    const int64_t extent = checked_add(checked_mul(kernel[i] - 1, dilations[i]), 1);
    if (auto_pad.starts_with("SAME")) {
      const int64_t last = (ceil_div(a.in, strides[i]) - 1) * strides[i];
      const int64_t total = std::max<int64_t>(checked_add(last - a.in, extent), 0);
      pads[i] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
      pads[rank + i] = total - pads[i];
    }
    const int64_t padded = checked_add(a.in, checked_add(pads[i], pads[rank + i]));
    checked_mul(checked_add(padded, strides[i]), 4);  // So that no position overflows.
    a = {a.in,   floor_div(padded - extent, strides[i]) + 1, kernel[i], strides[i], dilations[i],
         pads[i]};
    // One more window may hang over the end, unless it would start in the padding there.
    if (ceil_mode) {
      a.out = ceil_div(padded - extent, a.stride) + 1;
      if (a.out > 0 && (a.out - 1) * a.stride >= a.in + a.pad_begin) --a.out;
    }
    if (a.out < 1 && a.in > 0) {
      reject("a window of {} does not fit axis {}, which has {} with its pads", extent, 2 + i,
             padded);
    }
    a.out = std::max<int64_t>(a.out, 0);
  }
  attributes_ = {{"strides", strides},
                 {"dilations", dilations},
                 {"pads", pads},
                 {"auto_pad", std::string("NOTSET")}};
  return {pads.begin() + rank, pads.end()};
}

void ImageOp::add_image_output() {
  Dims shape{geometry_.batch, checked_mul(geometry_.groups, geometry_.out_channels)};
  for (int i = 0; i < spatial_rank(); ++i) shape.push_back(axis(i).out);
  add_output({input(0).dtype, shape});
}

}  // namespace kingpost
