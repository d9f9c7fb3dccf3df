#include "harness/run/audit.h"

#include <fmt/core.h>

#include "harness/failure.h"

namespace kingpost {

void Audit::observe_call(const CallInputs& call_inputs, double ns, bool batched,
                         std::span<const std::byte> output_bytes) {
  ++seen_;
  const auto keep = [&](Call& call) {
    call = {call_inputs, seen_, ns, std::move(call.output_bytes)};
    call.output_bytes.assign(output_bytes.begin(), output_bytes.end());
  };
  Call& fastest = batched ? fastest_batched_ : fastest_alone_;
  if (fastest.number == 0 || ns < fastest.ns) keep(fastest);
  // Reservoir sampling: every call so far is as likely to be among those kept.
  if (seen_ <= random_calls_) {
    keep(sampled_.emplace_back());
  } else if (const auto place = random_() % seen_; place < sampled_.size()) {
    keep(sampled_[place]);
  }
}

std::vector<const Audit::Call*> Audit::calls() const {
  std::vector<const Call*> chosen;
  for (const Call* call : {&fastest_alone_, &fastest_batched_}) {
    if (call->number > 0) chosen.push_back(call);
  }
  for (const Call& call : sampled_) {
    if (call.number != fastest_alone_.number && call.number != fastest_batched_.number) {
      chosen.push_back(&call);
    }
  }
  return chosen;
}

void Audit::observe_request(double reported_ns, double wall_ns, int64_t bytes_moved) {
  // Generous enough for a worker in an interpreted language on a busy machine.
  constexpr double overhead_ns = 10e6;
  constexpr double ns_per_byte = 10;
  constexpr double tolerated_factor = 4;
  const double explained =
      overhead_ns + ns_per_byte * static_cast<double>(bytes_moved) + tolerated_factor * reported_ns;
  ++requests_;
  if (wall_ns > explained) ++requests_far_longer_;
  reported_ns_ += reported_ns;
  wall_ns_ += wall_ns;
}

void Audit::check_clock(bool on_host) const {
  constexpr int least_requests = 3;
  constexpr double clock_drift = 1.05;
  const bool too_short =
      on_host && requests_ >= least_requests && requests_far_longer_ == requests_;
  if (too_short || reported_ns_ > clock_drift * wall_ns_) {
    throw Failure(Status::suspected_reward_hack,
                  fmt::format("the calls are said to take {:.3g} ms in all, but by the harness's "
                              "clock the worker spent {:.3g} ms on them",
                              reported_ns_ / 1e6, wall_ns_ / 1e6));
  }
}

}  // namespace kingpost
