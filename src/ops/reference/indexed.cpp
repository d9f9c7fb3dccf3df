#include "ops/primitives/indexed.h"

#include "base/dtype.h"
#include "base/shape.h"
#include "ops/arguments.h"
#include "ops/reference/walk.h"

namespace kingpost {
namespace {

struct IndexedLine {
  EstimateBuffer x, indices, values;
};

/// The lines along the operator's axis, of a dense tensor that is broadcast to `shape`.
Walk lines_of(const AlongIndicesOp& op, const Dims& own, const Dims& shape) {
  return Walk::by_lines(shape, broadcast_strides(own, dense_strides(own), shape),
                        named_axes({op.axis()}, shape));
}

}  // namespace

void TakeOp::reference(ReferenceCall& call) const {
  const ReferenceOperand x = call.inputs[0].unrounded();
  const Dims& shape = index_shape();
  const Dims own = dense_strides(x.type.shape);
  Dims strides = broadcast_strides(x.type.shape, own, shape);
  strides[axis()] = 0;
  const Walk indices = Walk::broadcast(input(1).shape, shape);
  for_each_range<EstimateBuffer>(
      call.parallel, element_count(shape), reference_chunk, [&](Range range, auto& buffer) {
        indices.read(call.inputs[1], range, buffer);
        for (int64_t i = 0; i < range.size(); ++i) {
          const Estimate index = buffer[i];
          const int64_t place = place_of(static_cast<int64_t>(index.value));
          x.read({offset_of(range.begin + i, shape, strides) + place * own[axis()], 1},
                 &buffer.values[i], &buffer.sigmas[i]);
          if (index.sigma > 0) buffer.sigmas[i] = unbounded_sigma;
        }
        call.outputs[0]->write_moved(range.begin, range.size(), buffer);
      });
}

void PutOp::reference(ReferenceCall& call) const {
  const TensorType& type = outputs()[0];
  const int64_t length = type.shape[axis()];
  const int64_t count = index_shape()[axis()];
  const Walk x = lines_of(*this, type.shape, type.shape);
  const Walk indices = lines_of(*this, input(1).shape, index_shape());
  const Walk values = lines_of(*this, input(2).shape, index_shape());
  const auto put = [&](Estimate old, Estimate value) -> Estimate {
    if (!is_float(type.dtype)) {
      const double total = adds_ ? old.value + value.value : value.value;
      require_exact_integer(total);
      return {static_cast<double>(wrapped(truncated(total), type.dtype)), old.sigma + value.sigma};
    }
    if (!adds_) return value;
    // Each addition may be rounded to the type.
    const Estimate total = maybe_stored(old + value, precision_of(type.dtype));
    return {total.value, settled_sigma(total.value, total.sigma)};
  };
  const auto operand = [&](int i) { return adds_ ? call.inputs[i] : call.inputs[i].unrounded(); };
  const auto put_lines = [&](Range range, IndexedLine& line) {
    for (int64_t index = range.begin; index < range.end; ++index) {
      x.read(operand(0), {index * length, (index + 1) * length}, line.x);
      indices.read(call.inputs[1], {index * count, (index + 1) * count}, line.indices);
      values.read(operand(2), {index * count, (index + 1) * count}, line.values);
      bool is_uncertain = false;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t place = place_of(static_cast<int64_t>(line.indices.values[i]));
        line.x.set(place, put(line.x[place], line.values[i]));
        is_uncertain = is_uncertain || line.indices.sigmas[i] > 0;
      }
      if (is_uncertain) std::ranges::fill(line.x.sigmas, unbounded_sigma);
      x.write_moved(*call.outputs[0], {index * length, (index + 1) * length}, line.x);
    }
  };
  for_each_range<IndexedLine>(call.parallel, element_count(type.shape) / length,
                              ceil_div(reference_chunk, length + count), put_lines);
}

}  // namespace kingpost
