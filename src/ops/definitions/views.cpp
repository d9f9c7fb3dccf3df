#include "ops/definitions/views.h"

#include <numeric>

#include "base/error.h"
#include "ops/arguments.h"

namespace kingpost {
namespace {

/// A list with one entry for each of `count` axes. If none is given, each is `usual`.
std::vector<int64_t> list_for_axes(const Attributes& attributes, std::string_view name,
                                   std::size_t count, int64_t usual) {
  std::vector<int64_t> list = integers_attribute(attributes, name);
  if (list.empty()) list.assign(count, usual);
  if (list.size() != count) reject("{} needs {} values, not {}", name, count, list.size());
  return list;
}

/// `count` axes, which by default are those from `first` on.
std::vector<int64_t> chosen_axes(const Attributes& attributes, std::string_view name,
                                 std::size_t count, int64_t first, const Dims& shape) {
  std::vector<int64_t> axes = list_for_axes(attributes, name, count, 0);
  if (integers_attribute(attributes, name).empty()) std::iota(axes.begin(), axes.end(), first);
  named_axes(axes, shape);
  return axes;
}

}  // namespace

OpPtr make_reshape(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  const std::vector<int64_t> sizes = integers_attribute(attributes, "shape");
  const int64_t count = element_count(inputs[0].value().shape);
  Dims shape(sizes);
  if (std::ranges::count(sizes, -1) == 1) {
    int64_t& rest = shape[static_cast<int>(std::ranges::find(sizes, -1) - sizes.begin())];
    rest = 1;
    const int64_t others = element_count(shape);
    if (others == 0 || count % others != 0) {
      reject("no size for -1 gives the shape {} x's {} elements", to_string(Dims(sizes)), count);
    }
    rest = count / others;
  }
  if (element_count(shape) != count) {
    reject("shape {} has {} elements but x has {}", to_string(shape), element_count(shape), count);
  }
  return std::make_shared<ViewOp>(name, std::move(inputs), Attributes{{"shape", to_list(shape)}},
                                  shape, Layout{dense_strides(shape)});
}

OpPtr make_transpose(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  const Dims x = inputs[0].value().shape;
  std::vector<int64_t> given = integers_attribute(attributes, "perm");
  if (given.empty()) {
    for (int axis = x.rank() - 1; axis >= 0; --axis) given.push_back(axis);
  }
  if (std::ssize(given) != x.rank()) reject("perm needs {} axes, not {}", x.rank(), given.size());
  Dims perm;
  for (const int64_t each : given) {
    const int axis = checked_axis(each, x);
    if (std::ranges::count(perm, axis) != 0) reject("perm names axis {} twice", axis);
    perm.push_back(axis);
  }
  return std::make_shared<ViewOp>(name, std::move(inputs), Attributes{{"perm", to_list(perm)}},
                                  permuted(x, perm), Layout{permuted(dense_strides(x), perm)});
}

OpPtr make_slice(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  Dims shape = inputs[0].value().shape;
  const std::vector<int64_t> starts = integers_attribute(attributes, "starts");
  const std::vector<int64_t> ends = list_for_axes(attributes, "ends", starts.size(), INT64_MAX);
  const std::vector<int64_t> steps = list_for_axes(attributes, "steps", starts.size(), 1);
  const std::vector<int64_t> axes = chosen_axes(attributes, "axes", starts.size(), 0, shape);
  Layout layout{dense_strides(shape)};
  for (std::size_t i = 0; i < starts.size(); ++i) {
    if (steps[i] == 0) reject("a step must not be 0");
    const int axis = checked_axis(axes[i], shape);
    const int64_t size = shape[axis];
    const int64_t step = std::clamp(steps[i], -size - 1, size + 1);
    const int64_t back = step < 0 ? 1 : 0;
    const auto place = [&](int64_t given) {
      return std::clamp(given < 0 ? given + size : given, -back, size - back);
    };
    const int64_t distance = (place(ends[i]) - place(starts[i])) * (step < 0 ? -1 : 1);
    shape[axis] = std::max<int64_t>(ceil_div(distance, std::abs(step)), 0);
    layout.offset += place(starts[i]) * layout.strides[axis];
    if (shape[axis] > 1) layout.strides[axis] *= step;
  }
  return std::make_shared<ViewOp>(name, std::move(inputs), attributes, shape, layout);
}

OpPtr make_broadcast(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  const Dims x = inputs[0].value().shape;
  const Dims shape(integers_attribute(attributes, "shape"));
  if (!broadcasts_to(x, shape)) reject("x does not broadcast to {}", to_string(shape));
  return std::make_shared<ViewOp>(name, std::move(inputs), attributes, shape,
                                  Layout{broadcast_strides(x, dense_strides(x), shape)});
}

OpPtr make_diagonal(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  const Dims x = inputs[0].value().shape;
  const Dims own = dense_strides(x);
  const int down = checked_axis(int_attribute(attributes, "axis1").value(), x);
  const int across = checked_axis(int_attribute(attributes, "axis2").value(), x);
  const Dims named = named_axes({down, across}, x);
  const int64_t offset =
      std::clamp(int_attribute(attributes, "offset").value(), -x[down], x[across]);
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  Dims shape;
  Layout layout{{}, row * own[down] + column * own[across]};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (named[axis] != 0) continue;
    shape.push_back(x[axis]);
    layout.strides.push_back(own[axis]);
  }
  shape.push_back(std::min(x[down] - row, x[across] - column));
  layout.strides.push_back(own[down] + own[across]);
  return std::make_shared<ViewOp>(name, std::move(inputs), attributes, shape, layout);
}

OpPtr make_windows(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  const Dims x = inputs[0].value().shape;
  const std::vector<int64_t> sizes = integers_attribute(attributes, "window_shape");
  const std::vector<int64_t> axes =
      chosen_axes(attributes, "axis", sizes.size(), -std::ssize(sizes), x);
  Dims shape = x;
  Layout layout{dense_strides(x)};
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const int axis = checked_axis(axes[i], x);
    if (sizes[i] < 1 || sizes[i] > x[axis]) {
      reject("a window of {} does not fit axis {}", sizes[i], axis);
    }
    shape[axis] -= sizes[i] - 1;
    shape.push_back(sizes[i]);
    layout.strides.push_back(layout.strides[axis]);
  }
  return std::make_shared<ViewOp>(name, std::move(inputs), attributes, shape, layout);
}

}  // namespace kingpost
