// A case's steps, set against the machine's limits.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/terminal/terminal.h"
#include "harness/profile/kernel_profile.h"
#include "harness/timing/ceilings.h"
#include "history/run.h"

namespace kingpost::cli {

/// Times, flops and bytes are for all its runs in one call.
struct ProfiledStep {
  std::string name{};
  std::string label{};
  std::vector<std::string> layers{};
  /// Empty if it stayed with PyTorch.
  std::string kernel{};
  std::string method{};
  std::string graph{};
  int64_t runs = 0;
  double ns = 0;
  int64_t flops = 0;
  int64_t bytes = 0;
  /// It has no limit if its cost is not known.
  Floor floor{};

  std::optional<double> roofline_fraction() const;
  double spare_ns() const { return std::max(ns - floor.ns, 0.0); }
};

struct StepProfile {
  struct Event {
    std::size_t step;
    double start_ns, ns;
  };

  std::string suite{};
  std::string name{};
  double whole_ns = 0;
  int64_t calls = 0;
  /// In the order in which they run.
  std::vector<ProfiledStep> steps{};
  /// The same, with repeated layers as one, and the most to be saved first.
  std::vector<ProfiledStep> groups{};
  /// One typical call.
  std::vector<Event> trace{};
  double traced_ns = 0;

  double steps_ns() const;
};

/// `recording` is what `record_steps` gave.
StepProfile analyse_steps(const Json& recording, Ceilings& ceilings);

using StepProfiles = std::vector<StepProfile>;

std::string render_steps(const StepProfile& profile, const Palette& palette);
/// The fields `cases`, `steps` and `groups`.
Json steps_to_json(const StepProfiles& profiles);
/// In the trace-event format, which Perfetto opens.
std::string render_trace(const StepProfiles& profiles);
std::string render_steps_page(const StepProfiles& profiles, const std::string& machine,
                              const std::map<std::string, double>& ceilings);
/// The distinct steps as a suite in kingpost's own format, the slowest first.
std::string render_steps_suite(const StepProfiles& profiles);

std::string render_hot_spots(const KernelProfile& profile, const Palette& palette);
Json hot_spots_to_json(const KernelProfile& profile);

}  // namespace kingpost::cli
