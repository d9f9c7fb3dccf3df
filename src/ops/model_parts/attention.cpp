#include "ops/model_parts/attention.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {
namespace {

void check_attention_shapes(const Dims& q, const Dims& k, const Dims& v) {
  if (q.rank() != 4 || k.rank() != 4 || v.rank() != 4) {
    reject("q, k and v must each be [batch, heads, length, width]");
  }
  if (k[0] != q[0]) reject("k has a batch of {} but q has {}", k[0], q[0]);
  if (k[3] != q[3]) reject("k has width {} but q has {}", k[3], q[3]);
  if (slice(v, 0, 3) != slice(k, 0, 3)) reject("v must have the batch, heads and length of k");
  if (k[1] == 0 ? q[1] != 0 : q[1] % k[1] != 0) {
    reject("q's {} heads are not a multiple of k's {}", q[1], k[1]);
  }
}

/// 1 + 2 + ... + n.
int64_t triangle(int64_t n) {
  return n % 2 == 0 ? checked_mul(n / 2, n + 1) : checked_mul(n, (n + 1) / 2);
}

int64_t visible_scores(const AttentionGeometry& g) {
  if (!g.causal) return checked_mul(g.queries, g.keys);
  // The queries before `blind` see no key, and those from `full` on see all.
  const int64_t blind = std::clamp<int64_t>(-g.causal_offset, 0, g.queries);
  const int64_t full = std::clamp(g.keys - g.causal_offset, blind, g.queries);
  const int64_t partial = full - blind;
  const int64_t ramp =
      checked_add(triangle(partial), checked_mul(partial, blind + g.causal_offset));
  return checked_add(ramp, checked_mul(g.queries - full, g.keys));
}

}  // namespace

AttentionGeometry AttentionGeometry::at(int64_t position) const {
  AttentionGeometry moved = *this;
  moved.causal_offset = std::clamp(causal_offset + position, -queries, keys);
  return moved;
}

AttentionOp::AttentionOp(InputTypes inputs, const Attributes& attributes)
    : Op("attention", std::move(inputs)) {
  const Dims& q = input(0).shape;
  const Dims& v = input(2).shape;
  check_attention_shapes(q, input(1).shape, v);
  geometry_ = {.batch = q[0],
               .heads = q[1],
               .key_heads = v[1],
               .queries = q[2],
               .keys = v[2],
               .width = q[3],
               .value_width = v[3]};
  const Dims scores{q[0], q[1], q[2], v[2]};
  if (this->inputs()[3] && !broadcasts_to(input(3).shape, scores)) {
    reject("mask does not broadcast to the scores' shape {}", to_string(scores));
  }
  geometry_.causal = bool_attribute(attributes, "causal").value();
  // Offsets beyond these mean the same, and could overflow when a query's index is added.
  const int64_t reach = this->inputs()[4] ? int64_t{1} << 31 : 0;
  geometry_.causal_offset =
      std::clamp(int_attribute(attributes, "causal_offset").value(), -q[2] - reach, v[2] + reach);
  if (this->inputs()[4]) {
    if (!geometry_.causal) reject("a position means nothing unless the attention is causal");
    require_shape("position", input(4).shape, {});
  }
  const double usual_scale = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(q[3], 1)));
  geometry_.scale = real_attribute(attributes, "scale").value_or(usual_scale);
  if (bool_attribute(attributes, "blind_gives_nan").value()) geometry_.blind_result = NAN;
  add_output({input(0).dtype, {q[0], q[1], q[2], v[3]}});
}

Attributes AttentionOp::attributes() const {
  Attributes all{{"causal", geometry_.causal},
                 {"causal_offset", geometry_.causal_offset},
                 {"scale", geometry_.scale}};
  // Only where it is set, since stored results know a workload by its digest.
  if (geometry_.blind_result != 0) all["blind_gives_nan"] = true;
  return all;
}

int64_t AttentionOp::flops() const {
  const AttentionGeometry g = geometry_.at(0);
  return element_count(
      {2, g.batch, g.heads, visible_scores(g), checked_add(g.width, g.value_width)});
}

}  // namespace kingpost
