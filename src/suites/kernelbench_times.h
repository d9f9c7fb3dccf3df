// KernelBench's published timing files: {"level1": {"19_ReLU.py": {"mean", "hardware", ...}}}.
#pragma once

#include "suites/case.h"
#include "suites/field.h"

namespace kingpost {

struct ProblemTime {
  std::string problem;  ///< Such as level1/19_ReLU.
  /// Empty for a problem that did not run.
  std::optional<PublishedTime> time{};
  std::string document{};
};

bool is_kernelbench_times(const Field& root);

/// Only the file's name says what was timed, as baseline_time_torch.json does.
std::vector<ProblemTime> read_kernelbench_times(const Field& root, const std::string& path);

}  // namespace kingpost
