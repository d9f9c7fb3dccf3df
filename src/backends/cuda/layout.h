// Where a kernel's tensors lie: their places in a launch, and their strides as a kernel takes them.
#pragma once

#include <span>

#include "backends/cuda/gpu.h"
#include "base/dtype.h"
#include "runtime/task.h"

namespace kingpost::cuda {

/// An address that each launch supplies.
struct Place {
  enum class Kind : std::uint8_t { none, operand, output, scratch };
  Kind kind = Kind::none;
  /// For scratch, the offset.
  int64_t index = 0;
  /// How much further on it is.
  int64_t bytes = 0;

  /// An index of -1 stands for an input that is left out.
  static Place operand(int index) { return {index < 0 ? Kind::none : Kind::operand, index}; }
  static Place output(int index = 0) { return {Kind::output, index}; }

  Place shifted(int64_t elements, DType dtype) const {
    return {kind, index, bytes + elements * element_size(dtype)};
  }

  explicit operator bool() const { return kind != Kind::none; }
  /// Null for none, and for an output that is not stored.
  void* in(const Launch& launch) const;
};

/// Input `index` of the main operator.
inline Place input_place(const Task& task, std::size_t index) {
  const std::vector<int>& inputs = task.calls.front().inputs;
  return Place::operand(index < inputs.size() ? inputs[index] : -1);
}

/// Where an operand's element at index 0 is.
inline Place start_of(const Task& task, int operand) {
  return Place::operand(operand).shifted(task.operands[operand].offset,
                                         task.operands[operand].type.dtype);
}

/// A dense line of that operand's type, as yet without an address.
Line line_of(const Task& task, Place operand);

/// Whether a kernel may keep this operand in a form of its own: a constant that is read only once.
bool is_packable(const Task& task, Place operand);

/// Joins the axes that it can, and drops those of size 1.
Walk make_walk(Dims shape, Dims strides);
/// The axis along which it is dense, or 0.
int dense_axis(const Walk& walk);

/// A shape seen as rows, which are made of the axes from `first_axis` on.
struct RowSplit {
  Dims shape;
  int first_axis = 0;

  /// The longest rows along which each of the tensors has one stride.
  static RowSplit longest(const Dims& shape, std::span<const Dims> strides);

  int64_t rows() const;
  int64_t length() const;
  /// A grid with a thread for each `share` elements of a row.
  Grid grid(int64_t share = chunk_size) const {
    return grid_over(rows() * ceil_div(length(), share));
  }
  Strided view(DType dtype, const Dims& strides) const;
};

/// A kernel that shares out its scratch memory as it plans.
class GpuKernel : public Kernel {
 public:
  int64_t scratch_bytes() const final { return scratch_bytes_; }

 protected:
  Place take_scratch(int64_t bytes);

 private:
  int64_t scratch_bytes_ = 0;
};

}  // namespace kingpost::cuda
