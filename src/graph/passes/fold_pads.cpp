// Models from TensorFlow pad an image with zeros, and then convolve it without padding. A
// convolution can pad for itself, which copies nothing. Its own padding takes no part in the sums,
// where a zero times an infinite weight is NaN, so the weights must be known to be finite.
#include "base/shape.h"
#include "graph/passes/constant_values.h"
#include "graph/passes/rules.h"
#include "ops/decomposition.h"
#include "ops/primitives/conv.h"

namespace kingpost {
namespace {

Value with_own_padding(const Visit& node, ConstantCache& constants) {
  const auto* conv = node.as<ConvOp>();
  const std::optional<NodeView> pad = conv != nullptr ? producer_of(node[0], "pad") : std::nullopt;
  if (!pad || element_count((*pad)[0].type().shape) == 0) return {};
  const Attributes& given = pad->op->attributes();
  if (word_attribute(given, "mode", {"constant", "edge", "reflect", "wrap"}) != 0 ||
      real_attribute(given, "constant_values") != 0) {
    return {};
  }
  const Dims inner = (*pad)[0].type().shape;
  const Dims outer = node[0].type().shape;
  if (slice(inner, 0, 2) != slice(outer, 0, 2) || !is_finite_constant(node[1], constants)) {
    return {};
  }

  const std::vector<int64_t> widths = integers_attribute(given, "pad_width");
  const int axes = inner.rank() - 2;
  std::vector<int64_t> pads(std::size_t{2} * axes);
  for (int i = 0; i < axes; ++i) {
    const ConvAxis& a = conv->geometry().axes[3 - axes + i];
    pads[i] = a.pad_begin + widths[std::size_t{2} * (2 + i) % widths.size()];
    const int64_t reach = (a.out - 1) * a.stride + a.extent();
    pads[axes + i] = std::max<int64_t>(reach - pads[i] - inner[2 + i], 0);
  }
  Attributes attributes = conv->attributes();
  attributes["pads"] = pads;
  attributes["auto_pad"] = std::string("NOTSET");
  return Graph(node.graph).apply("conv", {(*pad)[0], node[1], node[2]}, attributes).front();
}

}  // namespace

Rule fold_pads(const PassInput& input) {
  return [&constants = input.backend.constants()](const Visit& node) {
    return with_own_padding(node, constants);
  };
}

}  // namespace kingpost
