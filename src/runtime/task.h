// A unit of work as a back end sees it: one operator and what has been fused around it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/layout.h"
#include "base/shape.h"
#include "kingpost/program.h"
#include "kingpost/source.h"
#include "ops/op.h"
#include "runtime/expression.h"

namespace kingpost {

/// A tensor that a task reads. Views arrive folded into its shape and strides.
struct Operand {
  TensorType type{};
  Dims strides{};
  /// Set for the whole of a constant, whose elements the strides then index.
  SourcePtr constant{};
  /// Where the element at index 0 is, from the operand's address. That address is the last before
  /// its lowest element that `Backend::offset_alignment` allows.
  int64_t offset = 0;

  /// The elements from its address to its highest.
  int64_t span() const { return offset + reach(type.shape, strides).end; }
};

/// A tensor that a task writes.
struct Output : TensorType {
  Output(const TensorType& type) : TensorType(type), strides(dense_strides(type.shape)) {}

  /// No two elements are in one place, and no stride is negative.
  Dims strides;
  int64_t offset = 0;
  /// Whether other tensors' elements lie between or straight after its own.
  bool is_part = false;

  int64_t span() const { return offset + reach(shape, strides).end; }
};

/// An operator, with the index of each of its inputs among the task's operands. The index is -1 for
/// an input that is left out, or that the stage before computes.
struct Call {
  OpPtr op{};
  std::vector<int> inputs{};
};

/// Values for a kernel's knobs, by name.
using KnobValues = std::map<std::string, int64_t, std::less<>>;

/// Data flows through the members in their order; all but `operands` and `outputs` may be empty.
struct Task {
  std::vector<Operand> operands;

  /// Computes what the main operators, or `before`, take as their first input.
  Expression prologue;
  /// An operator on whole rows, such as a norm, applied to the main operators' first input.
  std::optional<Call> before;
  /// The main operator. Two are twins that share their first input, as in SwiGLU. With none, the
  /// task is its epilogue alone.
  std::vector<Call> calls;
  Expression epilogue;
  /// An operator on whole rows of the result so far, which is its first input.
  std::optional<Call> after;

  /// Those of the last stage, and then those that the expressions keep. An output that nothing uses
  /// is empty, and is not stored.
  std::vector<std::optional<Output>> outputs;

  /// Both are set only after fusion, so neither can change what is fused.
  Math math = Math::exact;
  KnobValues settings;

  /// The main operator, if it is an `OpType`.
  template <class OpType>
  const OpType* main() const {
    return calls.empty() ? nullptr : dynamic_cast<const OpType*>(calls.front().op.get());
  }

  /// The first output that is stored. A task always has one.
  const Output& output() const {
    return **std::ranges::find_if(outputs, &std::optional<Output>::has_value);
  }

  /// Input `index` of the main operator.
  const Operand& input(int index) const { return operands[calls.front().inputs[index]]; }

  /// Whether the task is one operator with nothing fused around it.
  bool is_plain() const {
    return calls.size() == 1 && prologue.empty() && !before && epilogue.empty() && !after;
  }

  /// Whether it only moves its one operand, whose type it keeps.
  bool is_copy() const;
};

}  // namespace kingpost
