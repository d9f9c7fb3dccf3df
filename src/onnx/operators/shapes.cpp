#include "onnx/operators/shapes.h"

#include <numeric>

namespace kingpost::onnx {

void require_rank(const Value& x, int least, int most) {
  if (rank_of(x) >= least && rank_of(x) <= most) return;
  reject("{} must have {} {} axes", to_string(x.type()),
         least == most        ? "just"
         : rank_of(x) < least ? "at least"
                              : "at most",
         std::clamp(rank_of(x), least, most));
}

int64_t require_positive(std::string_view name, int64_t value) {
  if (value < 1) reject("{} must be at least 1, not {}", name, value);
  return value;
}

int64_t table_size(const Dims& shape) {
  constexpr int64_t most = 1 << 26;
  if (element_count(shape) <= most) return element_count(shape);
  fail(ErrorKind::resource_exceeded, "it needs a table of {}, beyond the limit of {} elements",
       to_string(shape), most);
}

Dims joined(Dims first, const Dims& rest) {
  for (const int64_t size : rest) first.push_back(size);
  return first;
}

Dims from_axis(const Dims& shape, int first) {
  return slice(shape, std::min(first, shape.rank()), shape.rank());
}

Integers axes_between(int first, int end) {
  Integers axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value moved(const Value& x, int from, int to) {
  Integers order = axes_between(0, rank_of(x));
  from = checked_axis(from, shape_of(x));
  order.erase(order.begin() + from);
  order.insert(order.begin() + checked_axis(to, shape_of(x)), from);
  return transpose(x, order);
}

Value at_place(const Value& x, int axis, int64_t place) {
  if (place >= size_of(x, axis)) reject("{} is too short on axis {}", to_string(x.type()), axis);
  return squeeze(slice(x, {place}, {place + 1}, {axis}), axis);
}

Value padded(const Value& x, int axis, int64_t before, int64_t after, const Scalar& value) {
  if (before == 0 && after == 0) return x;
  Integers widths(2 * static_cast<std::size_t>(rank_of(x)));
  const std::size_t place = 2 * static_cast<std::size_t>(checked_axis(axis, shape_of(x)));
  widths[place] = before;
  widths[place + 1] = after;
  return pad(x, widths, "constant", value);
}

}  // namespace kingpost::onnx
