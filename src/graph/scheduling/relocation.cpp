#include "graph/scheduling/relocation.h"

#include "ops/primitives/image_op.h"

namespace kingpost {
namespace {

bool relocate(const Move& move, const Dims& shape, Dims& strides, int64_t& offset,
              Binding& binding) {
  if (binding.storage != move.from) return true;
  const std::optional<Layout> layout = compose(shape, {strides, offset}, move.shape, move.to);
  if (!layout) return false;
  strides = layout->strides;
  offset = layout->offset;
  binding.storage = move.to.storage;
  return true;
}

}  // namespace

Relocator::Relocator(Schedule& schedule, Backend& backend)
    : schedule_(schedule), backend_(backend) {
  for (std::size_t index = 0; index < schedule.steps.size(); ++index) {
    for (const Binding read : schedule.steps[index].reads) users_[read.storage].insert(index);
    for (const Binding write : schedule.steps[index].writes) users_[write.storage].insert(index);
  }
}

/// The name of the step's best kernel, or nothing if it has none.
std::string_view Relocator::best_kernel(Step step) const {
  step.settle_offsets(backend_.offset_alignment());
  const std::vector<Candidate> candidates = backend_.candidates(step.task);
  return candidates.empty() ? "" : candidates.front().name;
}

/// A device may not bind one range twice if it writes to it.
bool Relocator::aliases(const Step& step, int storage) const {
  const auto writes = std::ranges::count(step.writes, storage, &Binding::storage);
  const auto reads = std::ranges::count(step.reads, storage, &Binding::storage);
  return !backend_.uses_host_memory() && writes > 0 && writes + reads > 1;
}

std::optional<Step> Relocator::relocated(const Step& before, const Move& move) const {
  Step step = before;
  bool fits = true;
  for (std::size_t i = 0; i < step.reads.size(); ++i) {
    Operand& operand = step.task.operands[i];
    fits =
        fits && relocate(move, operand.type.shape, operand.strides, operand.offset, step.reads[i]);
  }
  for (std::size_t i = 0; i < step.writes.size(); ++i) {
    if (step.writes[i].storage != move.from) continue;
    Output& output = step.task.outputs[i].value();
    output.is_part = output.is_part || move.is_part;
    fits = fits && relocate(move, output.shape, output.strides, output.offset, step.writes[i]);
  }
  if (!fits || aliases(step, move.to.storage)) return std::nullopt;
  // A slower kernel for a product would cost more than a copy does. Images have one for each
  // layout.
  const bool may_change = step.task.calls.empty() || step.task.main<ImageOp>() != nullptr;
  const std::string_view kernel = best_kernel(step);
  if (kernel.empty() || (!may_change && kernel != best_kernel(before))) {
    return std::nullopt;
  }
  return step;
}

bool Relocator::apply(const Move& move, std::optional<std::size_t> dropped) {
  std::map<std::size_t, Step> changed;
  for (const std::size_t user : users_[move.from]) {
    if (user == dropped) continue;
    std::optional<Step> step = relocated(schedule_.steps[user], move);
    if (!step) return false;
    changed[user] = std::move(*step);
  }
  if (dropped) users_[move.to.storage].erase(*dropped);
  for (auto& [user, step] : changed) {
    schedule_.steps[user] = std::move(step);
    users_[move.to.storage].insert(user);
  }
  return true;
}

}  // namespace kingpost
