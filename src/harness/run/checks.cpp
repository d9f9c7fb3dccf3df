#include "harness/run/checks.h"

#include <fmt/core.h>

#include <algorithm>

#include "harness/checking/self_test.h"

namespace kingpost {
namespace {

bool any_alive(const std::vector<ImplementationRun*>& runs) {
  return std::ranges::any_of(runs, &ImplementationRun::alive);
}

bool gave_wrong_values(ImplementationRun* run) {
  return run->result().status == Status::incorrect_numerical;
}

/// Returns how many variations counted.
int check_variations(const std::vector<ImplementationRun*>& runs, const CaseContext& context,
                     Oracle& oracle, const DrawTraits& traits) {
  const std::vector<SourcePtr> draw = oracle.draw(0);
  int counted = 0;
  for (const Variation variation :
       {Variation::signs, Variation::larger, Variation::smaller, Variation::offset}) {
    bool counts = false;
    for (const VariedInputs& form : vary(draw, traits.freedoms, variation)) {
      if (!any_alive(runs) || !context.validator.load_variation(form, context.settings.math)) {
        continue;
      }
      for (ImplementationRun* run : runs) run->check_again(form.occasion);
      counts = true;
      // Otherwise it showed only that nothing overflows, and a milder form may show more.
      if (!context.validator.last_expectation().admits_zeros()) break;
    }
    counted += counts ? 1 : 0;
  }
  return counted;
}

SelfTest::Demands demands_on(const Case& test_case, const DrawTraits& traits, bool varies) {
  const auto is_empty = [](const Workload::Input& input) {
    return element_count(input.type.shape) == 0;
  };
  // A sum of nothing is zero, and such a case is there to try just that.
  if (std::ranges::any_of(test_case.workload.inputs, is_empty)) return {false, false};
  return {true, traits.varies && kind_of(test_case).compares_draws(test_case, varies)};
}

}  // namespace

int draws_to_check(const Case& test_case, const Cost& cost, bool timed) {
  const int wanted = std::max(test_case.rule.draws, 1);
  if (!timed) return wanted;
  // `bench` stops at about half a minute of references, and says so; `check` does them all.
  constexpr int64_t affordable_flops = 1'000'000'000'000;
  return static_cast<int>(
      std::clamp<int64_t>(affordable_flops / std::max<int64_t>(cost.flops, 1), 1, wanted));
}

bool tries_variations(const Cost& cost, bool timed, bool has_user_code) {
  constexpr int64_t few_flops = 1'000'000'000;
  constexpr int64_t few_bytes = 16 << 20;
  return has_user_code || !timed ||
         (cost.flops <= few_flops && cost.bytes_read + cost.bytes_written <= few_bytes);
}

void check_runs(const std::vector<ImplementationRun*>& runs, const CaseContext& context,
                Oracle& oracle, const DrawTraits& traits) {
  if (runs.empty()) return;
  const Case& test_case = context.test_case;
  Validator& validator = context.validator;
  validator.load_draw(0);
  for (ImplementationRun* run : runs) run->qualify();
  for (ImplementationRun* run : runs) run->repeat();
  if (!any_alive(runs) && std::ranges::none_of(runs, gave_wrong_values)) return;

  // A rival is shown at its best, on the inputs that the suite asks for.
  std::vector<ImplementationRun*> varied = runs;
  std::erase_if(varied, [](const ImplementationRun* run) {
    return run->is_settled() ||
           (run->implementation().role != Role::ours && !run->implementation().is_user_code());
  });
  const bool varies = tries_variations(context.cost, context.settings.timed, context.guarded);
  SelfTest self_test(demands_on(test_case, traits, varies));
  self_test.observe(validator.last_expectation());
  const bool has_freedom =
      std::ranges::any_of(traits.freedoms, [](Freedom each) { return each != Freedom::fixed; });
  int draws = 1;
  const auto check_next_draw = [&] {
    validator.load_draw(draws++);
    for (ImplementationRun* run : runs) run->check_again(fmt::format("on draw {}", draws));
    self_test.observe(validator.last_expectation());
  };
  // First, so that a kernel which is wrong on any new inputs is not said to fail on a variation.
  try {
    while (!self_test.rejects_zeros() || (!self_test.bites() && any_alive(runs))) {
      check_next_draw();
    }
  } catch (const Failure& failure) {
    // Where the true output is only rounding noise, no result was wrong.
    for (ImplementationRun* run : runs) {
      if (gave_wrong_values(run) && !self_test.rejects_zeros()) {
        run->disqualify(failure.status(), failure.what());
      }
    }
    throw;
  }

  int variations = 0;
  int wanted = draws_to_check(test_case, context.cost, context.settings.timed);
  if (varies && has_freedom && any_alive(varied)) {
    variations = check_variations(varied, context, oracle, traits);
    wanted = std::max(wanted, draws + 1);
  }
  while (draws < wanted && any_alive(runs)) check_next_draw();

  for (ImplementationRun* run : runs) {
    if (!run->alive()) continue;
    std::string& method = run->result().check_method;
    if (test_case.rule.draws > 1) {
      method += fmt::format(", {} of {} draws", std::min(draws, test_case.rule.draws),
                            test_case.rule.draws);
    }
    if (variations > 0 && std::ranges::count(varied, run) > 0) {
      method += fmt::format(", {} variation{}", variations, variations == 1 ? "" : "s");
    }
  }
}

void check_other_gains(const Case& test_case, const std::vector<Implementation*>& implementations,
                       const CaseResources& resources, CaseOutcome& outcome) {
  const auto is_checked = [&](std::size_t i) {
    return implementations[i]->is_user_code() &&
           !implementations[i]->settled.contains(test_case.name) &&
           outcome.results[i].status == Status::passed;
  };
  std::vector<std::size_t> checked;
  for (std::size_t i = 0; i < implementations.size(); ++i) {
    if (is_checked(i)) checked.push_back(i);
  }
  if (checked.empty()) return;

  const Case varied = kind_of(test_case).with_other_gains(test_case);
  Settings untimed = resources.settings;
  untimed.timed = false;
  const std::shared_ptr<Oracle> oracle = oracle_for(varied, resources, /*has_other_gains=*/true);
  StagingArea staging(varied.workload, kind_of(varied).frame_layout(varied), resources.memory);
  Validator validator(varied, *oracle, staging, resources.parallel, resources.dumps);
  const CaseContext context{varied, untimed, cost_of(varied), true,
                            false,  staging, validator,       resources.parallel};
  validator.load_draw(0);
  if (!validator.allows(as_staged, untimed.math)) return;

  for (const std::size_t i : checked) {
    Result trial;
    ImplementationRun run(*implementations[i], trial, context, ClockOwner::worker);
    run.enter();
    run.qualify();
    run.leave();
    if (run.alive()) continue;
    Result& result = outcome.results[i];
    result.status = trial.status;
    result.message = "with gains and biases that are not 1 and 0: " + trial.message;
    result.failure = trial.failure;
    if (result.failure) result.failure->variation = "with gains and biases that are not 1 and 0";
    result.timing.reset();
    std::erase_if(outcome.comparisons, [&](const Comparison& each) {
      return each.subject == result.implementation || each.baseline == result.implementation;
    });
  }
}

}  // namespace kingpost
