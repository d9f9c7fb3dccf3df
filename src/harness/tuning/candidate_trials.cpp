#include "harness/tuning/candidate_trials.h"

#include <algorithm>
#include <array>

#include "harness/run/admission.h"
#include "harness/timing/statistics.h"
#include "harness/timing/stopwatch.h"
#include "runtime/machine.h"

namespace kingpost {
namespace {

/// How long a candidate is timed. After n rounds it is dropped if it is more than `doubt` / n
/// behind, so only those that might win get them all.
struct Patience {
  int rounds;
  double doubt;
};
constexpr Patience for_short_calls{15, 0.3};
constexpr Patience for_long_calls{3, 0.1};
constexpr double long_trial_call_seconds = 0.05;

std::shared_ptr<Oracle> admitted_oracle(const Case& test_case, Implementation& challenger,
                                        Implementation& holder, const CaseResources& resources) {
  std::shared_ptr<Oracle> oracle = oracle_for(test_case, resources);
  std::array<Result, 2> results;
  admit(test_case, resources.context, resources.settings.math, *oracle, available_memory(),
        std::array{&challenger, &holder}, results);
  for (const Result& result : results) {
    if (result.status != Status::passed) throw Failure(result.status, result.message);
  }
  return oracle;
}

}  // namespace

CandidateTrials::CandidateTrials(const Case& test_case, Implementation& challenger,
                                 Implementation& holder, SessionResources& resources)
    : implementation_(challenger),
      resources_(resources.lend(challenger.is_user_code())),
      trial_settings_(resources.settings()),
      oracle_(admitted_oracle(test_case, challenger, holder, resources_)),
      staging_(test_case.workload, kind_of(test_case).frame_layout(test_case), resources_.memory),
      validator_(test_case, *oracle_, staging_, resources_.parallel, resources_.dumps),
      context_{test_case, trial_settings_, cost_of(test_case), resources_.guarded,
               true,      staging_,        validator_,         resources_.parallel},
      holder_(holder, held_, context_, clock_owner_of(holder, {}, test_case)) {
  validator_.load_draw(0);
  holder_.enter();
  holder_.qualify();
  holder_.warm_up();
  require_holder();
  // The usual limit is for the slowest honest kernel. A candidate so slow is of no use anyway.
  constexpr double least_seconds = 10;
  constexpr double slowest_share = 30;
  trial_settings_.timeout_seconds = trial_settings_.timeout_seconds.value_or(
      std::max(least_seconds, slowest_share * holder_.renewal_seconds()));
}

TuningTrial CandidateTrials::try_challenger(double to_beat) {
  const Stopwatch watch;
  const double last_reference_seconds = validator_.reference_seconds();
  TuningTrial trial;
  seat_challenger();
  challenger_->qualify();
  if (challenger_->alive()) time_challenger(*challenger_, to_beat, trial);
  require_holder();
  if (!challenger_->alive()) trial = {};
  trial.result = tried_;
  // The first candidate that is exact where the holder is not, or the reverse, needs a reference.
  const bool waited = validator_.reference_seconds() != last_reference_seconds;
  trial.seconds = watch.seconds() - (waited ? validator_.reference_seconds() : 0);
  return trial;
}

void CandidateTrials::close() {
  if (challenger_) challenger_->leave();
  holder_.leave();
}

// Our own worker keeps the case, and so its packed constants. Parameters come with the case.
void CandidateTrials::seat_challenger() {
  if (challenger_ && (!challenger_->alive() || implementation_.is_user_code())) {
    challenger_->leave();
    challenger_.reset();
  }
  tried_ = {};
  if (challenger_) return;
  challenger_ =
      std::make_unique<ImplementationRun>(implementation_, tried_, context_, holder_.clock_owner());
  challenger_->enter();
}

void CandidateTrials::time_challenger(ImplementationRun& challenger, double to_beat,
                                      TuningTrial& trial) {
  // The checked call was a first call. That says enough only if it was long, and far too long.
  constexpr double hopeless_share = 3;
  if (challenger.call_seconds() >
      std::max(10 * long_trial_call_seconds, hopeless_share * holder_.call_seconds())) {
    trial.ns = challenger.call_seconds() * 1e9;
    trial.speedup = holder_.call_seconds() / challenger.call_seconds();
    return;
  }
  const bool is_long = holder_.call_seconds() > long_trial_call_seconds;
  const Patience patience = is_long ? for_long_calls : for_short_calls;
  if (!is_long) challenger.round();

  std::vector<double> ratios;
  std::vector<double> times;
  while (trial.rounds < patience.rounds) {
    const bool holder_first = trial.rounds % 2 == 0;
    const Round first = (holder_first ? holder_ : challenger).round();
    const Round second = (holder_first ? challenger : holder_).round();
    if (!challenger.alive() || !holder_.alive()) return;
    const Round& tried = holder_first ? second : first;
    ratios.push_back((holder_first ? first : second).low_ns / tried.low_ns);
    times.push_back(tried.median_ns);
    trial.speedup = median(ratios);
    trial.ns = median(times);
    if (trial.speedup < to_beat * (1 - patience.doubt / ++trial.rounds)) return;
  }
}

void CandidateTrials::require_holder() const {
  if (!holder_.alive()) throw Failure(held_.status, held_.message);
}

}  // namespace kingpost
