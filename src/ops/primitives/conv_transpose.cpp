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

std::vector<int64_t> conv_output_shape(const Attributes& attributes, int spatial,
                                       const Dims& leading) {
  const auto given = list_attribute(attributes, "output_shape");
  if (!given || given->empty()) return {};
  if (std::ssize(*given) != spatial + 2) return axis_list(attributes, "output_shape", spatial, 0);
  const std::vector<int64_t> list = axis_list(attributes, "output_shape", spatial + 2, 0);
  if (Dims{list[0], list[1]} != leading) {
    reject("output_shape starts with [{},{}], but the batch and channels are {}", list[0], list[1],
           to_string(leading));
  }
  return {list.begin() + 2, list.end()};
}

ConvSettings conv_settings(const Attributes& attributes, int spatial, const Dims& leading) {
  ConvSettings s{.strides = axis_list(attributes, "strides", spatial, 1),
                 .dilations = axis_list(attributes, "dilations", spatial, 1),
                 .pads = axis_list(attributes, "pads", 2 * spatial, 0),
                 .output_padding = axis_list(attributes, "output_padding", spatial, 0),
                 .output_shape = conv_output_shape(attributes, spatial, leading),
                 .auto_pad = auto_pad_of(attributes)};
  if (s.auto_pad == "NOTSET") return s;
  if (s.output_shape.empty() && std::ranges::max(s.pads) > 0) {
    reject("pads cannot be used with auto_pad {}", s.auto_pad);
  }
  return s;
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

}  // namespace

ConvTransposeOp::ConvTransposeOp(InputTypes inputs, const Attributes& attributes)
    : ConvolutionOp("conv_transpose", std::move(inputs), attributes, true) {
  const Dims& x = input(0).shape;
  const Dims& w = input(1).shape;
  ConvSettings settings =
      conv_settings(attributes, spatial_rank(), {x[0], geometry_.groups * geometry_.out_channels});
  Dims sizes;
  for (int i = 0; i < spatial_rank(); ++i) {
    axis(i) = resolve_conv_axis(settings, i, x[2 + i], w[2 + i]);
    sizes.push_back(axis(i).out);
  }
  attributes_ = plain_conv_attributes(std::move(settings), geometry_.groups, sizes);
  add_image_output();
}

}  // namespace kingpost
