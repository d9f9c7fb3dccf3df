#include "harness/run/phases.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/timing/pairing.h"
#include "harness/timing/statistics.h"

namespace kingpost {
namespace {

/// With fewer rounds of whole calls than this, the decoding gets rounds of its own.
constexpr int64_t enough_whole_rounds = 4;

PhaseTime phase_time(const std::vector<double>& samples) {
  return {median(samples), median_interval(samples), samples};
}

PhaseRatio phase_ratio(const char* name, const std::vector<double>& subject,
                       const std::vector<double>& baseline, double threshold) {
  Pairing pairing;
  for (std::size_t i = 0; i < subject.size(); ++i) pairing.add(subject[i], baseline[i]);
  const Comparison judged = pairing.judge(threshold);
  return {name, judged.speedup, judged.interval, judged.verdict, judged.rounds};
}

}  // namespace

class PhaseTimer::WholeCalls final : public Timeable {
 public:
  WholeCalls(ImplementationRun& run, Samples& samples) : run_(run), samples_(samples) {}

  Round round() override {
    const Round timed = run_.round();
    if (const auto share = run_.implementation().worker.prefill_share(); share && alive()) {
      samples_.prefill_ns.push_back(std::max(1.0, *share * timed.median_ns));
      samples_.decode_ns.push_back(std::max(1.0, (1 - *share) * timed.median_ns));
    }
    return timed;
  }

  bool alive() const override { return run_.alive(); }
  void end_process() override { run_.end_process(); }
  void renew() override { run_.renew(); }
  double call_seconds() const override { return run_.call_seconds(); }
  double renewal_seconds() const override { return run_.renewal_seconds(); }

 private:
  ImplementationRun& run_;
  Samples& samples_;
};

class PhaseTimer::DecodingAlone final : public Timeable {
 public:
  DecodingAlone(ImplementationRun& run, Samples& samples) : run_(run), samples_(samples) {}

  Round round() override {
    const double ns = run_.time_decoding();
    samples_.decode_ns.push_back(ns);
    return {ns, ns, ns / 1e9};
  }

  bool alive() const override { return run_.alive() && !samples_.decode_ns.empty(); }
  double call_seconds() const override { return samples_.decode_ns.back() / 1e9; }
  // A new process would have to take the prompt again.
  void end_process() override {}
  void renew() override {}
  double renewal_seconds() const override { return std::numeric_limits<double>::infinity(); }

 private:
  ImplementationRun& run_;
  Samples& samples_;
};

PhaseTimer::PhaseTimer(std::deque<ImplementationRun>& runs, PhaseCosts costs)
    : runs_(runs), costs_(std::move(costs)), samples_(runs.size()) {}

RoundResults PhaseTimer::time(const std::vector<Match>& matches, const RoundRules& rules,
                              bool decodes_alone) {
  std::deque<WholeCalls> calls;
  std::vector<Timeable*> timeables;
  for (std::size_t i = 0; i < runs_.size(); ++i) {
    timeables.push_back(&calls.emplace_back(runs_[i], samples_[i]));
  }
  RoundResults results = time_in_rounds(timeables, matches, rules);

  // Only the rounds that all took part in: not a protocol's warm-ups, nor a second measurement.
  const int64_t warm_ups = rules.protocol != nullptr ? rules.protocol->warm_ups : 0;
  int64_t most_rounds = 0;
  for (std::size_t i = 0; i < samples_.size(); ++i) {
    const int64_t rounds = std::ssize(results.samples_ns[i]);
    most_rounds = std::max(most_rounds, rounds);
    for (std::vector<double>* times : {&samples_[i].prefill_ns, &samples_[i].decode_ns}) {
      const bool complete = std::ssize(*times) >= warm_ups + rounds;
      times->resize(complete ? warm_ups + rounds : 0);
      if (complete) times->erase(times->begin(), times->begin() + warm_ups);
    }
  }
  if (decodes_alone && most_rounds < enough_whole_rounds) decode_more(matches, rules);

  for (std::size_t m = 0; m < matches.size(); ++m) {
    if (!phases(matches[m].subject) || !phases(matches[m].baseline)) continue;
    const Samples& subject = samples_[matches[m].subject];
    const Samples& baseline = samples_[matches[m].baseline];
    results.comparisons[m].phases = {
        phase_ratio("prefill", subject.prefill_ns, baseline.prefill_ns, rules.threshold),
        phase_ratio("decode", subject.decode_ns, baseline.decode_ns, rules.threshold)};
  }
  return results;
}

void PhaseTimer::decode_more(std::vector<Match> matches, const RoundRules& rules) {
  std::deque<DecodingAlone> decodings;
  std::vector<Timeable*> timeables;
  for (std::size_t i = 0; i < runs_.size(); ++i) {
    timeables.push_back(&decodings.emplace_back(runs_[i], samples_[i]));
  }
  for (Match& match : matches) match.gates = false;
  time_in_rounds(timeables, matches, rules);
}

std::optional<Phases> PhaseTimer::phases(std::size_t run) const {
  const Samples& samples = samples_[run];
  if (!runs_[run].alive() || samples.prefill_ns.empty()) return std::nullopt;
  return Phases{phase_time(samples.prefill_ns), phase_time(samples.decode_ns)};
}

void PhaseTimer::measure_ceilings(Ceilings& ceilings, bool cold) const {
  ceilings.measure_for(costs_.prefill, cold);
  ceilings.measure_for(costs_.step, cold);
  ceilings.measure_for({.bytes_read = costs_.step.bytes_read}, cold);
}

Floor PhaseTimer::rate(Timing& timing, const Ceilings& ceilings) const {
  const auto steps = static_cast<double>(costs_.generation.tokens);
  const Floor prefill = ceilings.floor(costs_.prefill, timing.cold);
  const Floor step = ceilings.floor(costs_.step, timing.cold);
  if (auto& parts = timing.phases) {
    const Floor reading = ceilings.floor({.bytes_read = costs_.step.bytes_read}, timing.cold);
    // A back end may have no probe for a limit.
    const auto set_share = [](PhaseTime& phase, double floor_ns) {
      if (std::isfinite(floor_ns)) phase.ceiling_share = floor_ns / phase.median_ns;
    };
    set_share(parts->prefill, prefill.ns);
    set_share(parts->decode, steps * reading.ns);
  }
  return {prefill.ns + steps * step.ns, prefill.ns > steps * step.ns ? prefill.limit : step.limit};
}

}  // namespace kingpost
