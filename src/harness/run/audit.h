#pragma once

#include <cstddef>
#include <random>
#include <span>
#include <vector>

#include "harness/run/staging_area.h"

namespace kingpost {

/// Evidence about a user's timed calls. Which calls are checked is decided after they return, so no
/// kernel can know: the fastest, since no reported time is below it; the fastest that was timed
/// alone, since that decides whether calls are batched; and others at random.
class Audit {
 public:
  struct Call {
    CallInputs call_inputs{};
    int64_t number = 0;  ///< From 1.
    double ns = 0;
    std::vector<std::byte> output_bytes{};
  };

  explicit Audit(int random_calls) : random_calls_(random_calls) {}

  void observe_call(const CallInputs& call_inputs, double ns, bool batched,
                    std::span<const std::byte> output_bytes);
  /// The calls to check, each once.
  std::vector<const Call*> calls() const;
  int64_t calls_seen() const { return seen_; }

  /// For a worker with a timer of its own: notes what a request's calls are said to have taken, and
  /// what the harness saw it take. `bytes_moved` is what the worker had to copy or flush meanwhile.
  void observe_request(double reported_ns, double wall_ns, int64_t bytes_moved);
  /// Throws `suspected_reward_hack` if the two clocks disagree. Another device may spend any time
  /// outside its timer, so only a worker on the host is held to the lower limit.
  void check_clock(bool on_host) const;

 private:
  int random_calls_;
  std::mt19937_64 random_{std::random_device()()};
  int64_t seen_ = 0;
  Call fastest_alone_;
  Call fastest_batched_;
  std::vector<Call> sampled_;

  int requests_ = 0;
  int requests_far_longer_ = 0;
  double reported_ns_ = 0;
  double wall_ns_ = 0;
};

}  // namespace kingpost
