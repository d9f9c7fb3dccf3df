#include "harness/session/session.h"

#include <algorithm>
#include <set>

#include "harness/cases/computation.h"
#include "harness/session/estimate.h"
#include "harness/session/resources.h"
#include "harness/session/user_winners.h"

namespace kingpost {

class Session::State {
 public:
  explicit State(const Settings& settings)
      : resources_(settings),
        implementations_(start_implementations(settings_, resources_.memory())),
        user_winners_(settings_, resources_.backend().info(), implementations_) {}

  const std::vector<Implementation>& implementations() const { return implementations_; }
  const Settings& settings() const { return settings_; }
  Ceilings& ceilings() { return resources_.ceilings(); }

  double estimate(const Case& test_case, bool repeated) {
    try {
      return guess_seconds(test_case, taking_part(test_case, repeated), settings_, ceilings());
    } catch (const std::exception&) {
      return 0;  // `run` will report the fault, and at once.
    }
  }

  void take_kernel(const std::string& path, const std::string& flags, bool is_for_models) {
    std::erase_if(implementations_, [](const auto& each) { return each.role == Role::kernel; });
    measured_.clear();
    LaunchOptions options = launch_options(settings_);
    if (!forks_ && path.ends_with(".py")) {
      forks_ = start_fork_server(options, settings_.context.isa, is_for_models);
    }
    options.forks = forks_;
    options.kernel_flags = flags;
    Implementation kernel = start_kernel(path, options, settings_, resources_.memory());
    // The baseline may be an earlier state of the same file.
    if (std::ranges::count(implementations_, kernel.name, &Implementation::name) != 0) {
      kernel.name += " (2)";
    }
    implementations_.push_back(std::move(kernel));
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
      for (Implementation& implementation : implementations_) implementation.worker.stop();
      by_kind_.clear();
      throw;
    }
  }

 private:
  bool has_user_code() const {
    return std::any_of(implementations_.begin(), implementations_.end(),
                       std::mem_fn(&Implementation::is_user_code));
  }

  std::vector<Implementation>& implementations_of(const CaseKind& kind) {
    std::vector<Implementation>& own = by_kind_[kind.traits().name];
    if (own.empty()) own = kind.start_own_implementations(settings_, resources_.memory());
    return own;
  }

  /// Only user code can tell a repeated computation from the first. Ours runs again just to give it
  /// a partner in the rounds.
  std::vector<Implementation*> taking_part(const Case& test_case, bool repeated) {
    std::vector<Implementation*> chosen;
    for (Implementation& implementation : implementations_of(kind_of(test_case))) {
      chosen.push_back(&implementation);
    }
    for (Implementation& implementation : implementations_) {
      const auto has_its_name = [&](const Implementation* one) {
        return one->name == implementation.name;
      };
      if (std::ranges::any_of(chosen, has_its_name)) continue;
      const bool partner = implementation.role == Role::ours && settings_.timed && has_user_code();
      if (!repeated || implementation.is_user_code() || partner) chosen.push_back(&implementation);
    }
    return chosen;
  }

  CaseOutcome run_on(const Case& test_case, const std::vector<Implementation*>& implementations) {
    for (Implementation* implementation : implementations) {
      implementation->set_parameters(user_winners_.parameters(*implementation, test_case),
                                     settings_);
    }
    CaseOutcome outcome = resources_.run(test_case, implementations, has_user_code());
    const bool restarts = kind_of(test_case).traits().restarts_user_kernels;
    for (std::size_t i = 0; i < implementations.size(); ++i) {
      Implementation& each = *implementations[i];
      const bool stays = settings_.stays_warm && each.role != Role::kernel;
      if (stays && outcome.results[i].status == Status::passed) {
        each.settled[test_case.name] = outcome.results[i].route;
      }
      if (restarts && !stays && each.is_user_kernel()) each.worker.stop();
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

  SessionResources resources_;
  const Settings& settings_ = resources_.settings();
  std::shared_ptr<ForkServer> forks_;  // Before the workers, whose keepers it would take with it.
  std::vector<Implementation> implementations_;
  UserWinners user_winners_;
  /// For a case of that kind, each of these stands in for its namesake above.
  std::map<std::string_view, std::vector<Implementation>> by_kind_;
  std::map<std::string, CaseOutcome> measured_;  ///< By `computation_key`.
};

Session::Session(const Settings& settings) : state_(std::make_unique<State>(settings)) {}

Session::~Session() = default;

std::map<std::string, std::string> Session::identities() const {
  std::map<std::string, std::string> digests;
  for (const Implementation& implementation : state_->implementations()) {
    digests[implementation.name] = implementation.identity;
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

void Session::take_kernel(const std::string& path, const std::string& flags, bool is_for_models) {
  state_->take_kernel(path, flags, is_for_models);
}

CaseOutcome Session::run(const Case& test_case) { return state_->run(test_case); }

}  // namespace kingpost
