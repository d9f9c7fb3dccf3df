#include "backends/cuda/formula.h"

#include <fmt/core.h>

#include <bit>

#include "base/dtype.h"
#include "base/shape.h"

namespace kingpost::cuda {
namespace {

using Term = Expression::Term;
using Code = Formula::Code;

/// Computes each term once, in the expression's order. A value stays in the first register if only
/// the next function needs it, and otherwise waits in a slot. A leaf is fetched for each use.
class FormulaCompiler {
 public:
  /// The outputs are its first tensors.
  FormulaCompiler(const Expression& expression, std::size_t outputs)
      : terms_(expression.terms), outputs_(outputs), uses_(terms_.size()) {
    for (const Term& term : terms_) {
      for (const int argument : term.arguments) {
        if (argument >= 0) ++uses_[argument];
      }
    }
    for (int index = 0; index < std::ssize(terms_); ++index) {
      if (terms_[index].kind == Term::Kind::apply) compute(index);
      for (const auto& [term, output] : expression.kept) {
        if (term == index) store(term, output);
      }
    }
    const int last = static_cast<int>(terms_.size()) - 1;
    if (outputs != 0) {
      store(last, 0);
    } else if (held_ != last) {
      fetch(last, 0);
    }
  }

  bool fits() const {
    return instructions.size() <= Formula::most_instructions &&
           slots.size() <= Formula::most_slots && outputs_ + leaves.size() <= Formula::most_tensors;
  }

  std::vector<Formula::Instruction> instructions;
  /// The term that each further tensor stands for.
  std::vector<int> leaves;
  /// The term that each slot was last given.
  std::vector<int> slots;

 private:
  void emit(Code code, int64_t value, int target = 0) {
    instructions.push_back(
        {.code = code, .target = static_cast<std::uint8_t>(target), .value = value});
  }

  void fetch(int index, int target) {
    const Term& term = terms_[index];
    if (term.kind == Term::Kind::apply) {
      emit(Code::recall, std::ranges::find(slots, index) - slots.begin(), target);
    } else if (term.kind == Term::Kind::literal) {
      emit(Code::literal, term.is_integer() ? term.whole : std::bit_cast<std::uint32_t>(term.real),
           target);
    } else {
      if (std::ranges::count(leaves, index) == 0) leaves.push_back(index);
      emit(Code::load, std::ranges::find(leaves, index) - leaves.begin() + outputs_, target);
    }
  }

  /// Before the first register is overwritten.
  void save_if_needed() {
    if (held_ < 0 || uses_[held_] == 0 || terms_[held_].kind != Term::Kind::apply) return;
    auto free = std::ranges::find_if(
        slots, [&](int term) { return uses_[term] == 0 && !is_awaited(term); });
    if (free == slots.end()) free = slots.insert(free, 0);
    *free = held_;
    emit(Code::save, free - slots.begin());
  }

  bool is_awaited(int term) const { return std::ranges::count(arguments_, term) != 0; }

  void store(int index, int output) {
    if (held_ != index) {
      save_if_needed();
      fetch(held_ = index, 0);
    }
    emit(Code::store, output);
  }

  void compute(int index) {
    const Term& term = terms_[index];
    arguments_ = term.arguments;
    const int arity = most_arguments - static_cast<int>(std::ranges::count(arguments_, -1));
    for (int i = 0; i < arity; ++i) --uses_[arguments_[i]];
    save_if_needed();
    for (int i = arity - 1; i >= 0; --i) {
      if (arguments_[i] != held_) {
        fetch(arguments_[i], i);
      } else if (i > 0) {
        emit(Code::move, 0, i);
      }
    }
    const bool converts = terms_[arguments_[0]].is_integer() != term.is_integer();
    instructions.push_back({converts ? Code::convert : Code::apply, 0, term.function, term.dtype,
                            traits_of(term.function).cycles});
    if (term.dtype != DType::f32 && term.dtype != DType::i64) {
      instructions.push_back({.code = Code::narrow, .dtype = term.dtype});
    }
    held_ = index;
  }

