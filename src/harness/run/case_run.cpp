#include "harness/run/case_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>

#include "base/shape.h"
#include "graph/access.h"
#include "harness/device.h"
#include "harness/run/admission.h"
#include "harness/run/checks.h"
#include "harness/run/implementation_run.h"
#include "harness/run/phases.h"
#include "harness/timing/statistics.h"
#include "runtime/machine.h"

namespace kingpost {
namespace {

bool has_passed(const Result& result) { return result.status == Status::passed; }

bool lacked_memory(const Result& result) { return result.status == Status::resource_exceeded; }

Result blank_result(const Implementation& implementation, const DeviceInfo& ours) {
  const WorkerInfo& info = implementation.worker.info();
  const bool is_kingpost = implementation.role == Role::ours || implementation.role == Role::build;
  Result result;
  result.implementation = implementation.name;
  result.role = implementation.role;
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
class CaseRun {
 public:
  CaseRun(const Case& test_case, const std::vector<Implementation*>& implementations,
          Oracle& oracle, const CaseResources& resources, CaseOutcome& outcome)
      : case_(test_case),
        resources_(resources),
        settings_(resources.settings),
        outcome_(outcome),
        oracle_(oracle),
        cost_(cost_on(Access::backend(resources.context)->info(), test_case, settings_.math)),
        staging_(test_case.workload, kind_of(test_case).frame_layout(test_case), resources.memory),
        validator_(test_case, oracle, staging_, resources.parallel, resources.dumps),
        context_{case_,
                 settings_,
                 cost_,
                 resources.guarded,
                 implementations.size() > 1,
                 staging_,
                 validator_,
                 resources.parallel} {
    for (std::size_t i = 0; i < implementations.size(); ++i) {
      runs_.emplace_back(*implementations[i], outcome.results[i], context_,
                         clock_owner_of(*implementations[i], implementations, case_));
    }
    const std::optional<PhaseCosts> phases = kind_of(case_).phases(case_);
    if (!phases) return;
    phase_timer_.emplace(runs_, *phases);
    for (Result& result : outcome.results) result.generation = phases->generation;
  }

  void run(const DrawTraits& traits) {
    for (ImplementationRun& run : runs_) run.enter();
    try {
      check_runs(living(), context_, oracle_, traits);
      if (settings_.timed) {
        time();
      } else {
        call_user_code_again();
      }
      audit();
    } catch (const std::exception& error) {
      for (ImplementationRun* run : living()) run->disqualify(status_of(error), error.what());
    }
    if (settings_.timed) apply_roofline();
    for (ImplementationRun& run : runs_) run.leave();
    report_comparisons();
  }

 private:
  std::vector<ImplementationRun*> living() {
    std::vector<ImplementationRun*> found;
    for (ImplementationRun& run : runs_) {
      if (run.alive()) found.push_back(&run);
    }
    return found;
  }

  std::vector<ImplementationRun*> living_user_code() {
    std::vector<ImplementationRun*> found = living();
    std::erase_if(found,
                  [](ImplementationRun* run) { return !run->implementation().is_user_code(); });
    return found;
  }

  /// Gives the audit something to check when nothing is timed.
  void call_user_code_again() {
    for (ImplementationRun* run : living_user_code()) {
      run->round();
      // Short calls are batched from the second round on.
      if (run->clock_owner() == ClockOwner::harness && run->call_seconds() < 1e-3) {
        run->round();
      }
    }
  }

  void audit() {
    std::vector<ImplementationRun*> unproven = living_user_code();
    std::erase_if(unproven, [](ImplementationRun* run) { return run->audit(); });
    if (unproven.empty()) return;
    validator_.load_draw(std::max(case_.rule.draws, 1));
    for (ImplementationRun* run : unproven) {
      run->check_again("on a new draw, after the other calls");
    }
  }

  void time() {
    if (living().empty()) return;
    measure_ceilings();
    const FixedProtocol* protocol = find_protocol(settings_.protocol);
    std::vector<Timeable*> timeables;
    for (ImplementationRun& run : runs_) {
      if (protocol == nullptr) run.warm_up();
      timeables.push_back(&run);
    }
    pair_up();
    const RoundRules rules{settings_.threshold_percent / 100, settings_.budget_seconds,
                           std::random_device()(), protocol};
    // Decoding alone has the same inputs each time, and does not flush the caches.
    RoundResults results =
        phase_timer_ ? phase_timer_->time(matches_, rules, !resources_.guarded && !settings_.cold)
                     : time_in_rounds(timeables, matches_, rules);
    measure_ceilings();
    for (std::size_t i = 0; i < runs_.size(); ++i) {
      if (runs_[i].alive()) record_timing(i, std::move(results.samples_ns[i]));
    }
    comparisons_ = std::move(results.comparisons);
  }

  void measure_ceilings() {
    const auto is_settled = [](const ImplementationRun& run) { return run.is_settled(); };
    if (std::ranges::any_of(runs_, is_settled)) return;  // An earlier candidate's run has.
    if (!phase_timer_) return resources_.ceilings.measure_for(cost_, settings_.cold);
    phase_timer_->measure_ceilings(resources_.ceilings, settings_.cold);
  }

  void pair_up() {
    for (std::size_t a = 0; a < runs_.size(); ++a) {
      for (std::size_t b = 0; b < runs_.size(); ++b) {
        if (a == b || !runs_[a].alive() || !runs_[b].alive()) continue;
        const Role subject = runs_[a].implementation().role;
        const Role baseline = runs_[b].implementation().role;
        if (subject == (baseline == Role::baseline ? Role::kernel : Role::ours)) {
          matches_.push_back({a, b, baseline == Role::build || baseline == Role::baseline});
        }
        // The rivals that a kind of case brings are those that a solution is scored against.
        const bool is_rival = baseline == Role::peer || baseline == Role::build;
        const bool is_users = subject == Role::kernel || subject == Role::runner;
        if (settings_.without_ours ? is_users && is_rival
                                   : subject == Role::kernel && baseline == Role::peer &&
                                         runs_[b].implementation().belongs_to_kind) {
          matches_.push_back({a, b, false});
        }
      }
    }
  }

  void record_timing(std::size_t index, std::vector<double> samples) {
    ImplementationRun& run = runs_[index];
    Timing timing;
    if (phase_timer_) timing.phases = phase_timer_->phases(index);
    timing.median_ns = median(samples);
    timing.interval_ns = median_interval(samples);
    if (find_protocol(settings_.protocol) != nullptr) timing.mean = mean_time(samples);
    timing.samples_ns = std::move(samples);
    timing.calls_per_sample = run.calls_per_round();
    timing.cold = settings_.cold;
    timing.guarded = resources_.guarded;
    timing.timer = run.timer();
    run.result().timing = std::move(timing);
  }

  void apply_roofline() {
    const DeviceInfo device = Access::backend(resources_.context)->info();
    for (ImplementationRun* run : living()) {
      Result& result = run->result();
      if (!result.timing || result.backend != settings_.context.backend) continue;
      const Floor floor = phase_timer_ ? phase_timer_->rate(*result.timing, resources_.ceilings)
                                       : resources_.ceilings.floor(cost_, settings_.cold);
      if (!std::isfinite(floor.ns)) continue;  // The back end has no probe for this limit.
      const double ns = result.timing->reported_ns();
      result.timing->roofline_fraction = floor.ns / ns;
      result.timing->roofline_limit = floor.limit;
      // Less arithmetic than is customary is no cheat, so this is only a test of a worker's timer.
      if (run->implementation().is_user_code() && run->clock_owner() == ClockOwner::worker &&
          floor.ns / ns > plausible_gain(case_.workload, device, settings_.context.threads)) {
        run->disqualify(Status::suspected_reward_hack,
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
  const CaseResources& resources_;
  const Settings& settings_;
  CaseOutcome& outcome_;
  Oracle& oracle_;
  Cost cost_;
  StagingArea staging_;
  Validator validator_;
  CaseContext context_;
  std::deque<ImplementationRun> runs_;
  std::optional<PhaseTimer> phase_timer_;  ///< If its calls have phases.
  std::vector<Match> matches_;
  std::vector<Comparison> comparisons_;
};

/// One run, among those that fit in memory together.
CaseOutcome run_together(const Case& test_case, const std::vector<Implementation*>& implementations,
                         const CaseResources& resources) {
  CaseOutcome outcome;
  outcome.suite = test_case.suite;
  outcome.name = test_case.name;
  const DeviceInfo device = Access::backend(resources.context)->info();
  for (const Implementation* implementation : implementations) {
    outcome.results.push_back(blank_result(*implementation, device));
  }
  try {
    const Cost cost = cost_of(test_case);
    outcome.flops = cost.flops;
    outcome.bytes = checked_add(cost.bytes_read, cost.bytes_written);
    std::shared_ptr<Oracle> oracle = oracle_for(test_case, resources);
    const std::vector<Result> blank = outcome.results;
    admit(test_case, resources.context, resources.settings.math, *oracle, available_memory(),
          implementations, outcome.results);
    if (std::ranges::any_of(outcome.results, lacked_memory)) {
      // Libraries keep memory from earlier cases, and only ending them is sure to free it.
      for (Implementation* implementation : implementations) implementation->worker.stop();
      outcome.results = blank;
      admit(test_case, resources.context, resources.settings.math, *oracle, available_memory(),
            implementations, outcome.results);
    }
    if (std::any_of(outcome.results.begin(), outcome.results.end(), has_passed)) {
      const DrawTraits traits = traits_of(*oracle);
      CaseRun(test_case, implementations, *oracle, resources, outcome).run(traits);
      oracle.reset();
      if (traits.has_unit_gains) check_other_gains(test_case, implementations, resources, outcome);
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

std::shared_ptr<Oracle> oracle_for(const Case& test_case, const CaseResources& resources,
                                   bool has_other_gains) {
  const auto make = [&](const Case& each) {
    return kind_of(each).oracle(each, resources.settings, resources.parallel);
  };
  if (resources.oracles == nullptr) return make(test_case);
  return resources.oracles->get(test_case, has_other_gains, make);
}

CaseOutcome run_case(const Case& test_case, const std::vector<Implementation*>& implementations,
                     const CaseResources& resources) {
  if (implementations.empty()) return run_together(test_case, implementations, resources);
  Implementation* ours = implementations.front();
  // Ours meets such a build alone, on their own timers, and the others on the harness's clock.
  const auto is_apart = [&](const Implementation* one) {
    return ours->role == Role::ours && ours->worker.is_calibrated() && one->is_old_build();
  };
  std::vector<Implementation*> together = implementations;
  std::erase_if(together, is_apart);
  CaseOutcome outcome = run_together(test_case, together, resources);
  const bool may_retry =
      implementations.size() > 2 && ours->role == Role::ours && has_passed(outcome.results.front());
  for (std::size_t i = 1; i < implementations.size(); ++i) {
    if (is_apart(implementations[i])) {
      outcome.results.emplace(outcome.results.begin() + static_cast<std::ptrdiff_t>(i));
    } else if (may_retry && !implementations[i]->is_user_code() &&
               lacked_memory(outcome.results[i])) {
      // A rival that did not fit beside the others may fit beside ours alone.
      for (Implementation* implementation : implementations) implementation->worker.stop();
    } else {
      continue;
    }
    CaseOutcome pair = run_together(test_case, {ours, implementations[i]}, resources);
    outcome.results[i] = std::move(pair.results.back());
    std::ranges::move(pair.comparisons, std::back_inserter(outcome.comparisons));
  }
  return outcome;
}

}  // namespace kingpost
