#include "harness/session.h"

#include <algorithm>
#include <set>

#include "harness/computation.h"
#include "harness/session/estimate.h"
#include "harness/session/premises.h"
#include "harness/session/user_winners.h"

namespace kingpost {

class Session::State {
 public:
  explicit State(const Settings& settings)
      : premises_(settings),
        roster_(make_roster(settings_, premises_.memory())),
        user_winners_(settings_, premises_.backend().info(), roster_) {}

  const std::vector<Contestant>& roster() const { return roster_; }
  const Settings& settings() const { return settings_; }
  Ceilings& ceilings() { return premises_.ceilings(); }

  double estimate(const Case& test_case, bool repeated) {
    try {
      return guess_seconds(test_case, taking_part(test_case, repeated), settings_, ceilings());
    } catch (const std::exception&) {
      return 0;  // `run` will report the fault, and at once.
    }
  }

  CaseOutcome run(const Case& test_case) {
    try {
      throw_if_interrupted();
      const std::string key = computation_key(test_case);
      if (const auto first = measured_.find(key); first != measured_.end()) {
        return repeat(first->second, test_case);
      }
      CaseOutcome outcome = run_on(test_case, taking_part(test_case, false));
      if (!key.empty()) measured_.emplace(key, outcome);
      return outcome;
    } catch (const Interrupted&) {
      for (Contestant& contestant : roster_) contestant.worker.stop();
      model_roster_.clear();
      throw;
    }
  }

 private:
  bool has_user_code() const {
    return std::any_of(roster_.begin(), roster_.end(), std::mem_fn(&Contestant::is_user_code));
  }

  /// Only user code can tell a repeated computation from the first. Ours runs again just to give it
  /// a partner in the rounds.
  std::vector<Contestant*> taking_part(const Case& test_case, bool repeated) {
    std::vector<Contestant*> chosen;
    if (test_case.is_model()) {
      if (model_roster_.empty()) model_roster_ = make_model_roster(settings_, premises_.memory());
      for (Contestant& contestant : model_roster_) chosen.push_back(&contestant);
    }
    for (Contestant& contestant : roster_) {
      const auto has_its_name = [&](const Contestant* one) { return one->name == contestant.name; };
      if (std::ranges::any_of(chosen, has_its_name)) continue;
      const bool partner = contestant.role == Role::ours && settings_.timed && has_user_code();
      if (!repeated || contestant.is_user_code() || partner) chosen.push_back(&contestant);
    }
    return chosen;
  }

  CaseOutcome run_on(const Case& test_case, const std::vector<Contestant*>& contestants) {
    for (Contestant* contestant : contestants) {
      contestant->parameters = user_winners_.parameters(*contestant, test_case);
    }
    CaseOutcome outcome = premises_.run(test_case, contestants, has_user_code());
    // A solution's extensions and operators keep their names for as long as its process lasts,
    // and the next one in its folder may use the same.
    for (Contestant* contestant : contestants) {
      const bool is_solution = contestant->is_user_code() && contestant->role != Role::runner;
      if (test_case.is_model() && is_solution) contestant->worker.stop();
    }
    return outcome;
  }

  CaseOutcome repeat(const CaseOutcome& first, const Case& test_case) {
    CaseOutcome outcome = first;
    outcome.suite = test_case.suite;
    outcome.name = test_case.name;
    for (Result& result : outcome.results) result.same_as = first.name;
    if (!has_user_code()) return outcome;

    const CaseOutcome fresh = run_on(test_case, taking_part(test_case, true));
    for (const Result& result : fresh.results) {
      if (result.role == Role::ours) continue;
      std::replace_if(
          outcome.results.begin(), outcome.results.end(),
          [&](const Result& old) { return old.implementation == result.implementation; }, result);
      std::erase_if(outcome.comparisons, [&](const Comparison& old) {
        return old.subject == result.implementation || old.baseline == result.implementation;
      });
    }
    outcome.comparisons.insert(outcome.comparisons.end(), fresh.comparisons.begin(),
                               fresh.comparisons.end());
    return outcome;
  }

  Premises premises_;
  const Settings& settings_ = premises_.settings();
  std::vector<Contestant> roster_;
  UserWinners user_winners_;
  /// For a PyTorch model, each of these stands in for its namesake above.
  std::vector<Contestant> model_roster_;
  std::map<std::string, CaseOutcome> measured_;  ///< By `computation_key`.
};

Session::Session(const Settings& settings) : state_(std::make_unique<State>(settings)) {}

Session::~Session() = default;

std::map<std::string, std::string> Session::identities() const {
  std::map<std::string, std::string> digests;
  for (const Contestant& contestant : state_->roster()) {
    digests[contestant.name] = contestant.identity;
  }
  return digests;
}

bool Session::is_cold() const { return state_->settings().cold; }

std::map<std::string, double> Session::ceilings() const { return state_->ceilings().by_name(); }

void Session::measure_ceilings() { state_->ceilings().measure_all(); }

std::vector<double> Session::estimate_seconds(const std::vector<Case>& cases) {
  std::vector<double> seconds;
  std::set<std::string> seen;
  for (const Case& each : cases) {
    const std::string key = computation_key(each);
    const bool repeated = !key.empty() && !seen.insert(key).second;
    seconds.push_back(each.problem ? 0 : state_->estimate(each, repeated));
  }
  return seconds;
}

CaseOutcome Session::run(const Case& test_case) { return state_->run(test_case); }

}  // namespace kingpost