  const std::vector<Term>& terms_;
  std::size_t outputs_;
  /// How often each term will yet be an argument.
  std::vector<int> uses_;
  /// Those of the latest function.
  std::array<int, most_arguments> arguments_{-1, -1, -1};
  /// The term in the first register.
  int held_ = -1;
};

Expression result_alone() { return {.terms = {{Term::Kind::result}}}; }

const Dims& epilogue_shape(const Task& task) {
  return task.epilogue.empty() ? task.output().shape : task.epilogue.shape;
}

FormulaPlan epilogue_plan(const Task& task, FormulaTensor result) {
  const Dims& shape = epilogue_shape(task);
  result.strides = dense_strides(shape);
  std::vector<FormulaTensor> outputs;
  for (int i = 0; i < std::ssize(task.outputs); ++i) {
    // An operator's output keeps that operator's shape, and is dense.
    const Output& output = task.outputs[i].value();
    outputs.push_back({Place::output(i).shifted(output.offset, output.dtype), output.dtype,
                       output.shape == shape ? output.strides : result.strides});
  }
  const auto input_of = [&](const Term& leaf) {
    return leaf.kind == Term::Kind::result ? result : formula_input(task, leaf.index, shape);
  };
  return {task.epilogue.empty() ? result_alone() : task.epilogue, input_of, outputs};
}

}  // namespace

FormulaTensor formula_input(const Task& task, int operand, const Dims& shape) {
  const Operand& tensor = task.operands[operand];
  return {start_of(task, operand), tensor.type.dtype,
          broadcast_strides(tensor.type.shape, tensor.strides, shape)};
}

bool FormulaPlan::fits(const Expression& expression, std::size_t outputs) {
  return FormulaCompiler(expression, outputs).fits();
}

bool FormulaPlan::accepts(const Task& task, const Expression& expression, std::size_t outputs) {
  const auto is_transposed = [&](const Term& term) {
    if (term.kind != Term::Kind::operand || element_count(expression.shape) == 0) return false;
    const Walk walk =
        make_walk(expression.shape, formula_input(task, term.index, expression.shape).strides);
    return std::abs(walk.strides[0]) > 1 && dense_axis(walk) > 0;
  };
  return expression.empty() ||
         (std::ranges::none_of(expression.terms, is_transposed) && fits(expression, outputs));
}

FormulaPlan::FormulaPlan(const Expression& expression, const InputOf& input_of,
                         const std::vector<FormulaTensor>& outputs)
    : tensors(outputs), has_integers(expression.has_integers()) {
  const FormulaCompiler compiled(expression, outputs.size());
  instructions = compiled.instructions;
  slots = static_cast<int>(compiled.slots.size());
  for (const int leaf : compiled.leaves) tensors.push_back(input_of(expression.terms[leaf]));
}

FormulaPlan::FormulaPlan(const Task& task, const Expression& expression)
    : FormulaPlan(expression, [&](const Term& leaf) {
        return formula_input(task, leaf.index, expression.shape);
      }) {}

FormulaPlan::FormulaPlan(const FormulaTensor& input, const std::vector<FormulaTensor>& outputs)
    : FormulaPlan(
          result_alone(), [&](const Term& /*leaf*/) { return input; }, outputs) {}

RowSplit FormulaPlan::longest_rows(const Dims& shape) const {
  std::vector<Dims> strides(tensors.size());
  std::ranges::transform(tensors, strides.begin(), &FormulaTensor::strides);
  return RowSplit::longest(shape, strides);
}

Formula FormulaPlan::lay_out(const RowSplit& split) const {
  Formula formula;
  formula.length = static_cast<int>(instructions.size());
  std::ranges::copy(instructions, formula.instructions);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    formula.tensors[i] = {split.view(tensors[i].dtype, tensors[i].strides), tensors[i].parts,
                          element_count(split.shape)};
  }
  return formula;
}

void FormulaPlan::bind(Formula& formula, const Launch& launch) const {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    formula.tensors[i].data = tensors[i].place.in(launch);
  }
}

MapPass::MapPass(const Gpu& gpu, FormulaPlan formula, const Dims& shape)
    : formula_(std::move(formula)) {
  const RowSplit split = formula_.longest_rows(shape);
  map_.params = {formula_.lay_out(split), split.rows(), split.length()};
  map_.plan(gpu, map_entry(formula_.has_integers),
            {split.grid(formula_.width()).blocks, stream_threads, formula_.shared_bytes()});
}

MapPass::MapPass(const Gpu& gpu, const Task& task, const FormulaTensor& result)
    : MapPass(gpu, epilogue_plan(task, result), epilogue_shape(task)) {}

std::string MapPass::describe() const {
  return fmt::format("{} instructions on rows of {}", map_.params.formula.length,
                     map_.params.length);
}

void MapPass::enqueue(const Launch& launch) {
  formula_.bind(map_.params.formula, launch);
  map_.launch();
}

}  // namespace kingpost::cuda
