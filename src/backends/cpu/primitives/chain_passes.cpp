#include "backends/cpu/primitives/chain_passes.h"

#include <map>

#include "ops/scalar/table.h"

namespace kingpost::cpu {
namespace {

class PassPlanner {
 public:
  using Term = Expression::Term;
  using Port = ChainPasses::Port;

  /// A term, and where it goes.
  using Sinks = std::vector<std::pair<int, Port>>;

  PassPlanner(const Routines& routines, const Task& task, ChainPasses& plan)
      : routines_(routines), task_(task), expression_(task.epilogue), plan_(plan) {
    for (const Term& term : expression_.terms) {
      bool is_full =
          !expression_.reduces() || (term.kind == Term::Kind::operand && varies_in_line(term));
      int ready = 0;
      int cycles = 0;
      for (const int argument : term.arguments) {
        if (argument < 0) continue;
        is_full = is_full || is_full_[argument];
        ready = std::max(ready, ready_[argument]);
        cycles = std::max(cycles, is_full_[argument] ? cycles_[argument] : 0);
      }
      const bool reduces = term.kind == Term::Kind::reduce;
      cycles_.push_back(term.kind == Term::Kind::apply ? cycles + traits_of(term.function).cycles
                                                       : 0);
      is_full_.push_back(is_full && !reduces);
      ready_.push_back(ready + (reduces ? 1 : 0));
    }
  }

  void run() {
    std::vector<Expression::Kept> outputs = expression_.kept;
    outputs.push_back({count() - 1, 0});
    std::map<int, Sinks> by_pass;
    Sinks by_line;
    for (int term = 0; term < count(); ++term) {
      if (expression_.terms[term].kind != Term::Kind::reduce) continue;
      by_pass[ready_[term] - 1].emplace_back(term,
                                             Port{Port::Kind::totals, plan_.slots++, DType::i64});
    }
    for (const auto& [term, index] : outputs) {
      const Output& output = task_.outputs[index].value();
      Sinks& sinks = output.shape == expression_.shape ? by_pass[ready_[term]] : by_line;
      sinks.emplace_back(term, Port{Port::Kind::output, index, output.dtype});
    }
    for (const auto& [number, sinks] : by_pass) {
      add_pass(sinks);
      if (number != by_pass.rbegin()->first) hold_outputs(sinks);
    }
    plan_.after.emplace(stage(by_line));
  }

 private:
  int count() const { return static_cast<int>(expression_.terms.size()); }

  bool varies_in_line(const Term& term) const {
    const Operand& operand = task_.operands[term.index];
    const Dims strides = broadcast_strides(operand.type.shape, operand.strides, expression_.shape);
    for (int axis = 0; axis < strides.rank(); ++axis) {
      if (strides[axis] != 0 && expression_.shape[axis] != expression_.reduced_shape[axis]) {
        return true;
      }
    }
    return false;
  }

  Port new_slot(int term) {
    return {Port::Kind::held, plan_.slots++,
            expression_.terms[term].is_integer() ? DType::i64 : DType::f32};
  }

  ChainPasses::Stage stage(const Sinks& sinks) const {
    std::vector<int> terms;
    std::vector<int> known;
    for (const auto& [term, port] : sinks) terms.push_back(term);
    for (const auto& [term, port] : held_) known.push_back(term);
    ChainPasses::Stage result{BlockProgram(routines_, expression_, terms, known), {}};
    for (const int source : result.program.sources()) {
      const Term& term = expression_.terms[source];
      result.ports.push_back(held_.contains(source)
                                 ? held_.at(source)
                                 : Port{Port::Kind::operand, term.index, term.dtype});
    }
    for (const auto& [term, port] : sinks) result.ports.push_back(port);
    return result;
  }

  /// The maps with one element for each line that these sinks need, and that are not yet held.
  Sinks terms_to_hold(const Sinks& sinks) {
    std::vector<bool> is_needed(count());
    for (const auto& [term, port] : sinks) is_needed[term] = true;
    Sinks found;
    for (int index = count() - 1; index >= 0; --index) {
      const Term& term = expression_.terms[index];
      if (!is_needed[index] || held_.contains(index)) continue;
      if (!is_full_[index] && term.kind == Term::Kind::apply) {
        found.emplace(found.begin(), index, new_slot(index));
        continue;
      }
      for (const int argument : term.arguments) {
        if (argument >= 0) is_needed[argument] = true;
      }
    }
    return found;
  }

  void add_pass(const Sinks& sinks) {
    const Sinks to_hold = terms_to_hold(sinks);
    ChainPasses::Stage before = stage(to_hold);
    held_.insert(to_hold.begin(), to_hold.end());
    plan_.passes.push_back({std::move(before), stage(sinks), {}});
    for (const auto& [index, port] : sinks) {
      if (port.kind != Port::Kind::totals) continue;
      const Term& term = expression_.terms[index];
      held_[index] = new_slot(index);
      plan_.passes.back().totals.push_back(
          {term.reduction, term.is_integer(), port.index, held_[index].index});
    }
  }

  void hold_outputs(const Sinks& sinks) {
    constexpr int worth_reading = 8;
    for (const auto& [term, port] : sinks) {
      if (port.kind == Port::Kind::output && port.dtype == DType::f32 && is_full_[term] &&
          expression_.terms[term].dtype == DType::f32 && cycles_[term] >= worth_reading) {
        held_[term] = port;
        plan_.reads_outputs = true;
      }
    }
  }

  const Routines& routines_;
  const Task& task_;
  const Expression& expression_;
  ChainPasses& plan_;
  std::vector<bool> is_full_;
  /// For each term, how many passes must have ended before it can be computed.
  std::vector<int> ready_;
  /// For a vector, along the longest way from the operands.
  std::vector<int> cycles_;
  std::map<int, Port> held_;
};

}  // namespace

ChainPasses::ChainPasses(const Routines& routines, const Task& task) {
  PassPlanner(routines, task, *this).run();
}

}  // namespace kingpost::cpu
