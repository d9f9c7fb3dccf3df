// Two workers run the same code. The holder has the winners so far, and the challenger has those
// and one candidate. A finalist must beat the holder again, as one build must beat another.
#include "harness/tuning/tuner.h"

#include <algorithm>
#include <utility>

#include "graph/access.h"
#include "harness/cases/computation.h"
#include "harness/cases/graph/graph.h"
#include "harness/session/user_winners.h"
#include "harness/tuning/candidate_trials.h"

namespace kingpost {
namespace {

constexpr double usual_budget_seconds = 10;
/// A case with long calls gets the time of this many, which is about 30 trials.
constexpr double usual_budget_calls = 120;
/// A runner-up gets its chance if the best is found to be wrong after all.
constexpr std::size_t most_confirmations = 3;
/// A stored winner was once confirmed, so it takes more than noise to remove it.
constexpr double clearly_slower = 0.95;

Settings settings_for_trials(Settings settings) {
  settings.timed = true;
  settings.budget_seconds.reset();
  settings.context.tuning.clear();
  return settings;
}

/// The challenger, then the holder, in the roles of two versions of one thing.
std::vector<Implementation> make_twins(Settings settings, int memory) {
  const bool ours = settings.kernels.empty() && settings.runners.empty();
  if (ours) settings.against = {settings.executable};
  if (!settings.kernels.empty()) settings.baseline = settings.kernels.front();
  if (!settings.runners.empty()) settings.runners.push_back(settings.runners.front());
  std::vector<Implementation> twins = start_implementations(settings, memory);
  if (ours) return twins;
  twins.erase(twins.begin());
  twins.front().role = Role::kernel;
  twins.back().role = Role::baseline;
  return twins;
}

Choices with_choice(Choices choices, const std::string& problem, const Choice& choice) {
  choices[problem] = choice;
  return choices;
}

void require_passed(const Result& result) {
  if (result.status != Status::passed) throw Failure(result.status, result.message);
}

bool has_lost(const TuningTrial& trial) {
  const Status status = trial.result.status;
  if (status == Status::passed) return trial.speedup < clearly_slower;
  return status != Status::resource_exceeded && status != Status::timeout;
}

}  // namespace

class Tuner::State {
 public:
  State(const Settings& settings, const TuningFile& earlier, const Sweeps& asked)
      : budget_seconds_(settings.budget_seconds),
        resources_(settings_for_trials(settings)),
        twins_(make_twins(resources_.settings(), resources_.memory())),
        code_(is_ours() ? own_tuning_code() : user_tuning_code(challenger())),
        machine_(tuning_machine(resources_.backend().info())),
        earlier_(earlier.choices(code_, machine_)) {
    if (challenger().macros && !asked.empty()) challenger().macros->require_read(asked);
    for (const auto& [name, values] : asked) challenger().swept.push_back(name);
  }

  TunedCase tune(const Case& test_case, const Sweeps& sweeps) {
    TunedCase tuned{.suite = test_case.suite, .name = test_case.name};
    try {
      throw_if_interrupted();
      require_tunable(test_case);
      if (std::optional<TunedCase> repeated = repeat(test_case)) return *repeated;
      tune_afresh(test_case, sweeps, tuned);
      if (std::string key = computation_key(test_case); !key.empty()) {
        places_.emplace(std::move(key), finished_.size());
      }
      finished_.emplace_back(test_case, tuned);
    } catch (const Interrupted&) {
      stop_workers();
      throw;
    } catch (const std::exception& error) {
      stop_workers();
      tuned.untuned = {};
      tuned.untuned.implementation = challenger().name;
      tuned.untuned.status = status_of(error);
      tuned.untuned.message = error.what();
      tuned.tuned.reset();
      tuned.comparison.reset();
      for (TunedProblem& problem : tuned.problems) {
        problem.winner.reset();
        problem.earlier_winner_lost = false;
      }
    }
    return tuned;
  }

 private:
  /// One case while it is being tuned.
  struct Campaign {
    const Case& test_case;
    Choices untuned{};
    Choices best{};
    /// `best` against `untuned`, if that has been measured.
    std::optional<CaseOutcome> overall{};
  };

  Implementation& challenger() { return twins_.front(); }
  Implementation& holder() { return twins_.back(); }
  bool is_ours() const { return !twins_.front().is_user_code(); }

  void give_choices(Implementation& implementation, const Choices& choices) const {
    if (implementation.is_user_code()) {
      implementation.set_parameters(choices.empty() ? KnobValues{} : choices.begin()->second.knobs,
                                    resources_.settings());
    } else {
      implementation.choices = choices;
    }
  }

