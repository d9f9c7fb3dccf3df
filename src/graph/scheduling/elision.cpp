#include "graph/scheduling/elision.h"

#include <map>
#include <set>

namespace kingpost {
namespace {

/// A dense temporary, seen under `shape`, and where it would lie in another storage.
struct Move {
  int from = -1;
  Dims shape;
  Place to;
  bool is_part = false;
};

bool has_dense_rows(const Dims& shape, const Dims& strides) {
  Dims sizes = shape;
  Dims steps = strides;
  merge_axes(sizes, steps);
  return steps[-1] == 1;
}

class Elider {
 public:
  Elider(Schedule& schedule, Backend& backend) : schedule_(schedule), backend_(backend) {
    for (std::size_t index = 0; index < schedule.steps.size(); ++index) {
      for (const Binding read : schedule.steps[index].reads) users_[read.storage].insert(index);
      for (const Binding write : schedule.steps[index].writes) users_[write.storage].insert(index);
    }
  }

  /// Backwards, so that a concatenation has its place before its own parts are given theirs.
  void run() {
    std::vector<Step> remaining;
    std::vector<bool> is_dropped(schedule_.steps.size());
    for (std::size_t index = is_dropped.size(); index-- > 0;) is_dropped[index] = elide(index);
    for (std::size_t index = 0; index < is_dropped.size(); ++index) {
      if (!is_dropped[index]) remaining.push_back(std::move(schedule_.steps[index]));
    }
    schedule_.steps = std::move(remaining);
  }

 private:
  std::optional<Move> move_for(const Step& copy) const {
    if (!copy.task.is_copy()) return std::nullopt;
    const int from = copy.reads.front().storage;
    const GraphData::ValueInfo& storage = schedule_.storages[from];
    const Operand& operand = copy.task.operands.front();
    const Output& output = copy.task.output();
    if (storage.producer < 0 || std::ranges::count(schedule_.outputs, from) != 0 ||
        element_count(output.shape) != element_count(storage.type.shape) ||
        !is_permutation(output.shape, operand.strides)) {
      return std::nullopt;
    }
    const Dims order = axes_by_stride(operand.strides);
    const Move move{from,
                    permuted(output.shape, order),
                    {{permuted(output.strides, order), output.offset}, copy.writes.front().storage},
                    output.is_part};
    // Scattered stores would cost more than the copy does.
    return has_dense_rows(move.shape, move.to.strides) ? std::optional(move) : std::nullopt;
  }

  static bool relocate(const Move& move, const Dims& shape, Dims& strides, int64_t& offset,
                       Binding& binding) {
    if (binding.storage != move.from) return true;
    const std::optional<Layout> layout = compose(shape, {strides, offset}, move.shape, move.to);
    if (!layout) return false;
    strides = layout->strides;
    offset = layout->offset;
    binding.storage = move.to.storage;
    return true;
  }

  /// The name of the step's best kernel, or nothing if it has none.
  std::string_view best_kernel(Step step) const {
    step.settle_offsets(backend_.offset_alignment());
    const std::vector<Candidate> candidates = backend_.candidates(step.task);
    return candidates.empty() ? "" : candidates.front().name;
  }

  /// A device may not bind one range twice if it writes to it.
  bool aliases(const Step& step, int storage) const {
    const auto writes = std::ranges::count(step.writes, storage, &Binding::storage);
    const auto reads = std::ranges::count(step.reads, storage, &Binding::storage);
    return !backend_.uses_host_memory() && writes > 0 && writes + reads > 1;
  }

  std::optional<Step> relocated(const Step& before, const Move& move) const {
    Step step = before;
    bool fits = true;
    for (std::size_t i = 0; i < step.reads.size(); ++i) {
      Operand& operand = step.task.operands[i];
      fits = fits &&
             relocate(move, operand.type.shape, operand.strides, operand.offset, step.reads[i]);
    }
    for (std::size_t i = 0; i < step.writes.size(); ++i) {
      if (step.writes[i].storage != move.from) continue;
      Output& output = step.task.outputs[i].value();
      output.is_part = output.is_part || move.is_part;
      fits = fits && relocate(move, output.shape, output.strides, output.offset, step.writes[i]);
    }
    if (!fits || aliases(step, move.to.storage)) return std::nullopt;
    // A slower kernel for a product would cost more than the copy does.
    const std::string_view kernel = best_kernel(step);
    if (kernel.empty() || (!step.task.calls.empty() && kernel != best_kernel(before))) {
      return std::nullopt;
    }
    return step;
  }

  bool elide(std::size_t copy) {
    const std::optional<Move> move = move_for(schedule_.steps[copy]);
    if (!move) return false;
    std::map<std::size_t, Step> changed;
    for (const std::size_t user : users_[move->from]) {
      if (user == copy) continue;
      std::optional<Step> step = relocated(schedule_.steps[user], *move);
      if (!step) return false;
      changed[user] = std::move(*step);
    }
    users_[move->to.storage].erase(copy);
    for (auto& [user, step] : changed) {
      schedule_.steps[user] = std::move(step);
      users_[move->to.storage].insert(user);
    }
    return true;
  }

  Schedule& schedule_;
  Backend& backend_;
  /// For each storage, the steps that read or write it.
  std::map<int, std::set<std::size_t>> users_;
};

}  // namespace

void elide_copies(Schedule& schedule, Backend& backend) { Elider(schedule, backend).run(); }

}  // namespace kingpost
