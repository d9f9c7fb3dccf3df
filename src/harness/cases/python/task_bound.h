// How far a result may be from a task file's or a PyTorch model's reference. Either is a black box,
// so the bound is measured: by disturbing its inputs, and by running it in its own precision.
#pragma once

#include "harness/checking/measured_bound.h"
#include "harness/checking/variation.h"
#include "suites/case.h"

namespace kingpost {

/// The relative size of the noise on a disturbed run's inputs. It is tiny, so that it acts
/// linearly. But varied inputs make near ties, and there it must tip any that a kernel's rounding
/// might.
double task_disturbance(const Workload& workload, bool varied);
/// With varied inputs, each run is followed by one with the opposite noise.
constexpr int task_disturbed_runs(bool varied) { return varied ? 4 : 2; }

struct TaskSamples {
  /// The error of the task in its own precision.
  ErrorSample native;
  std::vector<ErrorSample> disturbed{};
};

struct TaskRule {
  Math math = Math::exact;
  double disturbance = 0;
  /// The length of the longest sum that the shapes suggest.
  int64_t terms = 1;
  /// A relative and an absolute error that the task allows, beside that of its types.
  double stated_share = 0;
  double stated_error = 0;
  /// Whether the second disturbed run has the opposite noise of the first.
  bool mirrors = false;
};

int64_t longest_sum(const Workload& workload, const TensorType& output);

/// Each takes an output from `unmeasured_output`, or one that it widens or narrows further.
void measure_task_bound(WantedOutput& output, const TaskSamples& samples, const TaskRule& rule);
void allow_stated_tolerance(WantedOutput& output, const AccuracyRule::Allclose& stated);
void limit_to_tolerance(WantedOutput& output, const ErrorSample& native,
                        const AccuracyRule::Allclose& tolerance);
AccuracyRule::Allclose kernelbench_tolerance(DType dtype);

}  // namespace kingpost
