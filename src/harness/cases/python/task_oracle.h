// The inputs and right answers that a Python file gives.
// python/kingpost_worker/tasks/ is the other half.
#pragma once

#include <memory>

#include "harness/cases/python/task_process.h"
#include "harness/checking/oracle.h"

namespace kingpost {

struct TaskReference {
  const TaskFile& file;
  Command command;
  Limits limits;
  /// Whether KernelBench's own tolerance must hold as well.
  bool follows_kernelbench = false;
};

/// The workload, the file and `parallel` must outlive the oracle.
std::unique_ptr<Oracle> make_task_oracle(const Workload& workload, const TaskReference& reference,
                                         std::uint64_t seed, Parallel& parallel);

}  // namespace kingpost
