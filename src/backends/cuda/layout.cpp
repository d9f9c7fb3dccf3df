#include "backends/cuda/layout.h"

#include "base/shape.h"

namespace kingpost::cuda {

void* Place::in(const Launch& launch) const {
  switch (kind) {
    case Kind::operand: return pointer(launch.operands[index] + bytes);
    case Kind::output: return pointer(launch.outputs[index] + bytes);
    case Kind::scratch: return pointer(launch.scratch + index + bytes);
    default: return nullptr;
  }
}

Line line_of(const Task& task, Place operand) {
  return {nullptr, operand ? task.operands[operand.index].type.dtype : DType::f32};
}

bool is_packable(const Task& task, Place operand) {
  const auto reads = [&](const Expression::Term& term) {
    return term.kind == Expression::Term::Kind::operand && term.index == operand.index;
  };
  return task.operands[operand.index].constant &&
         std::ranges::count(task.calls.front().inputs, operand.index) == 1 &&
         std::ranges::none_of(task.epilogue.terms, reads);
}

Walk make_walk(Dims shape, Dims strides) {
  merge_axes(shape, strides);
  Walk walk;
  for (int axis = shape.rank() - 1; axis >= 0 && shape[axis] != 1; --axis) {
    walk.sizes[walk.rank] = shape[axis];
    walk.strides[walk.rank++] = strides[axis];
  }
  return walk;
}

int dense_axis(const Walk& walk) {
  const int64_t* found = std::find(walk.strides, walk.strides + walk.rank, 1);
  return found == walk.strides + walk.rank ? 0 : static_cast<int>(found - walk.strides);
}

RowSplit RowSplit::longest(const Dims& shape, std::span<const Dims> strides) {
  const int rank = shape.rank();
  int first = 0;
  const auto is_uniform = [&](const Dims& each) {
    return make_walk(slice(shape, first, rank), slice(each, first, rank)).rank <= 1;
  };
  while (!std::ranges::all_of(strides, is_uniform)) ++first;
  return {shape, first};
}

int64_t RowSplit::rows() const { return element_count(slice(shape, 0, first_axis)); }

int64_t RowSplit::length() const { return element_count(slice(shape, first_axis, shape.rank())); }

Strided RowSplit::view(DType dtype, const Dims& strides) const {
  const int rank = shape.rank();
  const Walk row = make_walk(slice(shape, first_axis, rank), slice(strides, first_axis, rank));
  return {{nullptr, dtype, row.rank == 0 ? 1 : row.strides[0]},
          make_walk(slice(shape, 0, first_axis), slice(strides, 0, first_axis))};
}

Place GpuKernel::take_scratch(int64_t bytes) {
  const Place place{Place::Kind::scratch, round_up(scratch_bytes_, 256)};
  scratch_bytes_ = checked_add(place.index, bytes);
  return place;
}

}  // namespace kingpost::cuda
