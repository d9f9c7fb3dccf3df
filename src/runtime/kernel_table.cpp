#include "runtime/kernel_table.h"

#include "ops/model_parts/attention.h"

namespace kingpost {
namespace {

Features features_of_input(const Operand& operand) {
  const Dims& shape = operand.type.shape;
  if (operand.offset != 0) return feature::any_strides;
  if (is_permutation(shape, operand.strides)) return 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && operand.strides[axis] <= 0) return feature::any_strides;
  }
  return feature::gaps;
}

/// Whether some stage's input has another shape than the result of the stage before.
bool reshapes_between_stages(const Task& task) {
  const Dims* last = task.prologue.empty() ? nullptr : &task.prologue.shape;
  bool reshapes = false;
  const auto pass = [&](const Dims& input, const Dims& result) {
    reshapes = reshapes || (last != nullptr && *last != input);
    last = &result;
  };
  const auto pass_call = [&](const Call& call) {
    pass(call.op->input(0).shape, call.op->outputs().front().shape);
  };
  if (task.before) pass_call(*task.before);
  if (!task.calls.empty()) pass_call(task.calls.front());
  if (!task.epilogue.empty()) pass(task.epilogue.shape, task.epilogue.shape);
  if (task.after) pass_call(*task.after);
  return reshapes;
}

}  // namespace

Features features_of(const Task& task) {
  Features features = 0;
  const auto add_inputs = [&](const Call& call) {
    for (const int input : call.inputs) {
      if (input >= 0) features |= features_of_input(task.operands[input]);
    }
  };
  std::ranges::for_each(task.calls, add_inputs);
  if (task.before) add_inputs(*task.before);
  if (task.after) add_inputs(*task.after);
  if (reshapes_between_stages(task)) features |= feature::reshapes;
  if (!task.prologue.kept.empty()) features |= feature::kept_prologue;
  if (!task.epilogue.kept.empty()) features |= feature::kept_epilogue;
  if (task.epilogue.reduces()) features |= feature::reductions;
  const auto* attention = task.main<AttentionOp>();
  if (attention != nullptr && attention->has_additive_mask()) features |= feature::additive_masks;
  for (const std::optional<Output>& output : task.outputs) {
    if (!output) continue;
    if (output->offset != 0 || !is_dense(output->shape, output->strides)) {
      features |= feature::strided_outputs;
    }
    if (output->is_part) features |= feature::partial_outputs;
  }
  return features;
}

bool reads_dense(const Task& task, const Call& call) {
  return std::ranges::all_of(call.inputs, [&](int index) {
    return index < 0 || is_dense(task.operands[index].type.shape, task.operands[index].strides);
  });
}

}  // namespace kingpost
