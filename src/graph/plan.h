#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/arena.h"
#include "graph/scheduling/schedule.h"
#include "kingpost/program.h"

namespace kingpost {

/// Picks one of a task's candidates, of which there is at least one.
using KernelChoice = std::function<const Candidate&(std::span<const Candidate>)>;

/// Everything that compiling decides, before anything is allocated.
struct Plan {
  Schedule schedule;
  std::vector<std::unique_ptr<Kernel>> kernels;  ///< One for each step.
  std::vector<std::string_view> kernel_names;
  /// The steps that use one of the tuner's winners.
  std::vector<std::size_t> tuned_steps;

  std::vector<Temporary> temporaries;
  /// The constants that some kernel reads as they are.
  std::vector<int> plain_constants;

  int64_t arena_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t constant_bytes = 0;
  int64_t state_bytes = 0;

  int64_t bytes() const;
  /// Whether any kernel is.
  bool is_inexact() const;
  std::string explain() const;
};

/// Takes each task's winner if the back end has one, or else its best candidate. `choose`, if it is
/// given, decides instead.
Plan make_plan(const GraphData& graph, Backend& backend, const CompileOptions& options,
               const KernelChoice& choose = {});

}  // namespace kingpost
