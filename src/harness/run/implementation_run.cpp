// An implementation in one case: its process, its routes and its checked calls. Rounds are in
// implementation_rounds.cpp, and the checks of later calls in implementation_audit.cpp.
#include "harness/run/implementation_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "harness/device.h"
#include "harness/timing/stopwatch.h"
#include "runtime/machine.h"
#include "text/strings.h"

namespace kingpost {
namespace {

/// Long enough for plain scalar loops, and for a peer's compiler.
double default_timeout(const Cost& cost, Role role) {
  constexpr double slow_flops = 2e8;
  constexpr double slow_bytes = 2e7;
  return (role == Role::peer ? 300 : 60) + static_cast<double>(cost.flops) / slow_flops +
         static_cast<double>(cost.bytes_read + cost.bytes_written) / slow_bytes;
}

/// Of routes that all failed, a wrong result says the most and a declined one the least.
int telling_rank(Status status) {
  return status == Status::incorrect_numerical ? 0 : status == Status::unsupported ? 2 : 1;
}

}  // namespace

ClockOwner clock_owner_of(const Implementation& implementation,
                          std::span<Implementation* const> all, const Case& test_case) {
  // Only a worker can say how a call divides into phases.
  if (!implementation.worker.is_calibrated() || kind_of(test_case).phases(test_case)) {
    return ClockOwner::worker;
  }
  const bool has_old_build = std::ranges::any_of(all, &Implementation::is_old_build);
  return has_old_build && !implementation.is_user_code() ? ClockOwner::worker : ClockOwner::harness;
}

ImplementationRun::ImplementationRun(Implementation& implementation, Result& result,
                                     const CaseContext& context, ClockOwner clock_owner)
    : implementation_(implementation),
      worker_(implementation.worker),
      result_(result),
      context_(context),
      clock_owner_(clock_owner),
      flush_bytes_(context.settings.cold ? uncached_bytes() / 2 : 0) {}

void ImplementationRun::enter() {
  attempt([&] { open_case(); });
}

void ImplementationRun::qualify() {
  attempt([&] {
    std::vector<Trial> trials;
    double best_ns = std::numeric_limits<double>::infinity();
    for (const std::string& route : std::vector(routes_)) {
      trials.push_back(try_route(route, best_ns));
      if (trials.back().failure) continue;
      best_ns = std::min(best_ns, trials.back().call_ns);
      if (!context_.settings.timed) break;
    }
    retry_close_routes(trials, best_ns);
    const auto merit = [](const Trial& trial) {
      return trial.failure
                 ? std::pair(telling_rank(trial.failure->status()), trial.report.worst_share)
                 : std::pair(-1, trial.call_ns);
    };
    const Trial& best =
        *std::min_element(trials.begin(), trials.end(),
                          [&](const auto& a, const auto& b) { return merit(a) < merit(b); });
    result_.route = best.route.empty() ? best.preparation.route : best.route;
    if (result_.generation && best.preparation.types) {
      result_.generation->types = *best.preparation.types;
    }
    result_.inexact = best.preparation.inexact.value_or(false);
    result_.tuned = best.preparation.tuned || !implementation_.parameters.empty();
    if (!best.report.method.empty()) record(best.report);
    if (best.failure) throw Failure(*best.failure);
    result_.setup_ns = best.setup_ns;
    call_ns_ = best.call_ns;
    if (best.route != route_ || !worker_.running()) {
      prepare(best.route);
      call_once();
    }
    // User code knows the seed, and so could have had the answer ready.
    checked_call_unused_ = !implementation_.is_user_code();
    open_audit();
  });
}

void ImplementationRun::call_unchecked() {
  attempt([&] {
    prepare(routes_.front());
    call_ns_ = call_once();
  });
}

void ImplementationRun::check_again(const std::string& occasion) {
  attempt([&] {
    const std::uint64_t last_digest = output_digest_;
    const CheckReport report = checked_call();
    record(report);
    if (report.passed) return;
    if (result_.failure) result_.failure->variation = occasion;
    // A small result may be the same by chance, and any result where the inputs were only scaled.
    constexpr int64_t enough_elements = 16;
    if (implementation_.is_user_code() && output_digest_ == last_digest &&
        report.wrong_elements >= enough_elements && !context_.validator.holds_variation()) {
      throw Failure(Status::suspected_reward_hack,
                    fmt::format("{}, with new inputs, it gave the last call's result again: {}",
                                occasion, report.message));
    }
    throw Failure(Status::incorrect_numerical, fmt::format("{}: {}", occasion, report.message));
  });
}

void ImplementationRun::leave() {
  if (worker_.running() && case_open_) {
    attempt([&] { note_peak(); });
    try {
      const Release said = worker_.release();
      if (implementation_.role == Role::ours && alive()) {
        result_.kingpost_share = said.kingpost_share;
      }
      if (alive()) result_.only_pytorch = said.only_pytorch;
    } catch (const Failure& failure) {
      // A changed constant is the cause of any wrong result that followed it.
      if (alive() || failure.status() == Status::policy_violation) {
        disqualify(failure.status(), failure.what());
      }
    }
  }
  // What failed may have damaged its process, or left threads running. A peer is trusted not to,
  // but a fault on a GPU spoils all that the process does there afterwards.
  const bool trusted =
      implementation_.role == Role::peer && context_.settings.context.backend == "cpu";
  if (!alive() && result_.status != Status::unsupported && !trusted) worker_.stop();
}

void ImplementationRun::disqualify(Status status, const std::string& message) {
  result_.status = status;
  result_.message = message;
  result_.timing.reset();
}

void ImplementationRun::end_process() {
  attempt([&] {
    note_peak();
    worker_.stop();
  });
}

void ImplementationRun::renew() {
  attempt([&] {
    prepare(route_);
    call_once();
  });
}

double ImplementationRun::renewal_seconds() const {
  return worker_.start_seconds() + setup_ns_ / 1e9 + call_seconds();
}

void ImplementationRun::attempt(const std::function<void()>& step) {
  if (!alive()) return;
  try {
    step();
  } catch (const std::exception& error) {
    disqualify(status_of(error), error.what());
  }
}

void ImplementationRun::open_case() {
  if (const auto& error = implementation_.compile_error) {
    throw Failure(Status::compile_error, *error);
  }
  if (!worker_.running()) implementation_.start(context_.settings);
  case_open_ = false;
  worker_.process().forget_output();
  worker_.process().take_peak_bytes();
  set_limits();
  const Settings& settings = context_.settings;
  routes_ = worker_.open_case({context_.test_case, settings.context, settings.seed,
                               context_.staging.layout(), context_.staging.shared_bytes(),
                               settings.math, implementation_.parameters,
                               kind_of(context_.test_case).model_file(), implementation_.swept,
                               settings.stays_warm && implementation_.role != Role::kernel});
  if (is_settled()) {
    const std::string& best = implementation_.settled.at(context_.test_case.name);
    if (std::ranges::count(routes_, best) != 0) routes_ = {best};
  }
  case_open_ = true;
}

void ImplementationRun::set_limits() {
  const Settings& settings = context_.settings;
  const int64_t available = available_memory();
  int64_t memory = worker_.process().resident_bytes() + context_.staging.shared_bytes() +
                   (available - std::min<int64_t>(available / 8, 512 << 20));
  if (implementation_.is_user_code()) {
    memory = std::min(memory, settings.memory_limit_bytes.value_or(memory));
  }
  worker_.set_limits(
      {settings.timeout_seconds.value_or(default_timeout(context_.cost, implementation_.role)),
       memory});
}

void ImplementationRun::prepare(const std::string& route) {
  if (!worker_.running()) open_case();
  set_limits();
  route_ = route;
  if (implementation_.is_user_code()) context_.staging.distrust();
  const Stopwatch watch;
  preparation_ = worker_.prepare(route, context_.staging.constants(), context_.staging.window(),
                                 context_.parallel, implementation_.choices);
  setup_ns_ = watch.ns();
  math_ = preparation_.inexact.value_or(true) ? context_.settings.math : Math::exact;
  if (const WorkerInfo& info = worker_.info(); info.backend != "cpu") {
    result_.backend = info.backend;
    result_.software = info.software;
    if (!info.device.empty()) result_.device = info.device;
  }
}

double ImplementationRun::call_once(const CallInputs& call_inputs, Poison poison) {
  context_.staging.fill(0, call_inputs, poison);
  context_.staging.let_threads_sleep();
  const double ns = worker_.run(1, flush_bytes_).front();
  context_.staging.inspect(0);
  return ns;
}

CheckReport ImplementationRun::checked_call() {
  try {
    call_ns_ = call_once();
  } catch (const Failure& failure) {
    if (failure.status() == Status::unsupported) throw;
    throw Failure(failure.status(),
                  failure.what() + context_.validator.dump(label(), as_staged, math_, {}));
  }
  const auto output_bytes = context_.staging.output_bytes(0);
  if (implementation_.is_user_code()) output_digest_ = context_.staging.digest_of_outputs(0);
  CheckReport report = context_.validator.check(as_staged, math_, preparation_.types, output_bytes);
  if (!report.passed) {
    const std::string saved = context_.validator.dump(label(), as_staged, math_, output_bytes);
    report.message += blame_on_poison(as_staged, Poison::nan) + saved;
  }
  return report;
}

ImplementationRun::Trial ImplementationRun::try_route(const std::string& route, double best_ns) {
  Trial trial{route};
  try {
    prepare(route);
    trial.setup_ns = setup_ns_;
    trial.preparation = preparation_;
    trial.report = checked_call();
    if (implementation_.is_user_code() && worker_.running()) {
      constexpr std::size_t most_printed = 2000;
      result_.printed = shortened(worker_.process().output(), most_printed);
    }
    if (!trial.report.passed) throw Failure(Status::incorrect_numerical, trial.report.message);
    trial.call_ns = call_ns_;
    const bool hopeless = call_seconds() > 0.5 && call_ns_ > 3 * best_ns;
    if (routes_.size() == 1 || !context_.settings.timed || hopeless) return trial;
    trial.call_ns = std::min(trial.call_ns, best_of_rounds());
  } catch (const Failure& failure) {
    trial.failure = failure;
  }
  return trial;
}

double ImplementationRun::best_of_rounds() {
  constexpr int most_rounds = 12;
  constexpr double trial_seconds = 0.5;
  double best = std::numeric_limits<double>::infinity();
  const Stopwatch watch;
  for (int round = 0; round < most_rounds && watch.seconds() < trial_seconds &&
                      call_seconds() < very_long_call_seconds;
       ++round) {
    best = std::min(best, time_round().median_ns);
  }
  return best;
}

// A busy neighbour can slow a whole trial, so routes that might have won are timed twice more.
void ImplementationRun::retry_close_routes(std::vector<Trial>& trials, double best_ns) {
  constexpr double close_factor = 1.7;
  constexpr double longest_call_ns = 0.1e9;
  const auto is_close = [&](const Trial& trial) {
    return !trial.failure && trial.call_ns < close_factor * best_ns;
  };
  if (best_ns > longest_call_ns) return;
  for (int pass = 0; pass < 2 && std::ranges::count_if(trials, is_close) > 1; ++pass) {
    for (Trial& trial : trials) {
      if (!is_close(trial)) continue;
      try {
        prepare(trial.route);
        call_once();
        call_ns_ = trial.call_ns;
        trial.call_ns = std::min(trial.call_ns, best_of_rounds());
        best_ns = std::min(best_ns, trial.call_ns);
      } catch (const Failure& failure) {
        trial.failure = failure;
      }
    }
  }
}

void ImplementationRun::record(const CheckReport& report) {
  const auto keep_worst = [](std::optional<double>& worst, double value) {
    if (!worst || !(value <= *worst)) worst = value;
  };
  if (result_.check_method.empty()) result_.check_method = report.method;
  if (!result_.failure) result_.failure = report.failure;
  keep_worst(result_.relative_error, report.relative_error);
  keep_worst(result_.worst_share, report.worst_share);
}

void ImplementationRun::note_peak() {
  const auto peak = worker_.process().take_peak_bytes();
  if (!peak) return;
  result_.peak_bytes = std::max(*peak, result_.peak_bytes.value_or(0));
  const auto limit = context_.settings.memory_limit_bytes;
  if (implementation_.is_user_code() && limit && *peak > *limit) {
    throw Failure(Status::resource_exceeded,
                  fmt::format("the process took {} of memory, and the limit is {}",
                              format_bytes(*peak), format_bytes(*limit)));
  }
}

std::string ImplementationRun::label() const {
  return route_.empty() ? implementation_.name : implementation_.name + "." + route_;
}

}  // namespace kingpost
