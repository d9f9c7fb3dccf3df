// The table of CUDA kernels, which drives dispatch, fusion and the tests.
#pragma once

#include <vector>

#include "backends/cuda/layout.h"
#include "backends/generic/kernels.h"

namespace kingpost::cuda {

using KernelEntry = KernelEntryFor<Gpu>;

bool can_run(const generic::Pass& pass, const Gpu& gpu);
std::unique_ptr<Kernel> plan_pass(const generic::Pass& pass, Gpu& gpu);

KernelEntry conv_scale_kernel();
KernelEntry conv_phase_kernel();
KernelEntry conv_direct_kernel();
KernelEntry thin_matmul_kernel();
KernelEntry split_matmul_kernel();
KernelEntry library_matmul_kernel();
KernelEntry mxfp4_matmul_kernel();
KernelEntry tiled_attention_kernel();
KernelEntry thin_attention_kernel();
KernelEntry row_kernel();
KernelEntry transpose_kernel();
KernelEntry move_kernel();
KernelEntry elementwise_kernel();
KernelEntry rope_kernel();
KernelEntry adamw_kernel();
KernelEntry coding_kernel();
KernelEntry scan_kernel();

/// Among kernels that fit equally well, the earlier is preferred.
inline std::vector<KernelEntry> kernel_table() {
  return generic::with_primitives<Gpu>(
      {conv_scale_kernel(), conv_phase_kernel(), conv_direct_kernel(), thin_matmul_kernel(),
       split_matmul_kernel(), library_matmul_kernel(), mxfp4_matmul_kernel(),
       tiled_attention_kernel(), thin_attention_kernel(), row_kernel(), transpose_kernel(),
       move_kernel(), elementwise_kernel(), rope_kernel(), adamw_kernel(), coding_kernel(),
       scan_kernel()});
}

}  // namespace kingpost::cuda
