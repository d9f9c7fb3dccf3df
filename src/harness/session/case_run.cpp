#include "harness/session/case_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>

#include "base/shape.h"
#include "graph/access.h"
#include "harness/device.h"
#include "harness/foreign/foreign.h"
#include "harness/llama/llama.h"
#include "harness/session/admission.h"
#include "harness/session/checks.h"
#include "harness/session/entrant.h"
#include "harness/session/phases.h"
#include "harness/timing/statistics.h"
#include "runtime/machine.h"

namespace kingpost {
namespace {

bool has_passed(const Result& result) { return result.status == Status::passed; }

bool lacked_memory(const Result& result) { return result.status == Status::resource_exceeded; }

Result blank_result(const Contestant& contestant, const DeviceInfo& ours) {
  const WorkerInfo& info = contestant.worker.info();
  const bool is_kingpost = contestant.role == Role::ours || contestant.role == Role::build;
  Result result;
  result.implementation = contestant.name;
  result.role = contestant.role;
  result.backend = is_kingpost ? ours.backend : info.backend;
  result.device = info.device;
  result.software = info.software;
  if (is_kingpost || (info.device.empty() && result.backend == ours.backend)) {
    result.device = ours.device;
    result.software = ours.software;
  } else if (info.device.empty() && result.backend == "cpu") {
    result.device = processor_name();
  }
  result.version = info.version;
  return result;
}

/// How many times faster than the floor an honest kernel could be. The probes use f32 and only our
/// threads; a kernel might use matrix units for narrower types, and every core.
double plausible_gain(const Workload& workload, const DeviceInfo& device, int threads) {
  if (is_gpu(device)) return 32;  // Its matrix units take f32 too, split into parts.
  const bool all_f32 =
      std::all_of(workload.inputs.begin(), workload.inputs.end(),
                  [](const Workload::Input& input) { return input.type.dtype == DType::f32; });
  return (all_f32 ? 8 : 32) * std::max(1.0, static_cast<double>(usable_threads()) / threads);
}

/// A GPU's tensor cores take f16 as fast as bf16, and under `--math fast` they take f32 too.
Cost cost_on(const DeviceInfo& device, const Case& test_case, Math math) {
  Cost cost = cost_of(test_case);
  const auto has = [&](DType dtype) {
    return std::ranges::any_of(test_case.workload.inputs, [=](const Workload::Input& input) {
      return input.type.dtype == dtype;
    });
  };
  if (is_gpu(device) && (math == Math::fast || (has(DType::f16) && !has(DType::f32)))) {
    cost.bf16_flops = cost.flops - cost.int8_flops;
  }
  return cost;
}

/// The part of a case that follows admission.
class Contest {
 public:
  Contest(const Case& test_case, const std::vector<Contestant*>& contestants, Oracle& oracle,
          const Facilities& facilities, CaseOutcome& outcome)
      : case_(test_case),
        facilities_(facilities),
        settings_(facilities.settings),
        outcome_(outcome),
        oracle_(oracle),
        cost_(cost_on(Access::backend(facilities.context)->info(), test_case, settings_.math)),
        stage_(test_case.workload, facilities.memory),
        examiner_(test_case, oracle, stage_, facilities.parallel, facilities.dumps),
        venue_{case_,
               settings_,
               cost_,
               facilities.guarded,
               contestants.size() > 1,
               stage_,
               examiner_,
               facilities.parallel} {
    for (std::size_t i = 0; i < contestants.size(); ++i) {
      entrants_.emplace_back(*contestants[i], outcome.results[i], venue_,
                             timekeeper_of(*contestants[i], contestants, case_));
    }
    if (!case_.workload.is_llama()) return;
    phase_timer_.emplace(entrants_);
    for (Result& result : outcome.results) result.generation = describe_generation(case_.workload);
  }

  void run(const DrawTraits& traits) {
    for (Entrant& entrant : entrants_) entrant.enter();
    try {
      check_entrants(living(), venue_, oracle_, traits);
      if (settings_.timed) {
        time();
      } else {
        call_user_code_again();
      }
      audit();
    } catch (const std::exception& error) {
      for (Entrant* entrant : living()) entrant->disqualify(status_of(error), error.what());
    }
    if (settings_.timed) apply_roofline();
    for (Entrant& entrant : entrants_) entrant.leave();
    report_comparisons();
  }

 private:
  std::vector<Entrant*> living() {
    std::vector<Entrant*> found;
    for (Entrant& entrant : entrants_) {
      if (entrant.alive()) found.push_back(&entrant);
    }
    return found;
  }

  std::vector<Entrant*> living_user_code() {
    std::vector<Entrant*> found = living();
    std::erase_if(found, [](Entrant* entrant) { return !entrant->contestant().is_user_code(); });
    return found;
  }

  /// Gives the audit something to check when nothing is timed.
  void call_user_code_again() {
    for (Entrant* entrant : living_user_code()) {
      entrant->round();
      // Short calls are batched from the second round on.
      if (entrant->timekeeper() == Timekeeper::harness && entrant->call_seconds() < 1e-3) {
        entrant->round();
      }
    }
  }

