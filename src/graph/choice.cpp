#include "graph/choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/primitives/reduce.h"
#include "ops/signature.h"
#include "runtime/math_mode.h"

namespace kingpost {
namespace {

using Phrases = std::vector<std::string>;

std::string layout_phrase(const TensorType& type, const Dims& strides, int64_t offset) {
  std::string phrase = to_string(type);
  if (!is_dense(type.shape, strides)) phrase += fmt::format("/{}", to_string(strides));
  return offset == 0 ? phrase : fmt::format("{}+{}", phrase, offset);
}

std::string attribute_phrase(const Attribute& attribute) {
  const auto phrase = []<class Held>(const Held& held) {
    if constexpr (std::is_same_v<Held, std::vector<int64_t>>) {
      return fmt::format("[{}]", fmt::join(held, ","));
    } else {
      return fmt::format("{}", held);
    }
  };
  return std::visit(phrase, attribute);
}

using Term = Expression::Term;

std::string literal_phrase(const Term& term) {
  return term.is_integer() ? fmt::format("{}", term.whole) : fmt::format("{}", term.real);
}

/// `names` has those of the earlier terms. An attribute that has its default is left out.
std::string application_phrase(const Expression& expression, const Term& term,
                               const Phrases& names) {
  if (term.kind == Term::Kind::reduce) {
    return fmt::format("{}({} to {})", reduction_name(term.reduction), names.at(term.arguments[0]),
                       to_string(expression.reduced_shape));
  }
  const Description& description = traits_of(term.function).description;
  const Signature signature(description.signature);
  Phrases words;
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    words.push_back(names.at(term.arguments.at(i)));
  }
  for (std::size_t i = signature.inputs.size(); const AttributeRule& rule : signature.attributes) {
    const Term& given = expression.terms.at(term.arguments.at(i++));
    if (rule.usual == Attribute(double{given.real})) continue;
    words.push_back(fmt::format("{}={}", rule.name, literal_phrase(given)));
  }
  if (term.dtype != DType::f32) words.emplace_back(dtype_name(term.dtype));
  return fmt::format("{}({})", description.name(), fmt::join(words, " "));
}

/// Operands are x0, x1, ..., the main operators' results r0 and r1, and its own steps t0, t1, ...
std::string expression_phrase(const Expression& expression) {
  Phrases names;
  Phrases steps;
  for (const Term& term : expression.terms) {
    if (term.kind == Term::Kind::literal) {
      names.push_back(literal_phrase(term));
    } else if (term.arguments[0] < 0) {
      names.push_back(
          fmt::format("{}{}", term.kind == Term::Kind::operand ? 'x' : 'r', term.index));
    } else {
      const std::string applied = application_phrase(expression, term, names);
      names.push_back(fmt::format("t{}", steps.size()));
      steps.push_back(names.back() + "=" + applied);
    }
  }
  for (const auto& [term, output] : expression.kept) {
    steps.push_back(fmt::format("y{}={}", output, names.at(term)));
  }
  return fmt::format("{}", fmt::join(steps, " "));
}

}  // namespace

std::string describe_call(const Call& call) {
  Phrases words;
  for (const int input : call.inputs) words.push_back(input < 0 ? "_" : fmt::format("x{}", input));
  while (words.size() > 1 && words.back() == "_") words.pop_back();
  for (const auto& [name, value] : call.op->attributes()) {
    if (value != Attribute(false)) words.push_back(name + "=" + attribute_phrase(value));
  }
  return fmt::format("{}({})", call.op->name(), fmt::join(words, " "));
}

std::string describe_problem(const Task& task) {
  Phrases operands;
  for (const Operand& operand : task.operands) {
    operands.push_back(fmt::format("{}{}", operand.constant ? "const " : "",
                                   layout_phrase(operand.type, operand.strides, operand.offset)));
  }
  Phrases outputs;
  for (const std::optional<Output>& output : task.outputs) {
    outputs.push_back(output ? layout_phrase(*output, output->strides, output->offset) : "_");
  }
  Phrases stages;
  if (!task.prologue.empty()) stages.push_back(expression_phrase(task.prologue));
  if (task.before) stages.push_back("before " + describe_call(*task.before));
  for (const Call& call : task.calls) stages.push_back(describe_call(call));
  if (!task.epilogue.empty()) stages.push_back(expression_phrase(task.epilogue));
  if (task.after) stages.push_back("after " + describe_call(*task.after));
  return tuning_field(fmt::format("{}: {} of {} -> {}", math_name(task.math),
                                  fmt::join(stages, "; "), fmt::join(operands, ", "),
                                  fmt::join(outputs, ", ")));
}

NamedKernel plan_choice(Task& task, Backend& backend, const Choice& choice) {
  task.settings = choice.knobs;
  const std::vector<Candidate> candidates = backend.candidates(task);
  const auto chosen = std::ranges::find(candidates, choice.kernel, &Candidate::name);
  if (chosen == candidates.end()) reject("there is no kernel '{}' for it", choice.kernel);
  std::unique_ptr<Kernel> kernel = chosen->plan();
  if (kernel->is_inexact() && task.math == Math::exact) {
    reject("'{}' would be inexact", choice.kernel);
  }
  return {chosen->name, std::move(kernel)};
}

KnobValues refused_knobs(const Kernel& kernel, const KnobValues& knobs) {
  KnobValues refused = knobs;
  for (const Knob& knob : kernel.knobs()) {
    const auto setting = refused.find(knob.name);
    if (setting != refused.end() && setting->second == knob.value) refused.erase(setting);
  }
  return refused;
}

}  // namespace kingpost
