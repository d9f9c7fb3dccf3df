// x cos + quarter_turn(x) sin becomes `rope`, along the last axis. `rope` has one angle for each
// pair, so the tables must be built in a way that gives both elements of a pair the same number.
#include "base/dtype.h"
#include "base/shape.h"
#include "graph/passes/rules.h"
#include "graph/passes/spellings.h"
#include "ops/decomposition.h"
#include "ops/primitives/concatenate.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

/// How the elements of a tensor's rows are paired.
struct Pairing {
  int64_t rows, pairs;
  bool neighbours;

  /// The rows, split so that the two elements of a pair lie along `axis()`.
  Dims split(Dims leading) const {
    leading.push_back(neighbours ? pairs : 2);
    leading.push_back(neighbours ? 2 : pairs);
    return leading;
  }
  int axis() const { return neighbours ? -1 : -2; }
};

/// Whether a value is `sign` times the first or the second element of each of x's pairs.
bool is_half_of(const Value& value, const Value& x, const Pairing& pairing, int64_t which,
                double sign) {
  std::optional part = Selection::all(value, {pairing.rows, pairing.pairs});
  while (part && !same_value(part->value, x)) {
    const std::optional<NodeView> node = producer_of(part->value);
    if (const std::optional<Multiple> multiple = as_multiple(part->value)) {
      sign *= multiple->factor;
      part->value = multiple->x;
    } else {
      part = node && node->as<ViewOp>() != nullptr ? part->in_input(*node) : std::nullopt;
    }
  }
  if (!part || sign != 1) return false;
  const auto& [strides, offset] = part->layout;
  return offset == which * (pairing.neighbours ? 1 : pairing.pairs) &&
         (pairing.rows == 1 || strides[0] == 2 * pairing.pairs) &&
         (pairing.pairs == 1 || strides[1] == (pairing.neighbours ? 2 : 1));
}

/// The elements of each of a concatenation's first parts that lie together.
int64_t run_length_of(const NodeView& concatenation) {
  const Dims shape = concatenation[0].type().shape;
  return element_count(slice(shape, concatenation.as<ConcatenateOp>()->axis(), shape.rank()));
}

/// Set if `turned` is x with each pair (p, q) made (-q, p).
std::optional<Pairing> quarter_turn_of(const Value& turned, const Value& x) {
  const std::optional<NodeView> joined = producer_of(before_views(turned), "concatenate");
  const int64_t length = x.type().shape[-1];
  if (!joined || joined->inputs.size() != 2 || (*joined)[0].type() != (*joined)[1].type() ||
      length % 2 != 0) {
    return std::nullopt;
  }
  const Pairing pairing{element_count(x.type().shape) / length, length / 2,
                        run_length_of(*joined) != length / 2};
  const bool fits = (!pairing.neighbours || run_length_of(*joined) == 1) &&
                    is_half_of((*joined)[0], x, pairing, 1, -1) &&
                    is_half_of((*joined)[1], x, pairing, 0, 1);
  return fits ? std::optional(pairing) : std::nullopt;
}

/// Whether the selected elements are known not to change along an axis.
bool is_even_along(const Selection& part, int axis, int& budget) {
  if (part.layout.strides[axis] == 0 || literal_of(part.value)) return true;
  const std::optional<NodeView> node = producer_of(part.value);
  if (!node || node->inputs.empty() || --budget < 0) return false;
  if (node->is("concatenate")) {
    // One tensor, again and again, is a broadcast of it.
    const auto is_first = [&](const Value& each) { return same_value(each, (*node)[0]); };
    const int64_t run = run_length_of(*node);
    const Dims whole{element_count((*node)[0].type().shape) / std::max<int64_t>(run, 1),
                     std::ssize(node->inputs), run};
    if (!std::ranges::all_of(node->inputs, is_first)) return false;
    const std::optional<Layout> layout = compose(part.shape, part.layout, whole, {{run, 0, 1}});
    return layout && is_even_along({(*node)[0], part.shape, *layout}, axis, budget);
  }
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    if (!(*node)[i]) continue;
    const std::optional<Selection> earlier = part.in_input(*node, i);
    if (!earlier || !is_even_along(*earlier, axis, budget)) return false;
  }
  return true;
}

/// The table with one number for each pair, or an empty value if a pair might have two.
Value table_of_pairs(const Value& table, const Pairing& pairing) {
  const Dims shape = table.type().shape;
  if (!is_float(table.type().dtype) || shape.rank() == 0 || shape[-1] != 2 * pairing.pairs) {
    return {};
  }
  int budget = 100;
  const Selection all = Selection::all(table, pairing.split(slice(shape, 0, shape.rank() - 1)));
  if (!is_even_along(all, pairing.axis(), budget)) return {};
  return slice(table, {0}, {pairing.neighbours ? shape[-1] : pairing.pairs}, {-1},
               {pairing.neighbours ? 2 : 1});
}

/// Heads are turned before their transpose, where they lie in order and need no copy.
Value declare_rope(const Value& x, const Value& cos, const Value& sin, DType dtype,
                   const RopeOptions& options) {
  const std::optional<NodeView> view = producer_of(x, "transpose");
  const std::vector<int64_t> perm =
      view ? integers_attribute(view->op->attributes(), "perm") : std::vector<int64_t>();
  if (!view || perm.back() != std::ssize(perm) - 1) {
    return rope(as_type(x, dtype), cos, sin, options);
  }
  return transpose(rope(as_type((*view)[0], dtype), transposed_back(cos, perm),
                        transposed_back(sin, perm), options),
                   perm);
}

Value rotation_for(const Visit& node, const Value& straight, const Value& crossed) {
  for (const auto& [x, cosines] : either_order(producer_of(straight), "mul")) {
    for (const auto& [turned, sines] : either_order(producer_of(crossed), "mul")) {
      if (x.type().shape != node.type().shape || turned.type() != x.type()) continue;
      const std::optional<Pairing> pairing = quarter_turn_of(turned, x);
      if (!pairing || !is_float(x.type().dtype)) continue;
      const Value cos = table_of_pairs(cosines, *pairing);
      const Value sin = table_of_pairs(sines, *pairing);
      if (!cos || !sin) continue;
      return declare_rope(x, cos, sin, node.type().dtype,
                          {.method = pairing->neighbours ? "neighbours" : "halves"});
    }
  }
  return {};
}

}  // namespace

Rule recognise_rope(const PassInput& /*input*/) {
  return [](const Visit& node) -> Value {
    const Dims& shape = node.type().shape;
    // The proof splits the last axis in two.
    if (shape.rank() == 0 || shape.rank() == Dims::max_rank || element_count(shape) == 0) return {};
    for (const auto& [straight, crossed] : either_order(node, "add")) {
      if (Value rotated = rotation_for(node, straight, crossed)) return rotated;
    }
    return {};
  };
}

}  // namespace kingpost
