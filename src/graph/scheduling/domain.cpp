#include "graph/scheduling/domain.h"

#include "base/shape.h"

namespace kingpost {

Domain::Domain(const Dims& shape, const Dims& reduced_shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    axes_.push_back({shape[axis], shape[axis] != reduced_shape[axis]});
  }
  axes_ = merged();
}

std::vector<Domain::Axis> Domain::merged() const {
  std::vector<Axis> axes;
  for (const Axis& axis : axes_) {
    if (axis.size == 1) continue;
    if (!axes.empty() && axes.back().is_reduced == axis.is_reduced) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

std::optional<Domain::Level> Domain::level_of(const Dims& shape) const {
  for (const Level level : {Level::full, Level::reduced}) {
    if (element_count(shape) == element_count(this->shape(level))) return level;
  }
  return std::nullopt;
}

bool Domain::has_lines_of(const Domain& other) const { return merged() == other.merged(); }

bool Domain::cut(int64_t elements, Level level) {
  for (auto axis = axes_.rbegin(); elements > 1; ++axis) {
    if (level == Level::reduced && axis->is_reduced) continue;
    if (elements < axis->size) {
      if (axis->size % elements != 0 || std::ssize(axes_) == Dims::max_rank) return false;
      axis->size /= elements;
      axes_.insert(axis.base(), {elements, axis->is_reduced});
      return true;
    }
    if (elements % axis->size != 0) return false;
    elements /= axis->size;
  }
  return true;
}

bool Domain::refine(const Dims& shape, const Dims& strides) {
  const Level level = level_of(shape).value();
  Dims sizes = shape;
  Dims steps = strides;
  merge_axes(sizes, steps);
  Domain refined = *this;
  for (int axis = 1; axis < sizes.rank(); ++axis) {
    if (!refined.cut(element_count(slice(sizes, axis, sizes.rank())), level)) return false;
  }
  *this = refined;
  return true;
}

Dims Domain::shape(Level level) const {
  Dims sizes;
  for (const Axis& axis : axes_) {
    sizes.push_back(level == Level::reduced && axis.is_reduced ? 1 : axis.size);
  }
  return sizes;
}

Dims Domain::strides_of(const Dims& shape, const Dims& strides) const {
  const Dims own = this->shape(level_of(shape).value());
  const Layout layout = compose(own, {dense_strides(own)}, shape, {strides}).value();
  return broadcast_strides(own, layout.strides, own);
}

}  // namespace kingpost
