#include "harness/checking/mismatches.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/shape.h"

namespace kingpost {

void Mismatches::AxisIndices::add(int64_t index) {
  last = std::max(last, index);
  if (first_few.size() > most_listed && index >= first_few.back()) return;
  const auto place = std::ranges::lower_bound(first_few, index);
  if (place != first_few.end() && *place == index) return;
  first_few.insert(place, index);
  if (first_few.size() > most_listed + 1) first_few.pop_back();
}

void Mismatches::keep_if_worst(const Element& element) {
  // Ties go to the first, so that the report does not depend on the threads.
  const bool earlier = element.share == worst_.share && element.position < worst_.position;
  if (element.share > worst_.share || earlier) worst_ = element;
}

void Mismatches::add(const Element& element, const Dims& index) {
  ++count_;
  nans_ += std::isnan(element.got) ? 1 : 0;
  zeros_ += element.got == 0 ? 1 : 0;
  keep_if_worst(element);
  for (int axis = 0; axis < index.rank(); ++axis) axes_.at(axis).add(index[axis]);
}

void Mismatches::merge(const Mismatches& other) {
  count_ += other.count_;
  nans_ += other.nans_;
  zeros_ += other.zeros_;
  keep_if_worst(other.worst_);
  for (int axis = 0; axis < shape_.rank() && other.count_ > 0; ++axis) {
    for (const int64_t index : other.axes_.at(axis).first_few) axes_.at(axis).add(index);
    axes_.at(axis).add(other.axes_.at(axis).last);
  }
}

/// Empty if the wrong elements are all along this axis.
std::string Mismatches::place_along(int axis) const {
  const auto& [indices, last] = axes_.at(axis);
  const int64_t size = shape_[axis];
  const int from_end = shape_.rank() - axis;
  const std::string noun = shape_.rank() == 1 ? "element"
                           : from_end == 1    ? "column"
                           : from_end == 2    ? "row"
                                              : "slice";
  const std::string of_axis = from_end > 2 ? fmt::format(" of axis {}", axis) : "";
  if (std::ssize(indices) == size && indices.size() <= AxisIndices::most_listed) return "";
  if (indices.size() == 1) {
    return last == size - 1 ? "the last " + noun + of_axis
                            : fmt::format("one {} ({}){}", noun, last, of_axis);
  }
  if (indices.size() <= AxisIndices::most_listed) {
    std::string list;
    for (const int64_t index : indices) {
      list += fmt::format("{}{}", list.empty() ? "" : index == last ? " and " : ", ", index);
    }
    return noun + "s " + list + of_axis;
  }
  // A few scattered elements miss the ends by chance, which is no pattern.
  const int64_t missed = size - (last - indices.front() + 1);
  if (missed <= 8 * (size / count_)) return "";
  return fmt::format("{}s {} to {}{}", noun, indices.front(), last, of_axis);
}

std::string Mismatches::place() const {
  if (count_ == 1) return "one element";
  std::string text;
  for (int axis = 0; axis < shape_.rank(); ++axis) {
    const std::string part = place_along(axis);
    if (!part.empty()) text += (text.empty() ? "only in " : ", ") + part;
  }
  if (!text.empty()) return text;
  return count_ >= element_count(shape_) / 2 ? "everywhere" : "scattered";
}

std::string Mismatches::pattern() const {
  const char* kind = nans_ == count_    ? "; NaN, as if never written"
                     : zeros_ == count_ ? "; all zero"
                                        : "";
  return place() + kind;
}

WrongOutput Mismatches::fields(const std::string& output) const {
  if (count_ == 0) return {output};
  const Dims index = unravel(worst_.position, shape_);
  return {output,         count_,   {index.begin(), index.end()}, worst_.got, worst_.wanted,
          worst_.allowed, pattern()};
}

std::string Mismatches::describe() const {
  return fmt::format(
      "{} of {} elements {} wrong ({}). The worst is at {}: got {:.9g}, wanted {:.9g} within "
      "{:.2g}",
      count_, element_count(shape_), count_ == 1 ? "is" : "are", pattern(),
      to_string(unravel(worst_.position, shape_)), worst_.got, worst_.wanted, worst_.allowed);
}

}  // namespace kingpost
