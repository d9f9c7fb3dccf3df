// The table of WebGPU kernels, which drives dispatch, fusion and the tests.
#pragma once

#include "backends/generic/kernels.h"
#include "backends/webgpu/kernel.h"

namespace kingpost::webgpu {

/// `fit` does not look at the device's limits: `plan` throws for those, and names the limit.
using KernelEntry = KernelEntryFor<Gpu>;

inline bool can_run(const generic::Pass& pass, const Gpu& gpu) { return gpu.can_bind(pass.task); }
std::unique_ptr<Kernel> plan_pass(const generic::Pass& pass, Gpu& gpu);

/// The operator, if the task is one `OpType` with at most an epilogue.
template <class OpType>
const OpType* with_epilogue(const Task& task) {
  const bool fits = task.calls.size() == 1 && task.prologue.empty() && !task.before && !task.after;
  return fits ? task.main<OpType>() : nullptr;
}

/// The operand that is the main operator's input `index`, or -1.
inline int input_of(const Task& task, int index) { return task.calls.front().inputs[index]; }

KernelEntry conv_phases_kernel();
KernelEntry conv_depthwise_kernel();
KernelEntry tiled_matmul_kernel();
KernelEntry thin_matmul_kernel();
KernelEntry mxfp4_matmul_kernel();
KernelEntry attention_kernel();
KernelEntry row_kernel();
KernelEntry scan_kernel();
KernelEntry elementwise_kernel();
KernelEntry rope_kernel();
KernelEntry adamw_kernel();
KernelEntry dequantize_kernel();
KernelEntry quantize_mxfp4_kernel();
KernelEntry lookup_kernel();
KernelEntry update_kernel();

/// Among kernels that fit equally well, the earlier is preferred.
inline std::vector<KernelEntry> kernel_table() {
  return generic::with_primitives<Gpu>(
      {conv_phases_kernel(), conv_depthwise_kernel(), tiled_matmul_kernel(), thin_matmul_kernel(),
       mxfp4_matmul_kernel(), attention_kernel(), row_kernel(), scan_kernel(), elementwise_kernel(),
       rope_kernel(), adamw_kernel(), dequantize_kernel(), quantize_mxfp4_kernel(), lookup_kernel(),
       update_kernel()});
}

}  // namespace kingpost::webgpu
