// Element-wise expressions, compiled for the kernels' interpreter.
#pragma once

#include "backends/cuda/device/formulas.h"
#include "backends/cuda/layout.h"

namespace kingpost::cuda {

/// A tensor that a formula reads or writes. Its strides are for the formula's shape.
struct FormulaTensor {
  Place place;
  DType dtype = DType::f32;
  Dims strides{};
  /// It is the sum of this many f32 tensors, one after another.
  int parts = 1;
};

/// A task's operand, broadcast to `shape`.
FormulaTensor formula_input(const Task& task, int operand, const Dims& shape);

struct FormulaPlan {
  using InputOf = std::function<FormulaTensor(const Expression::Term& leaf)>;

  /// Whether the interpreter has room for it, and for so many outputs.
  static bool fits(const Expression& expression, std::size_t outputs = 0);
  /// Whether that holds, and no operand is better transposed first. An empty one passes.
  static bool accepts(const Task& task, const Expression& expression, std::size_t outputs = 0);

  /// It stores the kept terms in their `outputs`, and its value in the first, if there are any.
  FormulaPlan(const Expression& expression, const InputOf& input_of,
              const std::vector<FormulaTensor>& outputs = {});
  /// The value of one of the task's expressions.
  FormulaPlan(const Task& task, const Expression& expression);
  /// The input as it is.
  explicit FormulaPlan(const FormulaTensor& input, const std::vector<FormulaTensor>& outputs = {});

  /// The longest rows along which each of its tensors has one stride.
  RowSplit longest_rows(const Dims& shape) const;
  /// The elements that a thread takes at a time.
  int width() const { return has_integers ? 1 : chunk_size; }
  int shared_bytes() const { return slots * Formula::slot_bytes; }

  /// The program for rows of `split`, as yet without addresses.
  Formula lay_out(const RowSplit& split) const;
  void bind(Formula& formula, const Launch& launch) const;

  std::vector<Formula::Instruction> instructions;
  std::vector<FormulaTensor> tensors;
  int slots = 0;
  bool has_integers = false;
};

/// One pass of a formula that has outputs.
class MapPass {
 public:
  MapPass(const Gpu& gpu, FormulaPlan formula, const Dims& shape);
  /// The task's epilogue. `result` is that of its operator, and dense, whatever its strides say.
  MapPass(const Gpu& gpu, const Task& task, const FormulaTensor& result = {});

  std::string describe() const;
  void enqueue(const Launch& launch);

 private:
  FormulaPlan formula_;
  Launcher<MapParams> map_;
};

}  // namespace kingpost::cuda
