#include "backends/cpu/rows/row_function.h"

#include "ops/model_parts/norm.h"
#include "ops/model_parts/softmax.h"

namespace kingpost::cpu {

bool RowFunction::accepts(const Task& task, const Call& call) {
  const auto* softmax = dynamic_cast<const SoftmaxOp*>(call.op.get());
  const bool on_rows = softmax != nullptr
                           ? softmax->axis() + 1 == softmax->outputs()[0].shape.rank()
                           : dynamic_cast<const NormOp*>(call.op.get()) != nullptr;
  return on_rows && reads_dense(task, call);
}

RowFunction::RowFunction(const Routines& routines, const Task& task, const Call& call)
    : routines_(routines), width_(call.op->outputs()[0].shape[-1]) {
  if (const auto* norm = dynamic_cast<const NormOp*>(call.op.get())) {
    is_softmax_ = false;
    centred_ = norm->centred();
    eps_ = static_cast<float>(norm->eps());
    weight_ = Slot(task, call.inputs[1]);
    if (centred_) bias_ = Slot(task, call.inputs[2]);
  }
}

void RowFunction::apply(const Launch& launch, In x, float* spare, Out out) const {
  if (!is_softmax_) {
    return routines_.normalise(x, weight_.in(launch), bias_.in(launch), centred_, eps_, out,
                               width_);
  }
  const float sum = routines_.exponentials(x, routines_.maximum(x, width_), spare, width_);
  routines_.affine({spare}, 1 / sum, 0, out, width_);
}

}  // namespace kingpost::cpu
