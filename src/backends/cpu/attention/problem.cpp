#include "backends/cpu/attention/problem.h"

#include <limits>

#include "base/shape.h"

namespace kingpost::cpu {
namespace {

bool has_forward_rows(const Dims& shape, const Dims& strides) {
  return element_count(shape) == 0 ||
         ((strides[3] == 1 || shape[3] == 1) && (strides[2] > 0 || shape[2] == 1));
}

}  // namespace

bool AttentionProblem::matches(const Task& task) {
  return is_only<AttentionOp>(task) &&
         has_forward_rows(task.output().shape, task.output().strides) &&
         std::ranges::all_of(std::array{0, 1, 2}, [&](int index) {
           return has_forward_rows(task.input(index).type.shape, task.input(index).strides);
         });
}

AttentionProblem::AttentionProblem(const Task& task)
    : AttentionGeometry(task.main<AttentionOp>()->geometry()),
      q{input_slot(task, 0), task.input(0).strides},
      k{input_slot(task, 1), task.input(1).strides},
      v{input_slot(task, 2), task.input(2).strides},
      mask(input_slot(task, 3)),
      position(input_slot(task, 4)),
      output_strides(task.output().strides),
      declared_(task.main<AttentionOp>()->geometry()),
      output_offset_(task.output().offset) {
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
  if (!data) return key_range.size();
  if (stride == 0) return allows(0) ? key_range.size() : 0;
  return with_elements([&](auto* row, auto hiding) {
    int count = 0;
    if (stride == 1) {  // A loop of its own, which the compiler vectorises.
      for (int64_t key = key_range.begin; key < key_range.end; ++key) {
        count += row[key] != hiding ? 1 : 0;
      }
      return count;
    }
    for (int64_t key = key_range.begin; key < key_range.end; ++key) count += allows(key) ? 1 : 0;
    return count;
  });
}

int64_t AttentionProblem::MaskRow::end_of_allowed(int64_t count) const {
  constexpr int64_t run = 32;
  while (count >= run && count_allowed({count - run, count}) == 0) count -= run;
  return with_elements([&](auto* row, auto hiding) {
    while (count > 0 && row[(count - 1) * stride] == hiding) --count;
    return count;
  });
}

void AttentionProblem::MaskRow::apply(const Routines& routines, Range key_range, float factor,
                                      float* scores, int64_t step) const {
  if (stride == 1 && step == 1) {
    return routines.mask_row(data + key_range.begin, key_range.size(), factor, scores);
  }
  if (stride == 0 && data.dtype == DType::boolean && factor == 1 && allows(0)) return;
  with_elements([&]<class Element>(const Element* row, auto /*hiding*/) {
    constexpr int64_t run = 64;
    std::array<Element, run> elements;
    std::array<float, run> gathered;
    for (int64_t key = key_range.begin; key < key_range.end; key += run) {
      const int64_t count = std::min(run, key_range.end - key);
      float* first = scores + (key - key_range.begin) * step;
      for (int64_t i = 0; i < count; ++i) {
        elements[i] = row[(key + i) * stride];
        gathered[i] = first[i * step];
      }
      routines.mask_row({elements.data(), data.dtype}, count, factor, gathered.data());
      for (int64_t i = 0; i < count; ++i) first[i * step] = gathered[i];
    }
  });
}

AttentionProblem::MaskRow AttentionProblem::mask_row(const Launch& launch, int64_t sample,
                                                     int64_t head, int64_t query) const {
  if (!is_masked()) return {};
  const int64_t offset =
      sample * mask_strides[0] + head * mask_strides[1] + query * mask_strides[2];
  return {mask.in(launch) + offset, mask_strides[3]};
}

Out AttentionProblem::output_row(const Launch& launch, int64_t sample, int64_t head,
                                 int64_t query) const {
  return Out{pointer(launch.outputs[0]), q.slot.dtype} +
         (output_offset_ + sample * output_strides[0] + head * output_strides[1] +
          query * output_strides[2]);
}

}  // namespace kingpost::cpu