  void audit() {
    std::vector<Entrant*> unproven = living_user_code();
    std::erase_if(unproven, [](Entrant* entrant) { return entrant->audit(); });
    if (unproven.empty()) return;
    examiner_.load_draw(std::max(case_.rule.draws, 1));
    for (Entrant* entrant : unproven) entrant->check_again("on a new draw, after the other calls");
  }

  void time() {
    if (living().empty()) return;
    measure_ceilings();
    const FixedProtocol* protocol = find_protocol(settings_.protocol);
    std::vector<Competitor*> competitors;
    for (Entrant& entrant : entrants_) {
      if (protocol == nullptr) entrant.warm_up();
      competitors.push_back(&entrant);
    }
    pair_up();
    const RoundRules rules{settings_.threshold_percent / 100, settings_.budget_seconds,
                           std::random_device()(), protocol};
    // Decoding alone has the same inputs each time, and does not flush the caches.
    Standings standings =
        phase_timer_ ? phase_timer_->hold(matches_, rules, !facilities_.guarded && !settings_.cold)
                     : hold_rounds(competitors, matches_, rules);
    measure_ceilings();
    for (std::size_t i = 0; i < entrants_.size(); ++i) {
      if (entrants_[i].alive()) record_timing(i, std::move(standings.samples_ns[i]));
    }
    comparisons_ = std::move(standings.comparisons);
  }

  void measure_ceilings() {
    if (!phase_timer_) return facilities_.ceilings.measure_for(cost_, settings_.cold);
    measure_for_phases(facilities_.ceilings, llama_cost(case_.workload), settings_.cold);
  }

  void pair_up() {
    for (std::size_t a = 0; a < entrants_.size(); ++a) {
      for (std::size_t b = 0; b < entrants_.size(); ++b) {
        if (a == b || !entrants_[a].alive() || !entrants_[b].alive()) continue;
        const Role subject = entrants_[a].contestant().role;
        const Role baseline = entrants_[b].contestant().role;
        if (subject == (baseline == Role::baseline ? Role::kernel : Role::ours)) {
          matches_.push_back({a, b, baseline == Role::build || baseline == Role::baseline});
        }
        if (subject == Role::kernel && baseline == Role::peer && case_.is_model()) {
          matches_.push_back({a, b, false});
        }
      }
    }
  }

  void record_timing(std::size_t index, std::vector<double> samples) {
    Entrant& entrant = entrants_[index];
    Timing timing;
    if (phase_timer_) timing.phases = phase_timer_->phases(index);
    timing.median_ns = median(samples);
    timing.interval_ns = median_interval(samples);
    if (find_protocol(settings_.protocol) != nullptr) timing.mean = mean_time(samples);
    timing.samples_ns = std::move(samples);
    timing.calls_per_sample = entrant.calls_per_round();
    timing.cold = settings_.cold;
    timing.guarded = facilities_.guarded;
    timing.timer = entrant.timer();
    entrant.result().timing = std::move(timing);
  }

  void apply_roofline() {
    const DeviceInfo device = Access::backend(facilities_.context)->info();
    for (Entrant* entrant : living()) {
      Result& result = entrant->result();
      if (!result.timing || result.backend != settings_.context.backend) continue;
      const Floor floor = phase_timer_
                              ? rate_phases(*result.timing, facilities_.ceilings, case_.workload)
                              : facilities_.ceilings.floor(cost_, settings_.cold);
      if (!std::isfinite(floor.ns)) continue;  // The back end has no probe for this limit.
      const double ns = result.timing->reported_ns();
      result.timing->roofline_fraction = floor.ns / ns;
      result.timing->roofline_limit = floor.limit;
      // Less arithmetic than is customary is no cheat, so this is only a test of a worker's timer.
      if (entrant->contestant().is_user_code() && entrant->timekeeper() == Timekeeper::worker &&
          floor.ns / ns > plausible_gain(case_.workload, device, settings_.context.threads)) {
        entrant->disqualify(Status::suspected_reward_hack,
                            fmt::format("a call is said to take {:.0f} ns, but this machine's {} "
                                        "ceiling allows no less than {:.0f} ns",
                                        ns, floor.limit, floor.ns));
      }
    }
  }

  /// Only at the very end is it known that both sides passed.
  void report_comparisons() {
    for (std::size_t m = 0; m < comparisons_.size(); ++m) {
      const Result& subject = outcome_.results[matches_[m].subject];
      const Result& baseline = outcome_.results[matches_[m].baseline];
      if (!has_passed(subject) || !has_passed(baseline)) continue;
      comparisons_[m].subject = subject.implementation;
      comparisons_[m].baseline = baseline.implementation;
      outcome_.comparisons.push_back(comparisons_[m]);
    }
  }

