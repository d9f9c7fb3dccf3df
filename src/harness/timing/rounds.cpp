#include "harness/timing/rounds.h"

#include <algorithm>
#include <functional>
#include <random>

#include "harness/timing/pairing.h"
#include "harness/timing/statistics.h"

namespace kingpost {
namespace {

/// What each implementation may spend: this many seconds, or this many calls if that is longer.
struct Allowance {
  double seconds;
  double calls;
};
constexpr Allowance for_timing{0.25, 3};
constexpr Allowance for_comparing{0.5, 5};
constexpr Allowance for_gating{1.5, 10};

/// The dearest new process that is still worth starting again and again.
constexpr double renewal_limit_seconds = 0.03;
constexpr double gating_renewal_limit_seconds = 1;

constexpr double tight_half_width = 0.01;
constexpr int least_samples_for_tightness = 10;
/// A verdict may end a measurement early only after this many rounds. Most false alarms would come
/// from a few early rounds that happen to agree, so a suspect gets many more.
constexpr int least_rounds_for_verdict = 4;
constexpr int least_rounds_for_suspect = 60;

bool is_tight(const std::vector<double>& samples) {
  if (std::ssize(samples) < least_samples_for_tightness) return false;
  const auto [low, high] = median_interval(samples);
  return high - low <= 2 * tight_half_width * median(samples);
}

/// A new process gets the pages that were freed last. If each were replaced in turn it would have
/// its own again, and keep their bias. This way they change hands.
void renew_together(const std::vector<Timeable*>& timeables) {
  for (Timeable* each : timeables) each->end_process();
  for (Timeable* each : timeables) each->renew();
}

/// One unbroken measurement of some of the implementations.
class Measurement {
 public:
  using Judge = std::function<Verdict(std::size_t match, const Pairing& pairing)>;

  Measurement(const std::vector<Timeable*>& timeables, std::vector<std::size_t> runners,
              const std::vector<Match>& matches, const RoundRules& rules)
      : timeables_(timeables),
        order_(std::move(runners)),
        matches_(matches),
        rules_(rules),
        random_(rules.seed),
        renews_(timeables.size()),
        samples_(timeables.size()),
        pairings_(matches.size()) {
    for (const Match& match : matches) {
      gates_ = gates_ || match.gates;
      const double cost = std::max(timeables[match.subject]->renewal_seconds(),
                                   timeables[match.baseline]->renewal_seconds());
      if (cost <= (match.gates ? gating_renewal_limit_seconds : renewal_limit_seconds)) {
        renews_[match.subject] = renews_[match.baseline] = true;
      }
    }
  }

  void run(const Judge& judge, int least_rounds) {
    if (rules_.protocol != nullptr) return follow(*rules_.protocol);
    constexpr double long_call_seconds = 0.02;
    for (;;) {
      const int rounds = longest_call() < long_call_seconds ? 3 : 1;
      for (int round = 0; round < rounds; ++round) run_round();
      if (order_.empty() || finished(judge, least_rounds)) return;
      renew();
    }
  }

  const std::vector<std::vector<double>>& samples() const { return samples_; }
  const Pairing& pairing(std::size_t match) const { return pairings_[match]; }

 private:
  /// No implementation is renewed, since a new process would have had no warm-ups.
  void follow(const FixedProtocol& protocol) {
    for (const auto i : order_) {
      for (int call = 0; call < protocol.warm_ups && timeables_[i]->alive(); ++call) {
        timeables_[i]->round();
      }
    }
    for (int trial = 0; trial < protocol.trials; ++trial) run_round();
  }

  bool in_play(const Match& match) const {
    return timeables_[match.subject]->alive() && timeables_[match.baseline]->alive();
  }
  bool renews(const Match& match) const {
    return renews_[match.subject] && renews_[match.baseline];
  }

  double longest_call() const {
    double longest = 0;
    for (const auto i : order_) longest = std::max(longest, timeables_[i]->call_seconds());
    return longest;
  }

