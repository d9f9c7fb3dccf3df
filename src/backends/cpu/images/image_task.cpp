#include "backends/cpu/images/image_task.h"

#include "backends/cpu/formula/block_program.h"
#include "ops/primitives/conv.h"

namespace kingpost::cpu {
namespace {

/// Returns false if some tensor has no strides over the image's axes.
bool place_epilogue(const Task& task, ImageTask& p) {
  const Expression& epilogue = task.epilogue;
  const auto placed = [&](const Dims& shape, const Dims& strides) {
    return strides_as(p.shape, epilogue.shape, broadcast_strides(shape, strides, epilogue.shape));
  };
  const std::optional<Dims> lines =
      placed(epilogue.reduced_shape, dense_strides(epilogue.reduced_shape));
  if (!lines || epilogue.terms.size() + epilogue.kept.size() >= BlockProgram::most_terms / 2) {
    return false;
  }
  for (int axis = 0; axis < p.shape.rank(); ++axis) {
    if ((*lines)[axis] == 0) p.reduced_shape[axis] = 1;
  }
  return std::ranges::all_of(epilogue.terms, [&](const Expression::Term& term) {
    if (term.kind != Expression::Term::Kind::operand) return true;
    const Operand& operand = task.operands[term.index];
    const std::optional<Dims> strides = placed(operand.type.shape, operand.strides);
    p.operand_strides[term.index] = strides.value_or(Dims());
    return strides.has_value();
  });
}

bool place_outputs(const Task& task, ImageTask& p) {
  const Dims shape = p.final_shape();
  return std::ranges::all_of(task.outputs, [&](const std::optional<Output>& output) {
    if (!output) return false;
    const Dims& own =
        element_count(output->shape) == element_count(shape) ? shape : p.reduced_shape;
    const std::optional<Dims> strides = strides_as(own, output->shape, output->strides);
    p.output_strides.push_back(strides.value_or(Dims()));
    return strides.has_value();
  });
}

/// A pool can follow if its windows are near each other, and no input is lost to the epilogue.
std::shared_ptr<const PoolOp> pool_after(const Task& task) {
  const auto pool = std::dynamic_pointer_cast<const PoolOp>(task.after.value().op);
  const auto is_compact = [](const ConvAxis& a) {
    return a.pad_begin <= std::min(a.stride, a.extent() - 1) && a.extent() <= 2 * a.stride &&
           (a.out - 1) * a.stride - a.pad_begin < a.in;
  };
  const bool fits = pool != nullptr && task.outputs.size() == 1 && !task.epilogue.reduces() &&
                    pool->input(0).shape == task.calls.front().op->outputs().front().shape &&
                    std::ranges::all_of(pool->geometry().axes, is_compact);
  return fits ? pool : nullptr;
}

}  // namespace

std::optional<ImageTask> ImageTask::from(const Task& task) {
  const auto* op = task.main<ImageOp>();
  if (op == nullptr || task.calls.size() != 1 || !task.prologue.empty() || task.before ||
      op->arithmetic() == Arithmetic::int8) {
    return {};
  }
  const ConvGeometry& g = op->geometry();
  const Operand& x = task.input(0);
  ImageTask p{g,
              input_slot(task, 0),
              strides_as(input_shape(g), x.type.shape, x.strides).value(),
              output_shape(g),
              output_shape(g),
              std::vector<Dims>(task.operands.size()),
              {}};
  if (element_count(p.shape) == 0) return std::nullopt;
  if (task.after) p.pool = pool_after(task);
  if ((task.after && p.pool == nullptr) || (!task.epilogue.empty() && !place_epilogue(task, p)) ||
      !place_outputs(task, p)) {
    return std::nullopt;
  }
  // What a stride passes over is then never copied. Along the last axis that would be no gain.
  for (int i = 0; i < 2 && task.main<ConvOp>() != nullptr; ++i) {
    ConvAxis& a = p.axes[i];
    if (a.taps > 1 || a.pad_begin != 0 || a.stride == 1) continue;
    p.x_strides[spatial_axis + i] *= a.stride;
    a.in = ceil_div(a.in, a.stride);
    a.stride = 1;
  }
  return p;
}

}  // namespace kingpost::cpu
