#include "backends/cpu/quantized/integer_problem.h"

#include "backends/cpu/images/image.h"
#include "ops/model_parts/quantized.h"

namespace kingpost::cpu {
namespace {

/// For a tensor with the result's elements. Empty unless its pixels are evenly spaced.
std::optional<Spacing> spacing_of(const IntegerProblem& p, bool is_product, const Dims& shape,
                                  const Dims& strides) {
  const int64_t pixels = p.volume(&ConvAxis::out);
  const std::optional<Dims> own = strides_as(
      is_product ? Dims{1, pixels, p.out_channels} : Dims{p.batch, p.out_channels, pixels}, shape,
      strides);
  if (!own) return std::nullopt;
  const int64_t channel = (*own)[is_product ? 2 : 1];
  return Spacing{(*own)[0], (*own)[is_product ? 1 : 2], channel};
}

bool place_product(const Task& task, IntegerProblem& p) {
  const Operand& a = task.input(0);
  const Operand& b = task.input(1);
  p.batch = 1;
  p.in_channels = b.type.shape[0];
  p.out_channels = b.type.shape[1];
  p.axes[1].in = p.axes[1].out = element_count(a.type.shape) / p.in_channels;
  const auto strides = strides_as({p.axes[1].in, p.in_channels}, a.type.shape, a.strides);
  if (strides) p.x_strides = {0, (*strides)[1], 0, (*strides)[0], 0};
  p.w_strides = {b.strides[1], b.strides[0], 0, 0, 0};
  return strides.has_value();
}

bool place_convolution(const Task& task, IntegerProblem& p) {
  static_cast<ConvGeometry&>(p) = task.main<ConvIntegerOp>()->geometry();
  if (p.groups != 1) return false;
  const Dims w{p.out_channels, p.in_channels, p.axes[0].taps, p.axes[1].taps, p.axes[2].taps};
  p.x_strides = strides_as(input_shape(p), task.input(0).type.shape, task.input(0).strides).value();
  p.w_strides = strides_as(w, task.input(1).type.shape, task.input(1).strides).value();
  // The padded image is made whole, so it must not dwarf the two that are there.
  double padded = 1;
  for (const ConvAxis& axis : p.axes) padded *= real((axis.out - 1) * axis.stride + axis.extent());
  return padded <= 64 * real(p.volume(&ConvAxis::in) + p.volume(&ConvAxis::out) + 1024);
}

}  // namespace

std::optional<IntegerProblem> IntegerProblem::from(const Task& task) {
  const bool is_product = task.main<MatmulIntegerOp>() != nullptr;
  if ((!is_product && task.main<ConvIntegerOp>() == nullptr) || task.calls.size() != 1 ||
      !task.prologue.empty() || task.before || task.after) {
    return std::nullopt;
  }
  const auto is_empty = [](const TensorType& type) { return element_count(type.shape) == 0; };
  IntegerProblem p;
  if (is_empty(task.input(0).type) || is_empty(task.output()) ||
      !(is_product ? place_product(task, p) : place_convolution(task, p))) {
    return std::nullopt;
  }
  p.x = input_slot(task, 0);
  p.w = input_slot(task, 1);
  p.x_zero = input_slot(task, 2);
  p.w_zero = input_slot(task, 3);
  if (p.w_zero.operand >= 0 && task.input(3).type.shape.rank() == 1) {
    p.w_zero_stride = task.input(3).strides[0];
  }
  p.constant = own_constant(task, p.w.operand);
  p.dtype = task.output().dtype;

  std::vector<std::optional<Spacing>> spacings(task.operands.size());
  const Dims& shape = task.epilogue.shape;
  for (const Expression::Term& term : task.epilogue.terms) {
    if (term.kind != Expression::Term::Kind::operand) continue;
    const Operand& operand = task.operands[term.index];
    spacings[term.index] = spacing_of(
        p, is_product, shape, broadcast_strides(operand.type.shape, operand.strides, shape));
  }
  const std::optional<Requantization> epilogue = Requantization::from(task, spacings);
  const std::optional<Spacing> out =
      spacing_of(p, is_product, task.output().shape, task.output().strides);
  if (!epilogue || !out) return std::nullopt;
  p.epilogue = *epilogue;
  p.out = *out;
  return p;
}

}  // namespace kingpost::cpu
