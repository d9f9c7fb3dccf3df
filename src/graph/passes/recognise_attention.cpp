// softmax(q k^T, scaled and masked) v becomes `attention`. There, and where `attention` was
// declared, a triangular mask becomes `causal`, and repeated key heads are read unrepeated.
//
// The result differs from the spelt one only where q, k or v is not finite: the values of a hidden
// key are not multiplied by zero, and a NaN score under a finite fill is added to it, and so
// spreads. Nor is such a NaN caught by a guard after the softmax.
#include <cmath>
#include <limits>
#include <numeric>

#include "base/dtype.h"
#include "base/shape.h"
#include "graph/access.h"
#include "graph/passes/rules.h"
#include "graph/passes/spellings.h"
#include "graph/passes/triangle.h"
#include "ops/decomposition.h"
#include "ops/model_parts/attention.h"
#include "ops/model_parts/softmax.h"
#include "ops/primitives/matmul.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();
/// A score that is at most this has no weight beside one that a model can give.
constexpr double weightless_score = -1e9;
/// In f32, adding such a score to at most this leaves it as it is.
constexpr double absorbing_score = -1e20;
/// With wider heads, the tiles of the two products do better.
constexpr int64_t widest_head = 256;

Dims with_matrix(Dims batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

Dims batch_of(const Dims& shape) { return slice(shape, 0, shape.rank() - 2); }

/// Matrices, broadcast to all of a product's batch.
Value spread_over(const Value& x, const Dims& batch) {
  const Dims shape = with_matrix(batch, x.type().shape[-2], x.type().shape[-1]);
  return element_count(shape) == element_count(x.type().shape) ? with_shape(x, shape)
                                                               : broadcast_to(x, shape);
}

/// `unwidened`, where views may come after the conversion.
Value narrowed_through_views(const Value& value) {
  const std::optional<NodeView> view = producer_of(value);
  if (!view || view->as<ViewOp>() == nullptr) return unwidened(value);
  return reapplied(*view, {narrowed_through_views((*view)[0])});
}

/// The input of a reshape that only regroups the matrices, or else an empty value.
Value regrouped_from(const Value& value) {
  Value earlier = reshaped_from(value);
  if (!earlier) return {};
  const Dims from = earlier.type().shape;
  const Dims to = value.type().shape;
  return from.rank() >= 3 && from.rank() <= 4 && from[-1] == to[-1] && from[-2] == to[-2] ? earlier
                                                                                          : Value();
}

/// The swap goes before any regrouping, where it may undo another and leave nothing to copy.
Value with_last_axes_swapped(const Value& x) {
  const Dims shape = x.type().shape;
  if (const Value earlier = regrouped_from(x)) {
    return reshape(with_last_axes_swapped(earlier),
                   with_matrix(batch_of(shape), shape[-1], shape[-2]));
  }
  std::vector<int64_t> perm(shape.rank());
  std::iota(perm.begin(), perm.end(), 0);
  std::swap(perm.back(), perm.end()[-2]);
  return transpose(x, perm);
}

/// The causal offset that hides what the mask does. With a finite fill, every query must see a key.
std::optional<int64_t> causal_offset_of(const Value& mask, const Dims& scores) {
  const std::optional<Triangle> triangle = as_triangle(mask, scores);
  if (!triangle) return std::nullopt;
  const auto [offset, lower, upper] = *triangle;
  const bool hides =
      mask.type().dtype == DType::boolean
          ? lower == 1 && upper == 0
          : lower == 0 && (upper == minus_infinity || (upper <= weightless_score && offset >= 0));
  return hides ? std::optional(offset) : std::nullopt;
}

/// Keys or values from before each head was repeated for a group of queries, or an empty value.
Value unrepeated(const Value& heads) {
  const Dims shape = heads.type().shape;
  const Value repeated = before_views(heads);
  const std::optional<NodeView> broadcast = producer_of(repeated, "broadcast_to");
  if (!broadcast) return {};
  const int64_t group = element_count(shape) / element_count((*broadcast)[0].type().shape);
  if (shape[1] % group != 0) return {};
  const Dims split{shape[0] * shape[1] / group, group, shape[2] * shape[3]};
  const std::optional<Selection> part = Selection::all(repeated, split).in_input(*broadcast);
  if (!part || part->layout.strides[1] != 0) return {};
  return with_shape(part->value, {shape[0], shape[1] / group, shape[2], shape[3]});
}

struct SpeltAttention {
  Value q, k, v;
  /// Either, both or neither of a mask of bool and one of floats.
  Value visible{}, added{};
  AttentionOptions options{};
  /// The shape that the masks broadcast to, once there is one.
  std::optional<Dims> masked_shape{};

  /// Returns whether the mask is now said by `causal`.
  bool make_causal(Value& mask, const Dims& scores) {
    const std::optional<int64_t> offset =
        mask && !options.causal ? causal_offset_of(mask, scores) : std::nullopt;
    if (!offset) return false;
    options.causal = true;
    options.causal_offset = *offset;
    mask = {};
    return true;
  }

  /// Returns whether the key heads are fewer now.
  bool ungroup() {
    const Value keys = unrepeated(k);
    const Value values = unrepeated(v);
    if (!keys || !values || keys.type().shape[1] != values.type().shape[1]) return false;
    k = keys;
    v = values;
    return true;
  }

  Value declare() const {
    const Value both = visible && added ? where(visible, added, minus_infinity) : Value();
    return attention(q, k, v, both ? both : visible ? visible : added, options);
  }
};

/// Works back from the scores to their product, and then applies what it passed, in order.
class ScoreReader {
 public:
  explicit ScoreReader(const Visit& node) : node_(node) {}

  /// `is_last` is whether no mask or scale comes after.
  std::optional<SpeltAttention> read(const Value& scores, bool is_last = true,
                                     int depth = 12) const {
    const std::optional<NodeView> step = producer_of(scores);
    if (!step || depth == 0 || !node_.is_read_once(scores)) return std::nullopt;
    if (step->is("matmul")) return product(*step);
    for (const Value& same : {cast_from(scores), regrouped_from(scores)}) {
      if (same) return read(same, is_last, depth - 1);
    }
    if (const std::optional<Multiple> multiple = as_multiple(scores)) {
      std::optional<SpeltAttention> spelt = read(multiple->x, false, depth - 1);
      return spelt && scale(*spelt, multiple->factor) ? spelt : std::nullopt;
    }
    if (!step->is("add") && !step->is("sub") && !step->is("where")) return std::nullopt;
    const std::size_t first = step->is("where") ? 1 : 0;
    for (std::size_t side = first; side < (step->is("sub") ? 1 : first + 2); ++side) {
      if ((*step)[side].type().shape != scores.type().shape) continue;
      std::optional<SpeltAttention> spelt = read((*step)[side], false, depth - 1);
      if (spelt) return mask(*spelt, *step, side, is_last) ? spelt : std::nullopt;
    }
    return std::nullopt;
  }

 private:
  std::optional<SpeltAttention> product(const NodeView& step) const {
    const MatmulGeometry& g = step.as<MatmulOp>()->geometry();
    if (g.transpose_a || g.transpose_out || g.depth == 0 || g.depth > widest_head ||
        step[0].type().shape.rank() < 3 || step[1].type().shape.rank() < 3 || g.batch.rank() > 2) {
      return std::nullopt;
    }
    double factor = 1;
    const Value q = unscaled(step[0], factor);
    const Value k = unscaled(step[1], factor);
    if (!(factor > 1e-12 && factor < 1e12)) return std::nullopt;
    return SpeltAttention{.q = spread_over(q, g.batch),
                          .k = spread_over(g.transpose_b ? k : with_last_axes_swapped(k), g.batch),
                          .v = {},
                          .options = {.scale = factor, .blind_gives_nan = true}};
  }

  /// The value without the multiples that lie among its views, which go into `factor`.
  Value unscaled(const Value& value, double& factor) const {
    const std::optional<NodeView> step = producer_of(value);
    if (!step || !node_.is_read_once(value)) return value;
    const std::optional<Multiple> multiple = as_multiple(value);
    if (multiple && multiple->factor > 0) {
      factor *= multiple->factor;
      return unscaled(multiple->x, factor);
    }
    if (step->as<ViewOp>() == nullptr) return value;
    const Value inner = unscaled((*step)[0], factor);
    return same_value(inner, (*step)[0]) ? value : reapplied(*step, {inner});
  }

  /// A finite fill must stay as low as it was taken to be, and the scale a normal f32.
  static bool scale(SpeltAttention& spelt, double factor) {
    const double least = spelt.masked_shape ? 1e-2 : 1e-12;
    if (!(factor > least && factor < 1e12)) return false;
    spelt.options.scale = spelt.options.scale.value() * factor;
    if (spelt.added) spelt.added = as_type(spelt.added, DType::f32) * factor;
    return true;
  }

  static bool mask(SpeltAttention& spelt, const NodeView& step, std::size_t side, bool is_last) {
    const Dims& shape = step.type().shape;
    if (spelt.masked_shape.value_or(shape) != shape) return false;
    spelt.masked_shape = shape;
    if (step.is("where")) {
      const std::optional<double> fill = number_of(step[3 - side]);
      return fill && hide(spelt, side == 1 ? step[0] : equal(step[0], false), *fill, is_last);
    }
    Value term = step[1 - side];
    if (step.is("sub") || !is_float(term.type().dtype)) term = as_type(term, DType::f32);
    if (step.is("sub")) term = -term;
    const std::optional<Triangle> triangle = as_triangle(term, shape);
    if (triangle && triangle->upper == minus_infinity && spelt.make_causal(term, shape)) {
      return true;
    }
    spelt.added = spelt.added ? as_type(spelt.added, DType::f32) + as_type(term, DType::f32) : term;
    return true;
  }

  static bool hide(SpeltAttention& spelt, Value visible, double fill, bool is_last) {
    const Dims shape = spelt.masked_shape.value();
    if (fill == minus_infinity) {
      if (spelt.make_causal(visible, shape)) return true;
      spelt.visible = spelt.visible ? bitwise_and(spelt.visible, visible) : visible;
      return true;
    }
    // A finite fill would bring back what an earlier mask hid.
    if (!(fill <= weightless_score) || spelt.visible || spelt.options.causal) return false;
    if (fill > absorbing_score && (spelt.added || !is_last)) return false;
    spelt.added = spelt.added ? where(visible, as_type(spelt.added, DType::f32), fill)
                              : where(visible, 0.0, fill);
    if (fill <= absorbing_score || causal_offset_of(spelt.added, shape)) return true;
    // A query that sees only the fill weighs its keys evenly, as one of zeros does.
    const Value sees = visible.type().shape.rank() == 0 ? visible : any(visible, -1, true);
    spelt.q = where(
        sees,
        with_shape(spelt.q, with_matrix(batch_of(shape), shape[-2], spelt.q.type().shape[-1])), 0);
    return true;
  }

  const Visit& node_;
};

/// The batch and the heads: as the masks have them, or else as q had them before any regrouping.
Dims heads_of(const SpeltAttention& spelt) {
  Value q = spelt.q;
  while (q.type().shape.rank() < 4 && regrouped_from(q)) q = regrouped_from(q);
  const Dims batch = batch_of(spelt.masked_shape.value_or(q.type().shape));
  return batch.rank() == 2 ? batch : Dims{1, batch[0]};
}

/// x, if the value is `where(isnan(x), 0, x)` and nothing else reads x. That is how an export
/// spells a softmax that gives zeros to a query that sees no key.
Value without_nan_guard(const Visit& node, const Value& value) {
  const std::optional<NodeView> choice = producer_of(value, "where");
  if (!choice || !node.is_read_once(value) || number_of((*choice)[1]) != 0.0) return {};
  const Value& x = (*choice)[2];
  const std::optional<NodeView> negation = producer_of((*choice)[0], "equal");
  if (!negation || number_of((*negation)[1]) != 0.0) return {};
  const std::optional<NodeView> test = producer_of((*negation)[0], "less_equal");
  const bool guards = test && same_value((*test)[0], x) &&
                      number_of((*test)[1]) == -minus_infinity && node.is_read_once((*choice)[0]);
  return guards && node.uses[Access::id(x)] == 2 ? x : Value();
}

Value from_products(const Visit& node) {
  const MatmulGeometry& g = node.as<MatmulOp>()->geometry();
  const Dims weights_shape = node[0].type().shape;
  if (g.transpose_a || g.transpose_out || g.columns > widest_head || weights_shape.rank() < 3 ||
      weights_shape.rank() > 4 || node[1].type().shape.rank() < 3 ||
      batch_of(weights_shape) != g.batch || g.depth == 0) {
    return {};
  }
  Value weights = node[0];
  while (node.is_read_once(weights) && (cast_from(weights) || regrouped_from(weights))) {
    weights = producer_of(weights).value()[0];
  }
  const Value guarded = without_nan_guard(node, weights);
  const std::optional<NodeView> softmax = producer_of(guarded ? guarded : weights, "softmax");
  if (!softmax || !node.is_read_once(weights) ||
      softmax->as<SoftmaxOp>()->axis() != weights.type().shape.rank() - 1) {
    return {};
  }
  std::optional<SpeltAttention> spelt = ScoreReader(node).read((*softmax)[0]);
  if (!spelt) return {};

  spelt->options.blind_gives_nan = !guarded;
  spelt->v = spread_over(g.transpose_b ? with_last_axes_swapped(node[1]) : node[1], g.batch);
  const Dims heads = heads_of(*spelt);
  for (Value* each : {&spelt->q, &spelt->k, &spelt->v}) {
    const Dims shape = with_matrix(heads, each->type().shape[-2], each->type().shape[-1]);
    const bool is_widened = each->type().dtype != node.type().dtype;
    *each = with_shape(is_widened ? narrowed_through_views(*each) : *each, shape);
    if (each->type().dtype != node.type().dtype) return {};
  }
  // With other masks, a finite fill may leave a query with no key above it.
  if (!spelt->visible) spelt->make_causal(spelt->added, with_matrix(heads, g.rows, g.depth));
  spelt->ungroup();
  return with_shape(spelt->declare(), node.type().shape);
}

Value simplified_attention(const Visit& node) {
  const AttentionGeometry& g = node.as<AttentionOp>()->geometry();
  if (g.keys == 0 || g.width == 0) return {};
  SpeltAttention spelt{node[0], node[1],
                       node[2], node[3],
                       {},      {g.causal, g.causal_offset, g.scale, node[4], g.blind_result != 0}};
  const bool is_causal_now =
      spelt.make_causal(spelt.visible, {g.batch, g.heads, g.queries, g.keys});
  return spelt.ungroup() || is_causal_now ? spelt.declare() : Value();
}

}  // namespace

Rule recognise_attention(const PassInput& /*input*/) {
  return [](const Visit& node) -> Value {
    if (element_count(node.type().shape) == 0) return {};
    if (node.is("attention")) return simplified_attention(node);
    return node.is("matmul") ? from_products(node) : Value();
  };
}

}  // namespace kingpost
