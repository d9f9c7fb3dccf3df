#include "ops/primitives/conv_transpose.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {
namespace {

/// The attributes of one call, with each list at its full length.
struct ConvSettings {
  std::vector<int64_t> strides, dilations, pads, output_padding;
  std::vector<int64_t> output_shape;  ///< Empty unless given.
  std::string auto_pad;
};

std::vector<int64_t> conv_list(const Attributes& attributes, std::string_view name, int length,
                               int64_t least) {
  std::vector<int64_t> list = list_attribute(attributes, name).value_or(std::vector<int64_t>{});
  if (list.empty()) list.assign(length, least);
  if (std::ssize(list) != length) reject("{} needs {} values, not {}", name, length, list.size());
  for (const int64_t value : list) {
    if (value < least) reject("{} must be at least {}, but has {}", name, least, value);
  }
  return list;
}

std::vector<int64_t> conv_output_shape(const Attributes& attributes, int spatial,
                                       const Dims& leading) {
  const auto given = list_attribute(attributes, "output_shape");
  if (!given || given->empty()) return {};
  if (std::ssize(*given) != spatial + 2) return conv_list(attributes, "output_shape", spatial, 0);
  const std::vector<int64_t> list = conv_list(attributes, "output_shape", spatial + 2, 0);
  if (Dims{list[0], list[1]} != leading) {
    reject("output_shape starts with [{},{}], but the batch and channels are {}", list[0], list[1],
           to_string(leading));
  }
  return {list.begin() + 2, list.end()};
}

ConvSettings conv_settings(const Attributes& attributes, int spatial, const Dims& leading) {
  ConvSettings s{.strides = conv_list(attributes, "strides", spatial, 1),
                 .dilations = conv_list(attributes, "dilations", spatial, 1),
                 .pads = conv_list(attributes, "pads", 2 * spatial, 0),
                 .output_padding = conv_list(attributes, "output_padding", spatial, 0),
                 .output_shape = conv_output_shape(attributes, spatial, leading),
                 .auto_pad = text_attribute(attributes, "auto_pad").value()};
  if (s.auto_pad == "NOTSET") return s;
  if (s.auto_pad != "VALID" && s.auto_pad != "SAME_UPPER" && s.auto_pad != "SAME_LOWER") {
    reject("auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, not '{}'", s.auto_pad);
  }
  if (s.output_shape.empty() && std::ranges::max(s.pads) > 0) {
    reject("pads cannot be used with auto_pad {}", s.auto_pad);
  }
  return s;
}

void check_conv_channels(const Dims& x, const Dims& w, int64_t group) {
  if (x.rank() < 3 || x.rank() > 5) {
    reject("x must have a batch, channels and 1 to 3 spatial dimensions");
  }
  if (w.rank() != x.rank()) reject("w has {} dimensions but x has {}", w.rank(), x.rank());
  if (w[0] != x[1]) reject("w has {} input channels but x has {}", w[0], x[1]);
  if (group < 1) reject("group must be at least 1, not {}", group);
  if (x[1] % group != 0) reject("group {} does not divide the {} input channels", group, x[1]);
}

void check_conv_kernel(const Dims& kernel, const Attributes& attributes) {
  if (element_count(kernel) == 0) reject("w's kernel {} has no taps", to_string(kernel));
  const auto declared = list_attribute(attributes, "kernel_shape");
  if (declared && !declared->empty() && *declared != to_list(kernel)) {
    reject("kernel_shape is {} but w's kernel is {}", to_string(Dims(*declared)),
           to_string(kernel));
  }
}

/// Finds the output's size along one axis, and rewrites that axis's pads to those it implies.
/// The last pad is negative if the output runs past its full size.
ConvAxis resolve_conv_axis(ConvSettings& s, int i, int64_t in, int64_t taps) {
  ConvAxis axis{.in = in, .taps = taps, .stride = s.strides[i], .dilation = s.dilations[i]};
  if (s.output_padding[i] >= std::max(axis.stride, axis.dilation)) {
    reject("output_padding {} must be below the stride {} or the dilation {}", s.output_padding[i],
           axis.stride, axis.dilation);
  }
  const int64_t reach =
      checked_add(checked_mul(axis.stride, in - 1), checked_mul(axis.dilation, taps - 1));
  const int64_t full = checked_add(reach, s.output_padding[i] + 1);
  int64_t& pad_begin = s.pads[i];
  int64_t& pad_end = s.pads[s.strides.size() + i];
  if (s.output_shape.empty() && !s.auto_pad.starts_with("SAME")) {
    axis.out = checked_add(full, -checked_add(pad_begin, pad_end));
    if (axis.out < 0 && in > 0) {
      reject("pads {} and {} are more than the output's size of {}", pad_begin, pad_end, full);
    }
    axis.out = std::max<int64_t>(axis.out, 0);
  } else {
    axis.out = s.output_shape.empty() ? checked_mul(in, axis.stride) : s.output_shape[i];
    const int64_t total = checked_add(full, -axis.out);
    pad_begin = total < 0 ? 0 : s.auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    pad_end = total - pad_begin;
  }
  axis.pad_begin = pad_begin;
  return axis;
}

Attributes plain_conv_attributes(ConvSettings s, int64_t group, const Dims& out) {
  std::vector<int64_t> extended = s.output_padding;
  bool plain = true;
  for (int i = 0; i < out.rank(); ++i) {
    int64_t& pad_end = s.pads[out.rank() + i];
    extended[i] = checked_add(extended[i], std::max<int64_t>(-pad_end, 0));
    pad_end = std::max<int64_t>(pad_end, 0);
    plain = plain && extended[i] < std::max(s.strides[i], s.dilations[i]);
  }
  const bool upper = !plain && s.auto_pad == "SAME_UPPER";
  Attributes attributes{
      {"strides", s.strides}, {"dilations", s.dilations},
      {"pads", s.pads},       {"output_padding", plain ? extended : s.output_padding},
      {"group", group},       {"auto_pad", std::string(upper ? "SAME_UPPER" : "NOTSET")}};
  if (!plain) attributes["output_shape"] = to_list(out);
  return attributes;
}

/// How many pairs of an input and a tap land inside the output.
int64_t landing_pairs(ConvAxis axis) {
  if (axis.in < axis.taps) {
    std::swap(axis.in, axis.taps);
    std::swap(axis.stride, axis.dilation);
  }
  constexpr int64_t most_worth_counting = 1 << 20;
  if (axis.taps > most_worth_counting) return axis.in * axis.taps;
  int64_t pairs = 0;
  for (int64_t tap = 0; tap < axis.taps; ++tap) pairs += landing_inputs(axis, tap).size();
  return pairs;
}

}  // namespace

