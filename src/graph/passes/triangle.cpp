// A range, seen through views, is a plane over the rows and columns, and so are sums of such. A
// comparison of two planes may be a triangle, and any map of like triangles and numbers is another.
#include "graph/passes/triangle.h"

#include <cmath>
#include <variant>

#include "base/dtype.h"
#include "base/generated.h"
#include "base/shape.h"
#include "graph/passes/spellings.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

/// Whole numbers: base + row * down + column * across.
struct Plane {
  double base = 0, down = 0, across = 0;

  Plane plus(const Plane& other, double sign) const {
    return {base + sign * other.base, down + sign * other.down, across + sign * other.across};
  }
};

/// Nothing that is known, one number throughout, or one of these.
using Pattern = std::variant<std::monostate, double, Plane, Triangle>;

/// The plane, if a tensor of this type holds it exactly.
Pattern held_plane(const Plane& plane, DType dtype, const Dims& shape) {
  const double largest = std::abs(plane.base) +
                         std::abs(plane.down) * static_cast<double>(shape[-2]) +
                         std::abs(plane.across) * static_cast<double>(shape[-1]);
  const bool is_wide = dtype == DType::f32 || dtype == DType::i32 || dtype == DType::i64;
  return is_wide && largest < 0x1p24 ? Pattern(plane) : Pattern();
}

Pattern plane_of_range(const Progression& range, const Selection& part) {
  const auto element = [&](int64_t index) {
    std::array<char, sizeof(int64_t)> stored{};
    double value = 0;
    range.read(index, 1, stored.data());
    to_doubles(stored.data(), range.type().dtype, 1, &value);
    return value;
  };
  const int64_t last = element_count(range.type().shape) - 1;
  const double first = element(0);
  if (first != std::trunc(first) || element(last) != first + static_cast<double>(last)) return {};
  const auto step = [&](int axis) {
    return part.shape[axis] == 1 ? 0 : static_cast<double>(part.layout.strides[axis]);
  };
  for (int axis = 0; axis < part.shape.rank() - 2; ++axis) {
    if (step(axis) != 0) return {};
  }
  return held_plane({first + static_cast<double>(part.layout.offset), step(-2), step(-1)},
                    range.type().dtype, part.shape);
}

std::optional<Plane> as_plane(const Pattern& pattern) {
  if (const auto* plane = std::get_if<Plane>(&pattern)) return *plane;
  const auto* number = std::get_if<double>(&pattern);
  return number != nullptr && *number == std::trunc(*number) ? std::optional(Plane{*number})
                                                             : std::nullopt;
}

Pattern map_of_planes(const NodeView& node, const std::vector<Pattern>& inputs, const Dims& shape) {
  const std::optional<Plane> a = as_plane(inputs.front());
  const std::optional<Plane> b = as_plane(inputs.back());
  if (!a || !b) return {};
  if (node.is("copy")) return held_plane(*a, node.type().dtype, shape);
  if (node.is("add") || node.is("sub")) {
    return held_plane(a->plus(*b, node.is("add") ? 1 : -1), node.type().dtype, shape);
  }
  if (!node.is("less") && !node.is("less_equal")) return {};
  // It is true where this is at most 0.
  const Plane excess = a->plus(*b, -1).plus({1}, node.is("less") ? 1 : 0);
  if (std::abs(excess.across) != 1 || (shape[-2] > 1 && excess.down != -excess.across) ||
      held_plane(excess, node.as<ElementwiseOp>()->common_type(), shape).index() == 0) {
    return {};
  }
  const auto base = static_cast<int64_t>(excess.base);
  return excess.across > 0 ? Triangle{-base, 1, 0} : Triangle{base - 1, 0, 1};
}

Pattern map_of_triangles(const NodeView& node, const std::vector<Pattern>& inputs) {
  std::optional<int64_t> offset;
  std::vector<double> lower;
  std::vector<double> upper;
  for (const Pattern& input : inputs) {
    const auto* triangle = std::get_if<Triangle>(&input);
    if (triangle != nullptr && offset.value_or(triangle->offset) != triangle->offset) return {};
    if (triangle != nullptr) offset = triangle->offset;
    lower.push_back(triangle != nullptr ? triangle->lower : std::get<double>(input));
    upper.push_back(triangle != nullptr ? triangle->upper : std::get<double>(input));
    // Integers are mapped as floats here.
    if (is_integer(node.as<ElementwiseOp>()->common_type()) &&
        std::abs(lower.back()) + std::abs(upper.back()) > 64) {
      return {};
    }
  }
  if (!offset) return mapped_number(node, lower);
  return Triangle{*offset, mapped_number(node, lower), mapped_number(node, upper)};
}

/// `budget` bounds the nodes that are visited, since a value that is read twice is visited twice.
Pattern pattern_of(const Selection& part, int& budget) {
  if (const std::optional<double> number = literal_of(part.value)) return *number;
  if (const auto* range = dynamic_cast<const Progression*>(source_of(part.value).get())) {
    return plane_of_range(*range, part);
  }
  const std::optional<NodeView> node = producer_of(part.value);
  if (!node || node->inputs.empty() || --budget < 0) return {};
  std::vector<Pattern> inputs;
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    if (!(*node)[i]) continue;
    const std::optional<Selection> earlier = part.in_input(*node, i);
    inputs.push_back(earlier ? pattern_of(*earlier, budget) : Pattern());
    if (inputs.back().index() == 0) return {};
  }
  if (node->as<ViewOp>() != nullptr) return inputs.front();
  const auto is_plane = [](const Pattern& each) { return std::holds_alternative<Plane>(each); };
  return std::ranges::any_of(inputs, is_plane) ? map_of_planes(*node, inputs, part.shape)
                                               : map_of_triangles(*node, inputs);
}

}  // namespace

std::optional<Triangle> as_triangle(const Value& value, const Dims& shape) {
  const Dims own = value.type().shape;
  int budget = 200;
  const Pattern pattern =
      pattern_of({value, shape, {broadcast_strides(own, dense_strides(own), shape)}}, budget);
  const auto* triangle = std::get_if<Triangle>(&pattern);
  return triangle != nullptr ? std::optional(*triangle) : std::nullopt;
}

}  // namespace kingpost