  void stop_workers() {
    for (Implementation& twin : twins_) twin.worker.stop();
  }

  void require_tunable(const Case& test_case) const {
    if (test_case.problem) throw Failure(Status::unsupported, test_case.problem->message);
    const KindTraits& traits = kind_of(test_case).traits();
    if (!(is_ours() ? traits.tunes_our_kernels : traits.tunes_user_kernels)) {
      throw Failure(Status::unsupported, "only a graph of kingpost's operators has steps to tune");
    }
  }

  std::optional<TunedCase> repeat(const Case& test_case) const {
    const auto [first, last] = places_.equal_range(computation_key(test_case));
    for (auto place = first; place != last; ++place) {
      const auto& [earlier, findings] = finished_[place->second];
      if (!is_ours() && earlier.parameters != test_case.parameters) continue;
      TunedCase tuned = findings;
      tuned.suite = test_case.suite;
      tuned.name = test_case.name;
      tuned.same_as = earlier.name;
      for (TunedProblem& problem : tuned.problems) inherit(problem);
      return tuned;
    }
    return std::nullopt;
  }

  /// Takes over an earlier case's winner, or its lack of one. Returns false if the problem is new.
  bool inherit(TunedProblem& problem) const {
    for (const auto& [earlier, findings] : finished_) {
      const auto found = std::ranges::find(findings.problems, problem.key, &TunedProblem::key);
      if (found == findings.problems.end()) continue;
      problem = {problem.key, problem.label, found->usual, found->winner, earlier.name};
      return true;
    }
    return false;
  }

  CaseOutcome contest(const Case& test_case, const Choices& tried, const Choices& held) {
    give_choices(challenger(), tried);
    give_choices(holder(), held);
    CaseOutcome outcome = resources_.run(test_case, {&challenger(), &holder()}, !is_ours());
    require_passed(outcome.results.back());
    return outcome;
  }

  Result run_alone(const Case& test_case, const Choices& choices) {
    give_choices(challenger(), choices);
    return resources_.run(test_case, {&challenger()}, !is_ours()).results.front();
  }

  /// Also runs the case untuned.
  std::vector<OpenProblem> open(Campaign& campaign, const Sweeps& sweeps, TunedCase& tuned) {
    const Case& test_case = campaign.test_case;
    const Math math = resources_.settings().math;
    tuned.untuned = run_alone(test_case, {});
    if (is_ours()) {
      require_passed(tuned.untuned);
      return problems_in(graph_of(test_case.workload),
                         Access::backend(resources_.lend(false).context), math, sweeps);
    }
    const std::string problem = user_problem(test_case, math);
    Choice usual{challenger().name};
    if (tuned.untuned.status != Status::passed) {
      for (const auto& [name, values] : sweeps) {
        if (!values.empty()) usual.knobs[name] = values.front();
      }
      campaign.untuned = campaign.best = {{problem, usual}};
      const Result stand_in = run_alone(test_case, campaign.untuned);
      if (stand_in.status == Status::passed) {
        tuned.default_fault = std::exchange(tuned.untuned, stand_in).message;
      } else if (tuned.untuned.status == Status::unsupported) {
        tuned.untuned = stand_in;  // Its fault is the one that stops the search.
      }
    }
    require_passed(tuned.untuned);
    return {{problem, "", 1, parameter_space(usual, sweeps)}};
  }

  void tune_afresh(const Case& test_case, const Sweeps& sweeps, TunedCase& tuned) {
    Campaign campaign{test_case};
    const std::vector<OpenProblem> problems = open(campaign, sweeps, tuned);
    std::vector<std::size_t> pending;
    for (const OpenProblem& each : problems) {
      TunedProblem& problem = tuned.problems.emplace_back(TunedProblem{
          {code_, machine_, each.problem}, each.label, each.space->spelt_out(each.space->usual())});
      if (!inherit(problem) && each.space->has_alternatives()) {
        pending.push_back(tuned.problems.size() - 1);
      }
      if (problem.winner) campaign.best[each.problem] = *problem.winner;
    }

    // The lightest go first, so that the time which they leave goes to those that matter most.
    std::ranges::stable_sort(pending, {}, [&](std::size_t i) { return problems[i].weight; });
    const double call_seconds = tuned.untuned.timing.value_or(Timing{}).median_ns / 1e9;
    double seconds =
        budget_seconds_.value_or(std::max(usual_budget_seconds, usual_budget_calls * call_seconds));
    double weight = 0;
    for (const std::size_t i : pending) weight += problems[i].weight;
    for (const std::size_t i : pending) {
      const SearchSpace& space = *problems[i].space;
      const double share = std::max(seconds, 0.0) * problems[i].weight / weight;
      const std::vector<Choice> finalists = search(campaign, space, share, tuned.problems[i]);
      seconds -= seconds_charged(tuned.problems[i]);
      weight -= problems[i].weight;
      confirm(campaign, finalists, tuned.problems[i]);
    }
    conclude(campaign, tuned);
  }

