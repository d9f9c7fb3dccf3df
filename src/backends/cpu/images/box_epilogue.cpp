#include "backends/cpu/images/box_epilogue.h"

#include "backends/cpu/formula/block_program.h"
#include "backends/cpu/kernels.h"

namespace kingpost::cpu {

BoxEpilogue::BoxEpilogue(const Task& task, const ImageTask& p, Cpu& cpu,
                         const std::vector<Dims>& all_sizes, const SumStrides& sum_strides)
    : alone_{cpu.routines, cpu.caches, ThreadPool(1), cpu.constants} {
  for (int i = 0; i < std::ssize(task.operands); ++i) {
    const Operand& operand = task.operands[i];
    if (p.operand_strides[i].rank() == 0) continue;
    operands_.push_back(
        {i, operand.offset, element_size(operand.type.dtype), p.operand_strides[i]});
  }
  for (int i = 0; i < std::ssize(task.outputs) && p.pool == nullptr; ++i) {
    const Output& output = task.outputs[i].value();
    outputs_.push_back({i, output.offset, element_size(output.dtype), p.output_strides[i]});
  }
  for (const Dims& sizes : all_sizes) {
    kernels_.emplace_back(
        sizes, chain_kernel().plan(task_for(task, p, sizes, sum_strides(sizes)), alone_));
  }
}

Task BoxEpilogue::task_for(const Task& task, const ImageTask& p, const Dims& sizes,
                           const Dims& sum_strides) const {
  const auto shape_under = [&](const Dims& strides) {
    Dims shape = sizes;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      shape[axis] = strides[axis] == 0 ? 1 : shape[axis];
    }
    return shape;
  };
  Task part;
  part.epilogue = task.epilogue;
  part.epilogue.shape = sizes;
  part.epilogue.reduced_shape = sizes;
  for (int axis = 0; axis < sizes.rank(); ++axis) {
    if (p.reduced_shape[axis] == 1) part.epilogue.reduced_shape[axis] = 1;
  }
  for (const Port& port : operands_) {
    part.operands.push_back(
        {{task.operands[port.index].type.dtype, shape_under(port.strides)}, port.strides});
  }
  part.operands.push_back({{DType::f32, sizes}, sum_strides});
  for (Expression::Term& term : part.epilogue.terms) {
    using Kind = Expression::Term::Kind;
    if (term.kind != Kind::operand && term.kind != Kind::result) continue;
    const auto port = term.kind == Kind::result
                          ? operands_.end()
                          : std::ranges::find(operands_, term.index, &Port::index);
    term.kind = Kind::operand;
    term.index = static_cast<int>(port - operands_.begin());
  }
  for (const Port& port : outputs_) {
    const TensorType type{task.outputs[port.index].value().dtype, shape_under(port.strides)};
    part.outputs.emplace_back(type).value().strides = port.strides;
  }
  if (outputs_.empty()) {
    part.outputs.emplace_back(TensorType{DType::f32, sizes}).value().strides = sum_strides;
  }
  return part;
}

int64_t BoxEpilogue::scratch_words() const {
  int64_t bytes = 0;
  for (const auto& [sizes, kernel] : kernels_) bytes = std::max(bytes, kernel->scratch_bytes());
  return ceil_div(bytes, 4);
}

void BoxEpilogue::run(const Launch& launch, const Box& box, float* sums, void* scratch) const {
  std::array<Address, BlockProgram::most_terms / 2> operands, outputs;
  const auto place = [&](const std::vector<Port>& ports, std::span<const Address> whole,
                         auto& own) {
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const Port& port = ports[i];
      own[i] = whole[port.index] + (port.offset + box.offset(port.strides)) * port.element_bytes;
    }
    own[ports.size()] = {sums};
  };
  place(operands_, launch.operands, operands);
  place(outputs_, launch.outputs, outputs);
  const auto found =
      std::ranges::find(kernels_, box.sizes(), [](auto& each) { return each.first; });
  found->second->enqueue({operands, outputs, {scratch}});
}

}  // namespace kingpost::cpu
