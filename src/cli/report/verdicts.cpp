#include "cli/report/verdicts.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "cli/exit_status.h"
#include "cli/terminal/terminal.h"

namespace kingpost::cli {
namespace {

/// The user's code is the kernels and runners or, if there are none, the task and problem files.
std::optional<std::string> why_nothing_was_checked(const Run& run) {
  const Settings& settings = run.header.settings;
  const bool has_kernels = !settings.kernels.empty() || !settings.runners.empty();
  std::optional<std::string> reason;
  for (const CaseRecord& record : run.cases) {
    if (!has_kernels && !record.labels.contains("task_digest")) continue;
    // A case that cannot run at all has only kingpost's result, which says why.
    const bool ran = record.outcome.results.size() > 1;
    for (const Result& result : record.outcome.results) {
      if (is_rival(result.role) || (has_kernels && ran && result.role == Role::ours)) continue;
      if (result.status != Status::unsupported) return std::nullopt;
      if (!reason) reason = nothing_checked(record.outcome.name, result);
    }
  }
  return reason;
}

}  // namespace

std::string nothing_checked(const std::string& case_name, const Result& declined) {
  return fmt::format(
      "none of your code was checked, because every case was unsupported. For {} on {}: {}",
      declined.implementation, case_name, declined.message);
}

bool fails_the_run(const Result& result) { return has_failed(result) && !is_rival(result.role); }

bool is_regression(const Comparison& comparison) {
  return comparison.gates && comparison.verdict == Verdict::slower;
}

int exit_status(const Run& run) {
  if (!run.header.complete) return exit_interrupted;
  if (!run.header.invalid_cases.empty()) return exit_bad_input;
  const auto counts_against = [](const CaseRecord& record) {
    return std::ranges::any_of(record.outcome.results, fails_the_run) ||
           std::ranges::any_of(record.outcome.comparisons, is_regression);
  };
  if (std::ranges::any_of(run.cases, counts_against)) return exit_failed;
  const std::optional<std::string> reason = why_nothing_was_checked(run);
  if (reason) show_error(*reason);
  return reason ? exit_bad_input : exit_ok;
}

}  // namespace kingpost::cli
