#include "ops/reference/walk.h"

#include "base/layout.h"
#include "base/shape.h"

namespace kingpost {

Walk::Walk(const Dims& shape, const Dims& strides, int64_t offset)
    : shape_(shape), strides_(strides), offset_(offset) {
  merge_axes(shape_, strides_);
}

Walk Walk::by_lines(const Dims& shape, const Dims& strides, const Dims& along) {
  Dims order;
  for (const int64_t last : {0, 1}) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (along[axis] == last) order.push_back(axis);
    }
  }
  return {permuted(shape, order), permuted(strides, order)};
}

Walk Walk::broadcast(const Dims& own, const Dims& target) {
  return {target, broadcast_strides(own, dense_strides(own), target)};
}

ElementRun Walk::run_at(int64_t position, int64_t end) const {
  return {offset_ + offset_of(position, shape_, strides_),
          std::min(end - position, shape_[-1] - position % shape_[-1]), strides_[-1]};
}

void Walk::read(const ReferenceOperand& operand, Range positions, EstimateBuffer& buffer) const {
  buffer.make_room(positions.size());
  for (int64_t done = 0; done < positions.size();) {
    const ElementRun run = run_at(positions.begin + done, positions.end);
    operand.read(run, &buffer.values[done], &buffer.sigmas[done]);
    done += run.count;
  }
}

void Walk::write_moved(const ReferenceTensor& tensor, Range positions,
                       const EstimateBuffer& buffer) const {
  for (int64_t done = 0; done < positions.size();) {
    const ElementRun run = run_at(positions.begin + done, positions.end);
    for (int64_t i = 0; i < run.count; ++i, ++done) {
      tensor.values()[run.first + i * run.step] = buffer.values[done];
      tensor.sigmas()[run.first + i * run.step] = static_cast<float>(buffer.sigmas[done]);
    }
  }
}

void Walk::write(const ReferenceTensor& tensor, Range positions,
                 const EstimateBuffer& buffer) const {
  for (int64_t done = 0; done < positions.size();) {
    const ElementRun run = run_at(positions.begin + done, positions.end);
    tensor.write(run, &buffer.values[done], &buffer.sigmas[done]);
    done += run.count;
  }
}

}  // namespace kingpost