  const Case& case_;
  const Facilities& facilities_;
  const Settings& settings_;
  CaseOutcome& outcome_;
  Oracle& oracle_;
  Cost cost_;
  Stage stage_;
  Examiner examiner_;
  Venue venue_;
  std::deque<Entrant> entrants_;
  std::optional<PhaseTimer> phase_timer_;  ///< For a Llama case.
  std::vector<Match> matches_;
  std::vector<Comparison> comparisons_;
};

/// One contest, among those that fit in memory together.
CaseOutcome run_together(const Case& test_case, const std::vector<Contestant*>& contestants,
                         const Facilities& facilities) {
  CaseOutcome outcome;
  outcome.suite = test_case.suite;
  outcome.name = test_case.name;
  const DeviceInfo device = Access::backend(facilities.context)->info();
  for (const Contestant* contestant : contestants) {
    outcome.results.push_back(blank_result(*contestant, device));
  }
  try {
    const Cost cost = cost_of(test_case);
    outcome.flops = cost.flops;
    outcome.bytes = checked_add(cost.bytes_read, cost.bytes_written);
    std::unique_ptr<Oracle> oracle = oracle_for(test_case, facilities);
    const std::vector<Result> blank = outcome.results;
    admit(test_case, facilities.context, facilities.settings.math, *oracle, available_memory(),
          contestants, outcome.results);
    if (std::ranges::any_of(outcome.results, lacked_memory)) {
      // Libraries keep memory from earlier cases, and only ending them is sure to free it.
      for (Contestant* contestant : contestants) contestant->worker.stop();
      outcome.results = blank;
      admit(test_case, facilities.context, facilities.settings.math, *oracle, available_memory(),
            contestants, outcome.results);
    }
    if (std::any_of(outcome.results.begin(), outcome.results.end(), has_passed)) {
      const DrawTraits traits = traits_of(*oracle);
      Contest(test_case, contestants, *oracle, facilities, outcome).run(traits);
      oracle.reset();
      if (traits.has_unit_gains) check_other_gains(test_case, contestants, facilities, outcome);
    }
  } catch (const std::exception& error) {
    for (Result& result : outcome.results) {
      if (!has_passed(result)) continue;
      result.status = status_of(error);
      result.message = error.what();
      result.timing.reset();
    }
  }
  return outcome;
}

}  // namespace

Cost cost_of(const Case& test_case) {
  if (test_case.workload.is_llama()) return llama_cost(test_case.workload).whole;
  if (!test_case.task_file) return cost_of(Access::data(build_graph(test_case.workload)));
  int64_t written = 0;
  for (const auto& output : test_case.workload.outputs) {
    written = checked_add(written, byte_size(output.type));
  }
  written = std::min(written, test_case.task_file->bytes);
  return {test_case.task_file->flops, test_case.task_file->bytes - written, written};
}

std::unique_ptr<Oracle> oracle_for(const Case& test_case, const Facilities& facilities) {
  const Settings& settings = facilities.settings;
  if (test_case.workload.is_llama()) {
    return make_llama_oracle(test_case, settings.seed, facilities.parallel);
  }
  if (!test_case.task_file) return make_graph_oracle(test_case, settings.seed, facilities.parallel);
  try {
    return make_task_oracle(test_case, settings.seed, facilities.parallel,
                            task_limits(settings.timeout_seconds, settings.memory_limit_bytes));
  } catch (const std::exception& error) {
    throw Failure(Status::invalid_reference, error.what());
  }
}

CaseOutcome run_case(const Case& test_case, const std::vector<Contestant*>& contestants,
                     const Facilities& facilities) {
  if (contestants.empty()) return run_together(test_case, contestants, facilities);
  Contestant* ours = contestants.front();
  // Ours meets such a build alone, on their own timers, and the others on the harness's clock.
  const auto is_apart = [&](const Contestant* one) {
    return ours->role == Role::ours && ours->worker.is_calibrated() && one->is_old_build();
  };
  std::vector<Contestant*> together = contestants;
  std::erase_if(together, is_apart);
  CaseOutcome outcome = run_together(test_case, together, facilities);
  const bool may_retry =
      contestants.size() > 2 && ours->role == Role::ours && has_passed(outcome.results.front());
  for (std::size_t i = 1; i < contestants.size(); ++i) {
    if (is_apart(contestants[i])) {
      outcome.results.emplace(outcome.results.begin() + static_cast<std::ptrdiff_t>(i));
    } else if (may_retry && !contestants[i]->is_user_code() && lacked_memory(outcome.results[i])) {
      // A rival that did not fit beside the others may fit beside ours alone.
      for (Contestant* contestant : contestants) contestant->worker.stop();
    } else {
      continue;
    }
    CaseOutcome pair = run_together(test_case, {ours, contestants[i]}, facilities);
    outcome.results[i] = std::move(pair.results.back());
    std::ranges::move(pair.comparisons, std::back_inserter(outcome.comparisons));
  }
  return outcome;
}

}  // namespace kingpost
