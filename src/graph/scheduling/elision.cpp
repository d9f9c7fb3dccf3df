#include "graph/scheduling/elision.h"

#include "graph/scheduling/relocation.h"
#include "ops/primitives/image_op.h"

namespace kingpost {
namespace {

bool has_dense_rows(const Dims& shape, const Dims& strides) {
  Dims sizes = shape;
  Dims steps = strides;
  merge_axes(sizes, steps);
  return steps[-1] == 1;
}

class Elider {
 public:
  Elider(Schedule& schedule, Backend& backend)
      : schedule_(schedule), relocator_(schedule, backend) {}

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
    return Move{from,
                permuted(output.shape, order),
                {{permuted(output.strides, order), output.offset}, copy.writes.front().storage},
                output.is_part};
  }

  /// Scattered stores would cost more than the copy does, unless they transpose what is in cache.
  bool is_worthwhile(const Move& move, std::size_t copy) const {
    return has_dense_rows(move.shape, move.to.strides) ||
           std::ranges::all_of(relocator_.users(move.from), [&](std::size_t user) {
             return user == copy || schedule_.steps[user].task.main<ImageOp>() != nullptr;
           });
  }

  bool elide(std::size_t copy) {
    const std::optional<Move> move = move_for(schedule_.steps[copy]);
    return move && is_worthwhile(*move, copy) && relocator_.apply(*move, copy);
  }

  Schedule& schedule_;
  Relocator relocator_;
};

}  // namespace

void elide_copies(Schedule& schedule, Backend& backend) { Elider(schedule, backend).run(); }

}  // namespace kingpost
