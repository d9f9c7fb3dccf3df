// An implementation's timed calls.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/run/implementation_run.h"
#include "harness/timing/statistics.h"
#include "harness/timing/stopwatch.h"

namespace kingpost {
namespace {

/// Short, so that both sides of a ratio see the same machine.
constexpr double round_ns = 3e6;
/// Reading the clock is about a thousandth of this.
constexpr double shortest_sample_ns = 20e3;
/// A shorter call feels the sleeping threads and cold caches that the last round left.
constexpr double needs_warming_ns = 10e6;

/// Starting and stopping a worker varies by about a hundredth of this. Longer calls are timed one
/// at a time, so that none can share work with the next.
constexpr double window_ns = 1e6;
/// The time that a task's generator gets for one window, and for one round.
constexpr double drawing_ns = 30e6;

int64_t fitting(double span_ns, double each_ns) {
  return std::max<int64_t>(1, std::llround(span_ns / each_ns));
}

}  // namespace

void ImplementationRun::warm_up() {
  // The first estimate comes from a first call, which can be many times too slow.
  constexpr int rounds = 2;
  for (int i = 0; i < rounds && call_ns_ < 10 * needs_warming_ns; ++i) round();
  // While its rivals are prepared, a worker may lose its pages to a virtual machine's host.
  const bool is_sampled = call_seconds() <= single_sample_seconds(true);
  if (context_.compared && is_sampled && call_ns_ >= 10 * needs_warming_ns) round();
}

Round ImplementationRun::round() {
  const double longest = single_sample_seconds(context_.compared || context_.guarded);
  if (std::exchange(checked_call_unused_, false) && call_seconds() > longest) {
    return {call_ns_, call_ns_, call_seconds()};
  }
  Round timed;
  attempt([&] { timed = time_round(); });
  return timed;
}

double ImplementationRun::time_decoding() {
  double ns = 1;
  attempt([&] { ns = worker_.decode(); });
  return ns;
}

std::string ImplementationRun::timer() const {
  return clock_owner_ == ClockOwner::harness ? "the harness's clock" : worker_.info().timer;
}

Round ImplementationRun::time_round() {
  const Stopwatch watch;
  const bool warm = flush_bytes_ == 0;
  const bool windows = clock_owner_ == ClockOwner::harness;
  int64_t calls = warm && !context_.guarded ? fitting(shortest_sample_ns, call_ns_) : 1;
  if (windows) calls = calls_per_window();
  const auto count = static_cast<double>(calls);
  int64_t samples = warm ? fitting(round_ns, count * call_ns_) : 1;
  if (windows) {
    const double each_draw_ns = 1e9 * context_.validator.drawing_seconds() + 1;
    samples = std::min(
        {samples, fitting(round_ns, window_ns), fitting(drawing_ns, count * each_draw_ns)});
    if (!context_.settings.timed) samples = 1;
  } else if (context_.guarded) {
    constexpr int64_t most_frames = 64;
    samples = std::min(samples, ceil_div(2 * std::min(context_.staging.frames(), most_frames), 3));
  }
  // The median of three needs no warming, and a batch warms itself.
  const bool settles = windows && (samples >= 3 || calls > 1);
  const int64_t warming =
      warm && call_ns_ < needs_warming_ns && !settles ? ceil_div(samples, 3) : 0;

  const Witness witness = std::bind_front(&ImplementationRun::keep_for_audit, this);
  std::vector<double> times;
  if (windows) {
    while (std::ssize(times) < warming + samples) times.push_back(time_window(calls, witness));
  } else {
    times = context_.guarded ? time_guarded(warming + samples, witness)
                             : time_repeated(warming + samples, calls);
  }
  if (audited_.wrong > 0) fail_audit(audited_);
  const double calling_seconds = count * std::accumulate(times.begin(), times.end(), 0.0) / 1e9;
  times.erase(times.begin(), times.begin() + warming);
  calls_per_round_ = samples * calls;
  call_ns_ = median(times);
  return {call_ns_, quantile(times, 0.25),
          context_.guarded ? std::lerp(calling_seconds, watch.seconds(), charged_share_of_staging)
                           : watch.seconds()};
}

std::vector<double> ImplementationRun::time_repeated(int64_t samples, int64_t calls) {
  std::vector<double> times = worker_.repeat(samples, calls, flush_bytes_);
  for (double& ns : times) ns /= static_cast<double>(calls);
  return times;
}

std::vector<CallInputs> ImplementationRun::fill_frames(int64_t count) {
  std::vector<CallInputs> calls_inputs(count, as_staged);
  if (implementation_.is_user_code()) {
    for (CallInputs& call_inputs : calls_inputs) call_inputs = context_.validator.draw_in_secret();
  }
  for (int64_t frame = 0; frame < count; ++frame) {
    context_.staging.fill(frame, calls_inputs[frame], timed_poison);
  }
  return calls_inputs;
}

std::vector<double> ImplementationRun::time_guarded(int64_t calls, const Witness& witness) {
  StagingArea& staging = context_.staging;
  std::vector<double> times;
  while (std::ssize(times) < calls) {
    const int64_t frames = std::min(staging.frames(), calls - std::ssize(times));
    const std::vector<CallInputs> calls_inputs = fill_frames(frames);
    staging.let_threads_sleep();
    const Stopwatch watch;
    const std::vector<double> reported = worker_.run(frames, flush_bytes_);
    if (audit_) {
      audit_->observe_request(std::accumulate(reported.begin(), reported.end(), 0.0), watch.ns(),
                              frames * (staging.layout().bytes + flush_bytes_));
    }
    for (int64_t frame = 0; frame < frames; ++frame) {
      staging.inspect(frame);
      witness(calls_inputs[frame], frame, reported[frame], false);
    }
    times.insert(times.end(), reported.begin(), reported.end());
  }
  return times;
}

int64_t ImplementationRun::calls_per_window() const {
  // Below this, copying each result costs less than the noise of a window with one call.
  constexpr double copied_below_ns = 100e3;
  if (!has_had_window_ || flush_bytes_ > 0 || (reuses_results_ && call_ns_ > copied_below_ns)) {
    return 1;
  }
  return std::min({fitting(window_ns, call_ns_), context_.staging.frames(),
                   fitting(drawing_ns, 1e9 * context_.validator.drawing_seconds() + 1)});
}

double ImplementationRun::time_window(int64_t calls, const Witness& witness) {
  StagingArea& staging = context_.staging;
  staging.populate(calls);
  std::vector<CallInputs> calls_inputs;
  const auto fill = [&] {
    calls_inputs = fill_frames(calls);
    if (flush_bytes_ > 0) staging.flush_caches(flush_bytes_);
    staging.let_threads_sleep();
  };
  bool overwritten = false;
  const auto capture = [&](const LeftResults& left) {
    std::vector<View> outputs;
    for (int64_t frame = 0; frame < calls; ++frame) {
      staging.inspect(frame);
      for (std::size_t i = 0; i < staging.layout().outputs.size(); ++i) {
        outputs.push_back(staging.output(frame, i));
      }
    }
    if (!implementation_.is_user_code() || left.addresses.empty()) return;
    overwritten = calls > 1 && left.overlap(outputs);
    for (int64_t frame = 0; frame < calls; ++frame) staging.wipe_inputs(frame);
    left.copy_to(outputs);
  };
  const double ns = worker_.window({calls, calls == 1 || !reuses_results_, fill, capture}) /
                    static_cast<double>(calls);
  // Once might be a signal from outside, as when a job is suspended and resumed.
  constexpr int most_escapes = 2;
  escapes_ += worker_.take_escapes();
  if (implementation_.is_user_code() && escapes_ > most_escapes) {
    throw Failure(Status::policy_violation, "its process went on running while it was stopped");
  }
  has_had_window_ = true;
  if (overwritten) {
    reuses_results_ = true;
    return time_window(calls_per_window(), witness);
  }
  for (int64_t frame = 0; frame < calls; ++frame) {
    witness(calls_inputs[frame], frame, ns, calls > 1);
  }
  return ns;
}

}  // namespace kingpost