Range landing_inputs(const ConvAxis& axis, int64_t tap) {
  const int64_t start = axis.pad_begin - tap * axis.dilation;
  const auto first_from = [&](int64_t position) {
    return std::clamp<int64_t>(ceil_div(position, axis.stride), 0, axis.in);
  };
  return {first_from(start), first_from(start + axis.out)};
}

ConvTransposeOp::ConvTransposeOp(InputTypes inputs, const Attributes& attributes)
    : Op("conv_transpose", std::move(inputs)) {
  const Dims& x = input(0).shape;
  const Dims& w = input(1).shape;
  const int64_t group = int_attribute(attributes, "group").value();
  check_conv_channels(x, w, group);
  check_conv_kernel(slice(w, 2, w.rank()), attributes);
  Dims y{x[0], checked_mul(w[1], group)};
  if (this->inputs()[2]) require_shape("bias", input(2).shape, {y[1]});

  const int spatial = x.rank() - 2;
  ConvSettings settings = conv_settings(attributes, spatial, y);
  geometry_ = {.batch = x[0], .groups = group, .in_channels = x[1] / group, .out_channels = w[1]};
  for (int i = 0; i < spatial; ++i) {
    const ConvAxis axis = resolve_conv_axis(settings, i, x[2 + i], w[2 + i]);
    geometry_.axes.at(3 - spatial + i) = axis;
    y.push_back(axis.out);
  }
  attributes_ = plain_conv_attributes(std::move(settings), group, slice(y, 2, y.rank()));
  add_output({input(0).dtype, y});
}

Attributes ConvTransposeOp::attributes() const { return attributes_; }

int64_t ConvTransposeOp::flops() const {
  const ConvGeometry& g = geometry_;
  int64_t all = element_count({2, g.batch, g.groups, g.in_channels, g.out_channels});
  int64_t landing = all;
  for (const ConvAxis& axis : g.axes) {
    all = checked_mul(all, checked_mul(axis.in, axis.taps));
    landing *= landing_pairs(axis);
  }
  // The customary count includes what the pads crop, which is fair only while that is little.
  return landing < all / 2 ? landing : all;
}

}  // namespace kingpost
