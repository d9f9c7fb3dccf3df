#include "backends/cpu/reader.h"

#include "base/shape.h"

namespace kingpost::cpu {
namespace {

/// Makes `count` elements that are `stride` apart consecutive.
template <class Element>
void gather_run(const void* from, int64_t stride, int64_t count, void* to) {
  const auto* source = static_cast<const Element*>(from);
  auto* target = static_cast<Element*>(to);
  if (stride == 0) {
    std::fill_n(target, count, *source);
  } else if (stride == 1) {
    std::copy_n(source, count, target);
  } else {
    for (int64_t i = 0; i < count; ++i) target[i] = source[i * stride];
  }
}

}  // namespace

Reader::Reader(const Task& task, int operand, const Dims& shape)
    : slot_(task, operand),
      shape_(shape),
      strides_(broadcast_strides(task.operands[operand].type.shape, task.operands[operand].strides,
                                 shape)) {
  merge_axes(shape_, strides_);
}

In Reader::gather(In data, int64_t first, int64_t count, float* buffer) const {
  const int64_t stride = strides_[-1];
  if (shape_.rank() == 2 && stride == 1 && strides_[0] == 0) {  // A bias, or a gain.
    const int64_t column = first % shape_[1];
    if (column + count <= shape_[1]) return data + column;
  }
  const Out out{buffer, data.dtype};
  for (int64_t done = 0; done < count;) {
    const In from = data + offset_of(first + done, shape_, strides_);
    const int64_t length = std::min(count - done, shape_[-1] - (first + done) % shape_[-1]);
    if (stride == 1 && length == count) return from;
    const auto move = data.dtype == DType::f32 ? gather_run<float> : gather_run<std::uint16_t>;
    move(from.data, stride, length, (out + done).data);
    done += length;
  }
  return out.in();
}

}  // namespace kingpost::cpu
