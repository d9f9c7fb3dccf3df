// How the tuner's choices meet tasks.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "runtime/backend.h"
#include "runtime/task.h"
#include "runtime/tuning.h"

namespace kingpost {

/// All that a back end sees of a task, as one line: two tasks with the same are tuned as one.
/// Tuning files store it, so a change to it makes their winners idle.
std::string describe_problem(const Task& task);

/// The part of that line for one operator.
std::string describe_call(const Call& call);

struct NamedKernel {
  std::string_view name;
  std::unique_ptr<Kernel> kernel;
};

/// Plans the chosen kernel, with the knobs as the task's settings. The kernel passes over a setting
/// that it cannot take. Throws Error if it is no candidate, or is inexact where the task is exact.
NamedKernel plan_choice(Task& task, Backend& backend, const Choice& choice);

/// The settings among `knobs` that the kernel did not take.
KnobValues refused_knobs(const Kernel& kernel, const KnobValues& knobs);

}  // namespace kingpost
