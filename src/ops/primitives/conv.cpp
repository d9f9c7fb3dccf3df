#include "ops/primitives/conv.h"

#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {
namespace {

void check_conv_kernel(const Dims& kernel, const Attributes& attributes) {
  if (element_count(kernel) == 0) reject("w's kernel {} has no taps", to_string(kernel));
  const auto declared = list_attribute(attributes, "kernel_shape");
  if (declared && !declared->empty() && *declared != to_list(kernel)) {
    reject("kernel_shape is {} but w's kernel is {}", to_string(Dims(*declared)),
           to_string(kernel));
  }
}

/// How many pairs of an input and a tap land inside the output of a transposed convolution.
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

ConvolutionOp::ConvolutionOp(std::string_view name, InputTypes inputs, const Attributes& attributes,
                             bool transposed)
    : ImageOp(name, std::move(inputs)) {
  const Dims& x = input(0).shape;
  const Dims& w = input(1).shape;
  const int64_t group = int_attribute(attributes, "group").value();
  if (w.rank() != x.rank()) reject("w has {} dimensions but x has {}", w.rank(), x.rank());
  if (transposed && w[0] != x[1]) reject("w has {} input channels but x has {}", w[0], x[1]);
  if (group < 1) reject("group must be at least 1, not {}", group);
  if (x[1] % group != 0) reject("group {} does not divide the {} input channels", group, x[1]);
  if (!transposed && w[1] != x[1] / group) {
    reject("w has {} input channels but x has {}{}", w[1], x[1] / group,
           group > 1 ? " in each group" : "");
  }
  if (w[0] % group != 0) reject("group {} does not divide the {} output channels", group, w[0]);
  check_conv_kernel(slice(w, 2, w.rank()), attributes);
  geometry_.groups = group;
  geometry_.in_channels = x[1] / group;
  geometry_.out_channels = transposed ? w[1] : w[0] / group;
  geometry_.transposed = transposed;
  const int64_t outputs = checked_mul(group, geometry_.out_channels);
  if (this->inputs()[2]) require_shape("bias", input(2).shape, {outputs});
}

int64_t ConvolutionOp::flops() const {
  const ConvGeometry& g = geometry_;
  int64_t all = element_count({2, g.batch, g.groups, g.in_channels, g.out_channels});
  int64_t landing = all;
  for (ConvAxis axis : g.axes) {
    if (!g.transposed) std::swap(axis.in, axis.out);
    all = checked_mul(all, checked_mul(axis.in, axis.taps));
    landing *= landing_pairs(axis);
  }
  // The customary count includes the padding, which is fair only while that is little.
  return landing < all / 2 ? landing : all;
}

ConvOp::ConvOp(InputTypes inputs, const Attributes& attributes)
    : ConvolutionOp("conv", std::move(inputs), attributes, false) {
  const Dims& w = input(1).shape;
  slide_windows(attributes, slice(w, 2, w.rank()), false);
  attributes_["group"] = geometry_.groups;
  add_image_output();
}

}  // namespace kingpost
