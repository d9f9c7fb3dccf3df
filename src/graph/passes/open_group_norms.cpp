// A group norm is a layer norm whose rows are whole channels, which must then lie one after
// another. Among convolutions it is better spelt by each channel's mean and spread: those can be
// gathered in any layout, and while a convolution's result is in cache.
#include "base/shape.h"
#include "graph/passes/rules.h"
#include "graph/passes/spellings.h"
#include "ops/decomposition.h"
#include "ops/model_parts/norm.h"
#include "ops/primitives/concatenate.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/image_op.h"

namespace kingpost {
namespace {

bool follows_image_op(const Value& value, int depth = 6) {
  const std::optional<NodeView> node = producer_of(value);
  if (!node || depth == 0) return false;
  if (node->as<ImageOp>() != nullptr) return true;
  return (node->as<ElementwiseOp>() != nullptr || node->as<ConcatenateOp>() != nullptr) &&
         std::ranges::any_of(
             node->inputs, [&](const Value& input) { return follows_image_op(input, depth - 1); });
}

/// A unit in which numbers up to this size can be squared. For all but huge ones it is 1.
Value unit_for(const Value& size) { return maximum(size * 0x1p-40, 1); }

Value normalised_by_channel(const Value& x, int64_t groups, double eps) {
  const Dims shape = x.type().shape;
  std::vector<int64_t> pixels;
  for (int axis = 2; axis < shape.rank(); ++axis) pixels.push_back(axis);
  const Value centres = mean(x, pixels, true);
  const Value units = unit_for(max(abs(x), pixels, true));
  const Value deviations = (x - centres) * (1 / units);
  const Value variances = mean(deviations * deviations, pixels, true);
  if (groups == shape[1]) return deviations * rsqrt(variances + eps / units / units);

  const auto by_group = [&](const Value& each) { return reshape(each, {shape[0], groups, -1}); };
  const auto by_channel = [&](const Value& each) {
    return reshape(broadcast_to(each, by_group(centres).type().shape), centres.type().shape);
  };
  const Value spreads = sqrt(variances) * units;
  const Value centre = mean(by_group(centres), 2, true);
  const Value unit = max(by_group(units), 2, true);
  const Value within = by_group(spreads) / unit;
  const Value between = (by_group(centres) - centre) / unit;
  const Value variance = mean(within * within + between * between, 2, true);
  const Value scale = rsqrt(variance + eps / unit / unit) / unit;
  return (x - by_channel(centre)) * by_channel(scale);
}

Value opened(const Visit& node) {
  const auto* norm = node.as<NormOp>();
  if (norm == nullptr || !norm->centred() || node[1] || node[2]) return {};
  const Value x = reshaped_from(node[0]);
  if (!x || x.type().dtype != DType::f32 || !follows_image_op(x)) return {};
  const Dims image = x.type().shape;
  const Dims rows = node.type().shape;
  if (image.rank() < 3 || rows.rank() != 3 || rows[0] != image[0] || element_count(rows) == 0 ||
      image[1] % rows[1] != 0 || element_count(slice(image, 2, image.rank())) < 2) {
    return {};
  }
  return reshape(normalised_by_channel(x, rows[1], norm->eps()), rows);
}

}  // namespace

Rule open_group_norms(const PassInput& /*input*/) { return opened; }

}  // namespace kingpost
