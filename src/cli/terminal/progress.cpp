#include "cli/terminal/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "cli/report/verdicts.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"

namespace kingpost::cli {
namespace {

std::string progress_bar(double share) {
  constexpr int length = 16;
  const Palette palette = palette_for(stderr);
  std::string filled;
  std::string empty;
  for (int i = 0; i < length; ++i) {
    if (i + 0.5 < share * length) {
      filled += "━";
    } else {
      empty += "─";
    }
  }
  return palette(Ink::good, filled) + palette(Ink::faint, empty);
}

/// "passed, 12.3 µs; torch unsupported".
std::string brief_outcome(const CaseOutcome& outcome) {
  std::vector<std::string> parts;
  for (const Result& result : outcome.results) {
    const std::string status(status_name(result.status));
    if (result.role == Role::ours) {
      parts.push_back(result.timing ? status + ", " + format_time(result.timing->reported_ns())
                                    : status);
    } else if (result.status != Status::passed || !is_rival(result.role)) {
      parts.push_back(result.implementation + " " + status);
    }
  }
  return join(parts, "; ");
}

}  // namespace

double seconds_left(const std::vector<double>& estimates, std::size_t done, double elapsed) {
  const auto split = estimates.begin() + static_cast<std::ptrdiff_t>(done);
  const double behind = std::accumulate(estimates.begin(), split, 0.0);
  const double ahead = std::accumulate(split, estimates.end(), 0.0);
  if (ahead <= 0) return 0;
  const double trust = 0.1 * ahead;
  return ahead * (elapsed + trust) / (behind + trust);
}

Progress::Progress(std::vector<double> estimates, bool timed)
    : estimates_(std::move(estimates)), interactive_(is_interactive(stderr)) {
  if (estimates_.empty()) return;
  show_status(fmt::format("{} {}; estimated time {}\n", timed ? "Checking and timing" : "Checking",
                          counted(std::ssize(estimates_), "case"),
                          format_wait(seconds_left(estimates_, 0, 0))));
}

void Progress::begin(const std::string& name) const {
  if (!interactive_) return;
  const double elapsed =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const double left = seconds_left(estimates_, done_, elapsed);
  const std::string text =
      fmt::format("{} about {} left  {}", count(done_ + 1), format_wait(left), printable(name));
  // A line that wraps could not be erased.
  constexpr int bar_and_margins = 18;
  show_status(fmt::format("\r\x1b[K{} {}", progress_bar(elapsed / std::max(elapsed + left, 1e-9)),
                          clip(text, terminal_columns(stderr) - bar_and_margins)));
}

void Progress::end(const CaseOutcome& outcome) {
  ++done_;
  erase();
  if (interactive_ && std::ranges::none_of(outcome.results, fails_the_run)) return;
  show_status(wrap(fmt::format("{} {}: {}", count(done_), printable(outcome.name),
                               printable(brief_outcome(outcome))),
                   0, 4));
}

void Progress::erase() const {
  if (interactive_) show_status("\r\x1b[K");
}

std::string Progress::count(std::size_t number) const {
  const std::string total = std::to_string(estimates_.size());
  return fmt::format("[{:>{}}/{}]", number, total.size(), total);
}

}  // namespace kingpost::cli