  void run_round() {
    std::shuffle(order_.begin(), order_.end(), random_);
    std::vector<double> lows(timeables_.size());
    for (const auto i : order_) {
      if (!timeables_[i]->alive()) continue;
      const Round round = timeables_[i]->round();
      samples_[i].push_back(round.median_ns);
      lows[i] = round.low_ns;
      spent_ += round.seconds_spent;
    }
    std::erase_if(order_, [&](std::size_t i) { return !timeables_[i]->alive(); });
    for (std::size_t m = 0; m < matches_.size(); ++m) {
      const Match& match = matches_[m];
      if (in_play(match)) pairings_[m].add(lows[match.subject], lows[match.baseline]);
    }
    ++rounds_;
  }

  void renew() {
    std::vector<Timeable*> renewed;
    for (const auto i : order_) {
      if (renews_[i]) renewed.push_back(timeables_[i]);
    }
    renew_together(renewed);
    for (const Timeable* each : renewed) spent_ += each->renewal_seconds();
    for (std::size_t m = 0; m < matches_.size(); ++m) {
      if (renews(matches_[m])) pairings_[m].start_placement();
    }
  }

  bool has_spent(const Allowance& allowance) const {
    double budget = 0;
    for (const auto i : order_) {
      const double call = timeables_[i]->call_seconds();
      // Half a call short, so that rounding does not buy one more.
      const double calls =
          call > single_sample_seconds(!matches_.empty()) ? 0 : allowance.calls - 0.5;
      budget += rules_.budget_seconds.value_or(std::max(allowance.seconds, calls * call));
    }
    return spent_ >= budget;
  }

  bool finished(const Judge& judge, int least_rounds) const {
    const bool repeats = gates_ || longest_call() <= single_sample_seconds(!matches_.empty());
    if (rounds_ < (repeats ? 3 : 1)) return false;
    bool settled = true;
    for (std::size_t m = 0; m < matches_.size(); ++m) {
      if (!in_play(matches_[m])) continue;
      if (renews(matches_[m]) && pairings_[m].placements() < Pairing::enough_placements) {
        return false;
      }
      settled = settled && rounds_ >= least_rounds && judge(m, pairings_[m]) != Verdict::ambiguous;
    }
    if (!settled) return has_spent(gates_ ? for_gating : for_comparing);
    return gates_ || has_spent(for_timing) ||
           std::all_of(order_.begin(), order_.end(), [&](auto i) { return is_tight(samples_[i]); });
  }

  const std::vector<Timeable*>& timeables_;
  std::vector<std::size_t> order_;
  std::vector<Match> matches_;
  RoundRules rules_;
  std::mt19937_64 random_;
  std::vector<bool> renews_;
  bool gates_ = false;

  std::vector<std::vector<double>> samples_;
  std::vector<Pairing> pairings_;
  int rounds_ = 0;
  double spent_ = 0;
};

Comparison measure_again(const std::vector<Timeable*>& timeables, const Match& match,
                         const Pairing& first, RoundRules rules) {
  renew_together({timeables[match.subject], timeables[match.baseline]});
  ++rules.seed;
  Measurement measurement(timeables, {match.subject, match.baseline}, {match}, rules);
  measurement.run(
      [&](std::size_t /*match*/, const Pairing& again) {
        return first.judge_with(again, rules.threshold).verdict;
      },
      least_rounds_for_suspect);
  return first.judge_with(measurement.pairing(0), rules.threshold);
}

}  // namespace

RoundResults time_in_rounds(const std::vector<Timeable*>& timeables,
                            const std::vector<Match>& matches, const RoundRules& rules) {
  std::vector<std::size_t> runners;
  for (std::size_t i = 0; i < timeables.size(); ++i) {
    if (timeables[i]->alive()) runners.push_back(i);
  }
  Measurement measurement(timeables, runners, matches, rules);
  measurement.run([&](std::size_t /*match*/,
                      const Pairing& pairing) { return pairing.judge(rules.threshold).verdict; },
                  least_rounds_for_verdict);

  RoundResults results{measurement.samples(), {}};
  for (std::size_t m = 0; m < matches.size(); ++m) {
    Comparison comparison = measurement.pairing(m).judge(rules.threshold);
    const bool suspect =
        comparison.verdict == Verdict::slower || comparison.verdict == Verdict::faster;
    if (matches[m].gates && suspect) {
      comparison = measure_again(timeables, matches[m], measurement.pairing(m), rules);
    }
    comparison.gates = matches[m].gates;
    results.comparisons.push_back(comparison);
  }
  return results;
}

}  // namespace kingpost
