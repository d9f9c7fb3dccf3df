// The Python process that runs a task file or a KernelBench problem for the harness.
#pragma once

#include <optional>
#include <string>

#include "harness/process/process.h"
#include "suites/case.h"

namespace kingpost {

/// A Python file that defines a case, with the cost that it states.
struct TaskFile {
  std::string path;
  int64_t flops = 0;
  int64_t bytes = 0;
  int64_t weight_bytes = 0;
  /// Why it failed when it was read, if it did.
  std::string fault{};
  /// Whether gains and biases that start as 1 and 0 get other values.
  bool other_gains = false;
  /// In place of those that the file assigns at its top level.
  Attributes numbers{};
  /// For a PyTorch problem, in place of KernelBench's.
  std::optional<AccuracyRule::Allclose> tolerance{};
};

/// For each request to a task file's code, from `--timeout` and the limit of memory if given.
Limits task_limits(std::optional<double> timeout_seconds = {},
                   std::optional<int64_t> memory_bytes = {});

class TaskProcess {
 public:
  TaskProcess(const Command& command, const Limits& limits);

  /// Throws Failure if the file's code does.
  Json ask(const Json& request);

  // Tensors lie end to end: first those for a request, then those of its reply.
  void put(void* data, int64_t bytes);
  void get(void* data, int64_t bytes);
  void drop_tensors();

 private:
  Limits limits_;
  Descriptor tensors_;
  Process process_;
  int64_t offset_ = 0;
};

Json opening_request(const TaskFile& file, std::uint64_t seed);

TensorType task_tensor_type(const Json& tensor);

/// Takes the tensors, parameters and cost from the reply to `describe`.
void describe_task(const Json& description, Case& task, TaskFile& file);

}  // namespace kingpost
