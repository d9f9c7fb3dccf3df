#include "backends/cpu/cpu.h"

#include "base/shape.h"

namespace kingpost::cpu {
namespace {

class SlabBuffer final : public Buffer {
 public:
  explicit SlabBuffer(std::shared_ptr<std::byte> memory) : memory_(std::move(memory)) {}
  Address address() const override { return {memory_.get()}; }

 private:
  std::shared_ptr<std::byte> memory_;
};

}  // namespace

std::unique_ptr<Buffer> Cpu::weight_buffer(int64_t bytes) {
  return std::make_unique<SlabBuffer>(slabs.allocate(bytes));
}

int64_t Cpu::items_for(double cycles, int64_t most) const {
  constexpr double least_cycles_for_a_thread = 6'000;
  constexpr double cycles_for_an_extra_item = 50'000;
  constexpr double most_items_for_a_thread = 16;
  const auto all = static_cast<double>(threads());
  const double each =
      std::clamp(cycles / all / cycles_for_an_extra_item, 1.0, most_items_for_a_thread);
  const auto busy = static_cast<int64_t>(std::min(all, cycles / least_cycles_for_a_thread));
  if (busy <= 1) return 1;
  return std::max<int64_t>(std::min(busy * static_cast<int64_t>(each), most), 1);
}

void CpuKernel::add_common_knobs(const Task& task) {
  const int64_t all = cpu_.threads();
  active_threads_ =
      static_cast<int>(choose(task, "threads", all, {ceil_div(all, 2), ceil_div(all, 4), 1}));
}

void CpuKernel::for_each_line(int64_t lines, int64_t cycles, LoopBody body) const {
  constexpr int64_t call_cycles = 64;
  const int64_t items =
      cpu_.items_for(static_cast<double>(lines) * static_cast<double>(cycles + call_cycles), lines);
  for_each(items, [&](int64_t item, int thread) {
    const Range range = even_part(lines, items, item);
    for (int64_t line = range.begin; line < range.end; ++line) body(line, thread);
  });
}

int count_reads(const Task& task, int operand) {
  int64_t reads = 0;
  for (const Call& call : task.calls) reads += std::ranges::count(call.inputs, operand);
  for (const std::optional<Call>& call : {task.before, task.after}) {
    if (call) reads += std::ranges::count(call->inputs, operand);
  }
  for (const Expression* expression : {&task.prologue, &task.epilogue}) {
    reads += std::ranges::count_if(expression->terms, [&](const Expression::Term& term) {
      return term.kind == Expression::Term::Kind::operand && term.index == operand;
    });
  }
  return static_cast<int>(reads);
}

SourcePtr own_constant(const Task& task, int operand) {
  const Operand& read = task.operands[operand];
  return count_reads(task, operand) == 1 && read.offset == 0 ? read.constant : nullptr;
}

int64_t bytes_moved(const Task& task) {
  int64_t bytes = 0;
  for (const Operand& operand : task.operands) bytes = checked_add(bytes, byte_size(operand.type));
  for (const std::optional<Output>& output : task.outputs) {
    if (output) bytes = checked_add(bytes, byte_size(*output));
  }
  return bytes;
}

ScratchLayout::Area ScratchLayout::add(int64_t words, int64_t copies) {
  const int64_t pitch =
      checked_add(checked_mul(words, 4), 2 * cache_line - 1) / cache_line * cache_line;
  const Area area{bytes_, pitch};
  bytes_ = checked_add(bytes_, checked_mul(pitch, copies));
  return area;
}

}  // namespace kingpost::cpu
