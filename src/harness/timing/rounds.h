// Timing implementations in alternating rounds, and deciding when to stop. Nothing here reads a
// clock or knows a process, so that the method can be tested on simulated noise.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "harness/result.h"
#include "harness/timing/protocol.h"

namespace kingpost {

/// A call that is longer than this gets one sample, unless a verdict that can fail a run needs
/// more.
inline constexpr double very_long_call_seconds = 10;
/// A time that is compared with nothing needs no second sample much sooner.
constexpr double single_sample_seconds(bool compared) {
  return compared ? very_long_call_seconds : 2;
}

/// In guarded rounds, this share of the time that staging inputs takes is charged to the budget.
/// If it counted in full, it would leave too few samples.
inline constexpr double charged_share_of_staging = 0.25;

/// A few milliseconds of calls, or one long call.
struct Round {
  double median_ns = 0;
  /// The lower quartile. Interference only adds time, so ratios of these are the steadiest.
  double low_ns = 0;
  double seconds_spent = 0;
};

class Timeable {
 public:
  virtual ~Timeable() = default;

  /// False once it has failed. What the call that failed returns means nothing.
  virtual bool alive() const = 0;
  virtual Round round() = 0;
  /// Moving to a new process takes these two steps.
  virtual void end_process() = 0;
  virtual void renew() = 0;

  virtual double call_seconds() const = 0;
  virtual double renewal_seconds() const = 0;
};

/// Two implementations to compare, by index.
struct Match {
  std::size_t subject = 0;
  std::size_t baseline = 0;
  bool gates = false;
};

struct RoundRules {
  double threshold = 0.02;
  /// For each implementation. Empty suits it to what is being decided.
  std::optional<double> budget_seconds{};
  std::uint64_t seed = 0;
  /// If set, it counts the rounds, whatever the budget and the verdicts.
  const FixedProtocol* protocol = nullptr;
};

struct RoundResults {
  /// For each implementation, the median of each of its rounds.
  std::vector<std::vector<double>> samples_ns;
  /// For each match, without the names.
  std::vector<Comparison> comparisons;
};

RoundResults time_in_rounds(const std::vector<Timeable*>& timeables,
                            const std::vector<Match>& matches, const RoundRules& rules);

}  // namespace kingpost
