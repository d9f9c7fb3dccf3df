#include "backends/cpu/attention/problem.h"

#include <limits>

#include "base/shape.h"

namespace kingpost::cpu {

bool AttentionProblem::matches(const Task& task) {
  if (!task.is_plain() || task.main<AttentionOp>() == nullptr) return false;
  return std::ranges::all_of(std::array{0, 1, 2}, [&](int index) {
    const Operand& operand = task.input(index);
    return operand.strides[-1] == 1 || operand.type.shape[-1] <= 1 ||
           element_count(operand.type.shape) == 0;
  });
}

AttentionProblem::AttentionProblem(const Task& task)
    : AttentionGeometry(task.main<AttentionOp>()->geometry()),
      q{input_slot(task, 0), task.input(0).strides},
      k{input_slot(task, 1), task.input(1).strides},
      v{input_slot(task, 2), task.input(2).strides},
      mask(input_slot(task, 3)),
      position(input_slot(task, 4)),
      declared_(task.main<AttentionOp>()->geometry()) {
  if (is_masked()) {
    mask_strides = broadcast_strides(task.input(3).type.shape, task.input(3).strides,
                                     {batch, heads, queries, keys});
  }
}

void AttentionProblem::locate(const Launch& launch) {
  if (position.operand >= 0) {
    causal_offset = declared_.at(position.index_at(launch, 0)).causal_offset;
  }
}

bool AttentionProblem::has_positive_scale() const {
  return static_cast<float>(scale) >= std::numeric_limits<float>::min();
}

bool AttentionProblem::can_pair(const Routines& routines) const {
  return routines.has_pairs && has_positive_scale() &&
         std::ranges::all_of(std::array{q.slot, k.slot, v.slot},
                             [](const Slot& slot) { return slot.dtype == DType::bf16; });
}

int64_t AttentionProblem::MaskRow::count_allowed(Range key_range) const {
  int count = 0;
  if (stride == 1) {  // A loop of its own, which the compiler vectorises.
    for (int64_t key = key_range.begin; key < key_range.end; ++key) count += data[key] != 0 ? 1 : 0;
    return count;
  }
  for (int64_t key = key_range.begin; key < key_range.end; ++key) count += allows(key) ? 1 : 0;
  return count;
}

AttentionProblem::MaskRow AttentionProblem::mask_row(const Launch& launch, int64_t sample,
                                                     int64_t head, int64_t query) const {
  if (!is_masked()) return {};
  const int64_t offset =
      sample * mask_strides[0] + head * mask_strides[1] + query * mask_strides[2];
  return {static_cast<const std::uint8_t*>(mask.in(launch).data) + offset, mask_strides[3]};
}

Out AttentionProblem::output_row(const Launch& launch, int64_t sample, int64_t head,
                                 int64_t query) const {
  return Out{pointer(launch.outputs[0]), q.slot.dtype} +
         ((sample * heads + head) * queries + query) * value_width;
}

}  // namespace kingpost::cpu
