#include "harness/session/checks.h"

#include <fmt/core.h>

#include <algorithm>

#include "harness/checking/self_test.h"

namespace kingpost {
namespace {

bool any_alive(const std::vector<Entrant*>& entrants) {
  return std::ranges::any_of(entrants, &Entrant::alive);
}

bool gave_wrong_values(Entrant* entrant) {
  return entrant->result().status == Status::incorrect_numerical;
}

/// Returns how many variations counted.
int check_variations(const std::vector<Entrant*>& entrants, const Venue& venue, Oracle& oracle,
                     const DrawTraits& traits) {
  const std::vector<SourcePtr> draw = oracle.draw(0);
  int counted = 0;
  for (const Variation variation :
       {Variation::signs, Variation::larger, Variation::smaller, Variation::offset}) {
    bool counts = false;
    for (const VariedInputs& form : vary(draw, traits.freedoms, variation)) {
      if (!any_alive(entrants) || !venue.examiner.load_variation(form, venue.settings.math)) {
        continue;
      }
      for (Entrant* entrant : entrants) entrant->check_again(form.occasion);
      counts = true;
      // Otherwise it showed only that nothing overflows, and a milder form may show more.
      if (!venue.examiner.last_expectation().admits_zeros()) break;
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
  if (test_case.task_file) return {true, traits.varies};
  if (test_case.workload.is_llama() || is_projected(test_case)) return {true, false};
  // A large case of one operator is spared the second reference.
  return {true, traits.varies && (varies || test_case.workload.nodes.size() > 1)};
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

void check_entrants(const std::vector<Entrant*>& entrants, const Venue& venue, Oracle& oracle,
                    const DrawTraits& traits) {
  if (entrants.empty()) return;
  const Case& test_case = venue.test_case;
  Examiner& examiner = venue.examiner;
  examiner.load_draw(0);
  for (Entrant* entrant : entrants) entrant->qualify();
  for (Entrant* entrant : entrants) entrant->repeat();
  if (!any_alive(entrants) && std::ranges::none_of(entrants, gave_wrong_values)) return;

  // A rival is shown at its best, on the inputs that the suite asks for.
  std::vector<Entrant*> varied = entrants;
  std::erase_if(varied, [](const Entrant* entrant) {
    return entrant->contestant().role != Role::ours && !entrant->contestant().is_user_code();
  });
  const bool varies = tries_variations(venue.cost, venue.settings.timed, venue.guarded);
  SelfTest self_test(demands_on(test_case, traits, varies));
  self_test.observe(examiner.last_expectation());
  const bool has_freedom =
      std::ranges::any_of(traits.freedoms, [](Freedom each) { return each != Freedom::fixed; });
  int draws = 1;
  const auto check_next_draw = [&] {
    examiner.load_draw(draws++);
    for (Entrant* entrant : entrants) entrant->check_again(fmt::format("on draw {}", draws));
    self_test.observe(examiner.last_expectation());
  };
  // First, so that a kernel which is wrong on any new inputs is not said to fail on a variation.
  try {
    while (!self_test.rejects_zeros() || (!self_test.bites() && any_alive(entrants))) {
      check_next_draw();
    }
  } catch (const Failure& failure) {
    // Where the true output is only rounding noise, no result was wrong.
    for (Entrant* entrant : entrants) {
      if (gave_wrong_values(entrant) && !self_test.rejects_zeros()) {
        entrant->disqualify(failure.status(), failure.what());
      }
    }
    throw;
  }

  int variations = 0;
  int wanted = draws_to_check(test_case, venue.cost, venue.settings.timed);
  if (varies && has_freedom && any_alive(varied)) {
    variations = check_variations(varied, venue, oracle, traits);
    wanted = std::max(wanted, draws + 1);
  }
  while (draws < wanted && any_alive(entrants)) check_next_draw();

  for (Entrant* entrant : entrants) {
    if (!entrant->alive()) continue;
    std::string& method = entrant->result().check_method;
    if (test_case.rule.draws > 1) {
      method += fmt::format(", {} of {} draws", std::min(draws, test_case.rule.draws),
                            test_case.rule.draws);
    }
    if (variations > 0 && std::ranges::count(varied, entrant) > 0) {
      method += fmt::format(", {} variation{}", variations, variations == 1 ? "" : "s");
    }
  }
}

void check_other_gains(const Case& test_case, const std::vector<Contestant*>& contestants,
                       const Facilities& facilities, CaseOutcome& outcome) {
  const auto is_checked = [&](std::size_t i) {
    return contestants[i]->is_user_code() && outcome.results[i].status == Status::passed;
  };
  std::vector<std::size_t> checked;
  for (std::size_t i = 0; i < contestants.size(); ++i) {
    if (is_checked(i)) checked.push_back(i);
  }
  if (checked.empty()) return;

  const Case varied = with_other_gains(test_case);
  Settings untimed = facilities.settings;
  untimed.timed = false;
  const std::unique_ptr<Oracle> oracle = oracle_for(varied, facilities);
  Stage stage(varied.workload, facilities.memory);
  Examiner examiner(varied, *oracle, stage, facilities.parallel, facilities.dumps);
  const Venue venue{varied, untimed, cost_of(varied), true,
                    false,  stage,   examiner,        facilities.parallel};
  examiner.load_draw(0);
  if (!examiner.allows(as_drawn, untimed.math)) return;

  for (const std::size_t i : checked) {
    Result trial;
    Entrant entrant(*contestants[i], trial, venue, Timekeeper::worker);
    entrant.enter();
    entrant.qualify();
    entrant.leave();
    if (entrant.alive()) continue;
    Result& result = outcome.results[i];
    result.status = trial.status;
    result.message = "with gains and biases that are not 1 and 0: " + trial.message;
    result.timing.reset();
    std::erase_if(outcome.comparisons, [&](const Comparison& each) {
      return each.subject == result.implementation || each.baseline == result.implementation;
    });
  }
}

}  // namespace kingpost
