#pragma once

#include "backends/cpu/images/image_task.h"

namespace kingpost::cpu {

/// Any epilogue, reductions included, on a box of an operator's result while that is in cache. It
/// is a kernel for each size of box, planned as if the box were a whole tensor, and run on the
/// calling thread.
class BoxEpilogue {
 public:
  /// The strides of a box of the result, given its sizes.
  using SumStrides = std::function<Dims(const Dims& sizes)>;

  /// The boxes have whole lines. If a pool follows, the results replace the sums.
  BoxEpilogue(const Task& task, const ImageTask& p, Cpu& cpu, const std::vector<Dims>& all_sizes,
              const SumStrides& sum_strides);

  int64_t scratch_words() const;
  void run(const Launch& launch, const Box& box, float* sums, void* scratch) const;

 private:
  /// One of the task's tensors.
  struct Port {
    int index = 0;
    int64_t offset = 0;
    int64_t element_bytes = 0;
    Dims strides;
  };

  Task task_for(const Task& task, const ImageTask& p, const Dims& sizes,
                const Dims& sum_strides) const;

  Cpu alone_;
  std::vector<Port> operands_, outputs_;
  std::vector<std::pair<Dims, std::unique_ptr<Kernel>>> kernels_;
};

}  // namespace kingpost::cpu
