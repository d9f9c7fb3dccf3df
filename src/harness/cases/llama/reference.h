// Llama's forward pass in f64, which shares no code with the decoder or a kernel.
#pragma once

#include <vector>

#include "base/parallel.h"
#include "harness/checking/measured_bound.h"
#include "suites/workload.h"

namespace kingpost {

struct LlamaLogits {
  /// [tokens + 1, vocabulary].
  std::vector<double> values;
  /// Their errors if every value on the way had a relative error of 1, to first order.
  ErrorSample errors;
};

/// `inputs` has a source for each of the workload's inputs.
LlamaLogits llama_reference(const Workload& workload, const std::vector<SourcePtr>& inputs,
                            Parallel& parallel);

/// The most memory that it holds at once.
int64_t llama_reference_bytes(const Workload& workload, int threads);

}  // namespace kingpost
