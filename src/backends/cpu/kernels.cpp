#include "backends/cpu/kernels.h"

namespace kingpost::cpu {

std::vector<Candidate> candidates_for(const Task& task, Cpu& cpu) {
  // Among kernels that fit equally well, the earlier is preferred.
  static const std::vector table{conv_points_kernel(),
                                 conv_depthwise_kernel(),
                                 conv_planes_kernel(),
                                 conv_scale_kernel(),
                                 conv_winograd_kernel(),
                                 conv_gather_kernel(),
                                 conv_pixels_kernel(),
                                 conv_scatter_kernel(),
                                 conv_phase_kernel(),
                                 pool_kernel(),
                                 resize_kernel(),
                                 strassen_matmul_kernel(),
                                 swapped_matmul_kernel(),
                                 thin_matmul_kernel(),
                                 deep_matmul_kernel(),
                                 tiled_matmul_kernel(),
                                 folded_matmul_kernel(),
                                 grouped_matmul_kernel(),
                                 grouped_lookup_kernel(),
                                 integer_kernel(),
                                 direct_attention_kernel(),
                                 thin_attention_kernel(),
                                 tiled_attention_kernel(),
                                 row_kernel(),
                                 column_softmax_kernel(),
                                 copy_kernel(),
                                 elementwise_kernel(),
                                 chain_kernel(),
                                 cumulative_kernel(),
                                 take_kernel(),
                                 put_kernel(),
                                 sort_kernel(),
                                 rope_kernel(),
                                 adamw_kernel(),
                                 dequantize_kernel(),
                                 dequantize_fp8_kernel(),
                                 quantize_mxfp4_kernel(),
                                 dequantize_mxfp4_kernel(),
                                 scan_kernel(),
                                 recurrence_kernel(),
                                 lookup_kernel(),
                                 update_kernel()};
  return candidates_in(table, task, cpu, feature::partial_outputs);
}

Task plain_task(std::string_view op, std::vector<Operand> operands, const Attributes& attributes) {
  InputTypes types;
  Call call;
  for (const Operand& operand : operands) {
    call.inputs.push_back(static_cast<int>(types.size()));
    types.emplace_back(operand.type);
  }
  call.op = make_op(op, std::move(types), attributes);
  call.inputs.resize(call.op->inputs().size(), -1);
  Task task;
  task.operands = std::move(operands);
  task.outputs.emplace_back(call.op->outputs().front());
  task.calls = {std::move(call)};
  return task;
}

std::unique_ptr<Kernel> plan_best(const Task& task, Cpu& cpu) {
  return candidates_for(task, cpu).at(0).plan();
}

}  // namespace kingpost::cpu
