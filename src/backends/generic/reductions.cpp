// An expression with reductions. Each reduction in turn is one pass, with the maps that lead to it,
// and further passes if its lines were cut into parts. Later passes read its result as an operand.
// Last come a map for the outputs with one element for each line, and a map for the others.
#include <map>
#include <utility>

#include "backends/generic/passes.h"

namespace kingpost::generic {
namespace {

using Term = Expression::Term;

/// How many elements one thread combines. Along a row, a thread reads several at once.
constexpr Range run_along_rows{32, 256};
constexpr Range run_across_rows{16, 64};

class ReductionPlanner {
 public:
  ReductionPlanner(const Task& task, int64_t busy_threads)
      : task_(task), whole_(task.epilogue), busy_threads_(busy_threads), sinks_(whole_.kept) {
    sinks_.push_back({static_cast<int>(whole_.terms.size()) - 1, 0});
    std::ranges::sort(sinks_, {}, &Expression::Kept::term);
  }

  PassPlan plan() && {
    for (int term = 0; term < std::ssize(whole_.terms); ++term) {
      if (whole_.terms[term].kind == Term::Kind::reduce) add_reduction(term);
    }
    add_map(whole_.reduced_shape);
    add_map(whole_.shape);
    return std::move(plan_);
  }

 private:
  /// Copies a term and what it needs into the pass. `copies` says where each term has gone.
  int copy_term(int index, Pass& pass, std::map<int, int>& copies) const {
    if (copies.contains(index)) return copies[index];
    Term term = whole_.terms[index];
    if (term.kind == Term::Kind::reduce) {
      const Temporary& result = results_.at(index);
      term = {Term::Kind::operand, result.type.dtype, pass.read(result.operand(), result.location)};
    } else if (term.kind == Term::Kind::operand) {
      term.index = pass.read(task_.operands[term.index], {Location::Kind::operand, term.index});
    }
    for (int& argument : term.arguments) {
      if (argument >= 0) argument = copy_term(argument, pass, copies);
    }
    std::vector<Term>& terms = pass.task.epilogue.terms;
    terms.push_back(term);
    return copies[index] = static_cast<int>(terms.size()) - 1;
  }

  void add_map(const Dims& shape) {
    Pass pass{Map{}};
    Expression& part = pass.task.epilogue;
    part.shape = part.reduced_shape = shape;
    std::vector<Expression::Kept> sinks = sinks_;
    std::erase_if(sinks, [&](const auto& sink) { return output_of(sink).shape != shape; });
    if (sinks.empty()) return;
    pass.write(output_of(sinks.back()), {Location::Kind::output, sinks.back().output});
    std::map<int, int> copies;
    for (const Expression::Kept& sink : sinks) {
      const int term = copy_term(sink.term, pass, copies);
      if (&sink == &sinks.back()) break;
      part.kept.push_back({term, static_cast<int>(pass.outputs.size())});
      pass.write(output_of(sink), {Location::Kind::output, sink.output});
    }
    plan_.passes.push_back(std::move(pass));
  }

  const Output& output_of(const Expression::Kept& sink) const {
    return task_.outputs[sink.output].value();
  }

  bool is_reduced(int axis) const { return whole_.shape[axis] != whole_.reduced_shape[axis]; }

  /// Whether the largest operand's nearest neighbours in memory belong to one line.
  bool lies_along_lines(const std::vector<Operand>& operands) const {
    if (operands.empty() || element_count(whole_.reduced_shape) == 1) return true;
    const Dims& strides = std::ranges::max_element(operands, {}, &Operand::span)->strides;
    int nearest = 0;
    for (const int64_t each : axes_by_stride(strides)) {
      const int axis = static_cast<int>(each);
      if (strides[axis] != 0 && whole_.shape[axis] > 1) nearest = axis;
    }
    return is_reduced(nearest);
  }

  /// Reorders the pass's axes, so that those of the lines are together.
  Reduce arrange(Task& task, Reduction reduction) const {
    for (Operand& operand : task.operands) {
      operand.strides = broadcast_strides(operand.type.shape, operand.strides, whole_.shape);
      operand.type.shape = whole_.shape;
    }
    const int64_t lines = element_count(whole_.reduced_shape);
    Reduce method{reduction, lies_along_lines(task.operands), 0, lines,
                  element_count(whole_.shape) / lines};
    Dims order;
    for (const bool is_second : {false, true}) {
      method.split = order.rank();
      for (int axis = 0; axis < whole_.shape.rank(); ++axis) {
        if (is_reduced(axis) == (is_second == method.lines_are_rows)) order.push_back(axis);
      }
    }
    task.epilogue.shape = task.epilogue.reduced_shape = permuted(whole_.shape, order);
    for (Operand& operand : task.operands) {
      operand.type.shape = task.epilogue.shape;
      operand.strides = permuted(operand.strides, order);
    }
    return method;
  }

  /// An output that is just this reduction, and dense, needs no map.
  Temporary result_for(int term, DType working) {
    const auto sink = std::ranges::find(sinks_, term, &Expression::Kept::term);
    const bool is_read = std::ranges::any_of(whole_.terms, [&](const Term& each) {
      return std::ranges::count(each.arguments, term) != 0;
    });
    if (sink != sinks_.end() && !is_read) {
      const Output& output = output_of(*sink);
      if (output.offset == 0 && is_dense(output.shape, output.strides)) {
        const Temporary direct{output, {Location::Kind::output, sink->output}};
        sinks_.erase(sink);
        return direct;
      }
    }
    return results_[term] = plan_.make_temporary({working, whole_.reduced_shape});
  }

  void add_reduction(int index) {
    const Term& term = whole_.terms[index];
    const DType working = working_type(term.dtype);
    Pass pass;
    std::map<int, int> copies;
    copy_term(term.arguments[0], pass, copies);
    Reduce method = arrange(pass.task, term.reduction);
    const Range runs = method.lines_are_rows ? run_along_rows : run_across_rows;
    for (;;) {
      // A short line is not worth a second pass.
      const int64_t run =
          method.length <= run_across_rows.end
              ? runs.end
              : std::clamp(method.lines * method.length / busy_threads_, runs.begin, runs.end);
      method.parts = ceil_div(method.length, run);
      const Dims shape = method.lines_are_rows ? Dims{method.lines, method.parts}
                                               : Dims{method.parts, method.lines};
      const Temporary totals =
          method.parts == 1 ? result_for(index, working) : plan_.make_temporary({working, shape});
      pass.method = method;
      pass.write(totals.type, totals.location);
      plan_.passes.push_back(std::exchange(pass, {}));
      if (method.parts == 1) return;
      const int operand = pass.read(totals.operand(), totals.location);
      pass.task.epilogue = {shape, shape, {{Term::Kind::operand, working, operand}}};
      method.split = 1;
      method.length = method.parts;
    }
  }

  const Task& task_;
  const Expression& whole_;
  int64_t busy_threads_;
  /// The outputs that no pass writes yet, in the order of their terms.
  std::vector<Expression::Kept> sinks_;
  std::map<int, Temporary> results_;
  PassPlan plan_;
};

}  // namespace

PassPlan plan_reductions(const Task& task, int64_t busy_threads) {
  if (!task.calls.empty() || !task.epilogue.reduces()) return {};
  return ReductionPlanner(task, busy_threads).plan();
}

}  // namespace kingpost::generic