  /// A hang costs its candidate, and not the others their time.
  static double seconds_charged(const TunedProblem& problem) {
    double seconds = 0;
    for (const TuningTrial& trial : problem.trials) {
      if (trial.result.status != Status::timeout) seconds += trial.seconds;
    }
    return seconds;
  }

  std::vector<Choice> search(const Campaign& campaign, const SearchSpace& space, double seconds,
                             TunedProblem& problem) {
    const std::string& name = problem.key.problem;
    const auto stored = earlier_.find(name);
    const std::optional<Choice> earlier =
        stored == earlier_.end() ? std::nullopt : space.recognise(stored->second);

    give_choices(holder(), campaign.best);
    CandidateTrials trials(campaign.test_case, challenger(), holder(), resources_);
    const auto speed = [&](const Choice& choice, double to_beat) {
      const Choice whole = space.spelt_out(choice);
      give_choices(challenger(), with_choice(campaign.best, name, whole));
      TuningTrial& trial = problem.trials.emplace_back(trials.try_challenger(to_beat));
      trial.choice = whole;
      trial.description = space.describe(choice);
      if (choice == earlier) problem.earlier_winner_lost = has_lost(trial);
      return trial.result.status == Status::passed ? std::optional(trial.speedup) : std::nullopt;
    };
    const auto has_time = [&] {
      return problem.trials.empty() || seconds_charged(problem) < seconds;
    };
    Findings findings = search_choices(space, earlier, {speed, has_time});
    trials.close();

    problem.complete = findings.complete;
    findings.finalists.resize(std::min(findings.finalists.size(), most_confirmations));
    for (Choice& finalist : findings.finalists) finalist = space.spelt_out(finalist);
    return findings.finalists;
  }

  void confirm(Campaign& campaign, const std::vector<Choice>& finalists, TunedProblem& problem) {
    const auto stored = earlier_.find(problem.key.problem);
    for (const Choice& finalist : finalists) {
      const Choices tried = with_choice(campaign.best, problem.key.problem, finalist);
      const CaseOutcome outcome = contest(campaign.test_case, tried, campaign.best);
      problem.confirmations.push_back({finalist, outcome.results.front(), std::nullopt});
      if (outcome.comparisons.empty()) {
        if (stored != earlier_.end() && stored->second == finalist) {
          problem.earlier_winner_lost = has_lost({.result = outcome.results.front()});
        }
        continue;
      }
      problem.confirmations.back().comparison = outcome.comparisons.front();
      if (outcome.comparisons.front().verdict != Verdict::faster) return;
      campaign.overall = campaign.best == campaign.untuned ? std::optional(outcome) : std::nullopt;
      campaign.best = tried;
      problem.winner = finalist;
      return;
    }
  }

  void conclude(const Campaign& campaign, TunedCase& tuned) {
    if (campaign.best == campaign.untuned) {
      if (campaign.untuned.empty()) return;
      // With no entry at all, `bench` could not run the kernel.
      TunedProblem& only = tuned.problems.front();
      if (only.earlier_winner_lost || !earlier_.contains(only.key.problem)) {
        only.winner = only.usual;
      }
      return;
    }
    const CaseOutcome outcome = campaign.overall
                                    ? *campaign.overall
                                    : contest(campaign.test_case, campaign.best, campaign.untuned);
    require_passed(outcome.results.front());
    tuned.tuned = outcome.results.front();
    tuned.untuned = outcome.results.back();
    tuned.untuned.implementation = challenger().name;
    tuned.comparison = outcome.comparisons.at(0);
  }

  std::optional<double> budget_seconds_;
  SessionResources resources_;
  std::vector<Implementation> twins_;
  std::string code_;
  std::string machine_;
  Choices earlier_;
  std::vector<std::pair<Case, TunedCase>> finished_;
  std::multimap<std::string, std::size_t> places_;  ///< In that, by `computation_key`.
};

Tuner::Tuner(const Settings& settings, const TuningFile& earlier, const Sweeps& asked)
    : state_(std::make_unique<State>(settings, earlier, asked)) {}

Tuner::~Tuner() = default;

TunedCase Tuner::tune(const Case& test_case, const Sweeps& sweeps) {
  return state_->tune(test_case, sweeps);
}

}  // namespace kingpost
