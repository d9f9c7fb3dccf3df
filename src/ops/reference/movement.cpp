// The references of the operators that only move elements.
#include "base/shape.h"
#include "ops/model_parts/lookup.h"
#include "ops/model_parts/update.h"
#include "ops/primitives/concatenate.h"
#include "ops/primitives/view.h"
#include "ops/reference/walk.h"

namespace kingpost {
namespace {

void move_along(const Walk& walk, const Dims& shape, ReferenceCall& call) {
  const ReferenceOperand x = call.inputs[0].unrounded();
  for_each_range<EstimateBuffer>(call.parallel, element_count(shape), reference_chunk,
                                 [&](Range range, auto& buffer) {
                                   walk.read(x, range, buffer);
                                   call.outputs[0]->write_moved(range.begin, range.size(), buffer);
                                 });
  call.terms = x.terms;
}

/// What is converted on its way has been rounded to its own type first.
ReferenceOperand moved_to(const ReferenceOperand& x, DType dtype) {
  return x.type.dtype == dtype ? x.unrounded() : x;
}

/// Writes elements that are exact unless their type changes.
void write_run(const ReferenceTensor& out, int64_t first, int64_t count, bool converted,
               const EstimateBuffer& buffer) {
  if (!converted) return out.write_moved(first, count, buffer);
  out.write({first, count}, buffer.values.data(), buffer.sigmas.data());
}

}  // namespace

void LookupOp::reference(ReferenceCall& call) const {
  const DType dtype = outputs()[0].dtype;
  const ReferenceOperand table = moved_to(call.inputs[0], dtype);
  const int64_t length = row_length();
  EstimateBuffer buffer;
  for (int64_t i = 0; i < element_count(input(1).shape); ++i) {
    const int64_t row = call.inputs[1].index_at(i);
    check_index(row);
    table.read({row * length, length}, buffer);
    write_run(*call.outputs[0], i * length, length, table.type.dtype != dtype, buffer);
  }
}

void UpdateOp::reference(ReferenceCall& call) const {
  const TensorType& state = input(0);
  const int64_t position = call.inputs[2].index_at(0);
  check_position(position);
  move_along(Walk::broadcast(state.shape, state.shape), state.shape, call);

  const ReferenceOperand x = moved_to(call.inputs[1], state.dtype);
  const int64_t inner = element_count(slice(state.shape, axis_ + 1, state.shape.rank()));
  const int64_t run = x.type.shape[axis_] * inner;
  EstimateBuffer buffer;
  for (int64_t outer = 0; outer < element_count(slice(state.shape, 0, axis_)); ++outer) {
    x.read({outer * run, run}, buffer);
    write_run(*call.outputs[0], (outer * state.shape[axis_] + position) * inner, run,
              x.type.dtype != state.dtype, buffer);
  }
}

void ViewOp::reference(ReferenceCall& call) const {
  const Dims& shape = outputs()[0].shape;
  move_along(Walk(shape, layout_.strides, layout_.offset), shape, call);
}

void ConcatenateOp::reference(ReferenceCall& call) const {
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const ReferenceOperand part = call.inputs[i].unrounded();
    const Layout place = place_of(i);
    const Walk walk(part.type.shape, place.strides, place.offset);
    for_each_range<EstimateBuffer>(call.parallel, element_count(part.type.shape), reference_chunk,
                                   [&](Range range, auto& buffer) {
                                     part.read({range.begin, range.size()}, buffer);
                                     walk.write_moved(*call.outputs[0], range, buffer);
                                   });
  }
}

}  // namespace kingpost
