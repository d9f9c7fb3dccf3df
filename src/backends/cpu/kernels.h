// The table of CPU kernels, which drives dispatch, fusion and the tests.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "backends/cpu/cpu.h"

namespace kingpost::cpu {

using KernelEntry = KernelEntryFor<Cpu>;

/// The fit of a kernel that takes one operator on dense tensors, with nothing fused.
template <class OpType>
Fit fit_if_plain_and_dense(const Task& task) {
  return fit_if(is_only<OpType>(task) && reads_dense(task));
}

KernelEntry conv_points_kernel();
KernelEntry conv_depthwise_kernel();
KernelEntry conv_planes_kernel();
KernelEntry conv_pixels_kernel();
KernelEntry pool_kernel();
KernelEntry resize_kernel();
KernelEntry conv_scale_kernel();
KernelEntry conv_winograd_kernel();
KernelEntry conv_gather_kernel();
KernelEntry conv_scatter_kernel();
KernelEntry conv_phase_kernel();
KernelEntry strassen_matmul_kernel();
KernelEntry swapped_matmul_kernel();
KernelEntry thin_matmul_kernel();
KernelEntry deep_matmul_kernel();
KernelEntry tiled_matmul_kernel();
KernelEntry folded_matmul_kernel();
KernelEntry grouped_matmul_kernel();
KernelEntry grouped_lookup_kernel();
KernelEntry integer_kernel();
KernelEntry direct_attention_kernel();
KernelEntry thin_attention_kernel();
KernelEntry tiled_attention_kernel();
KernelEntry row_kernel();
KernelEntry column_softmax_kernel();
KernelEntry copy_kernel();
KernelEntry elementwise_kernel();
KernelEntry chain_kernel();
KernelEntry cumulative_kernel();
KernelEntry take_kernel();
KernelEntry put_kernel();
KernelEntry sort_kernel();
KernelEntry rope_kernel();
KernelEntry adamw_kernel();
KernelEntry dequantize_kernel();
KernelEntry dequantize_fp8_kernel();
KernelEntry quantize_mxfp4_kernel();
KernelEntry dequantize_mxfp4_kernel();
KernelEntry scan_kernel();
KernelEntry recurrence_kernel();
KernelEntry lookup_kernel();
KernelEntry update_kernel();

/// The kernels that can run `task`, best first.
std::vector<Candidate> candidates_for(const Task& task, Cpu& cpu);

/// A task of one operator, for a kernel that hands parts of its work to another.
Task plain_task(std::string_view op, std::vector<Operand> operands, const Attributes& attributes);
/// The best kernel for such a task.
std::unique_ptr<Kernel> plan_best(const Task& task, Cpu& cpu);

}  // namespace kingpost::cpu
