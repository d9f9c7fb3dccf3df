// Holding a process still, with all its threads and descendants, against its will if need be.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <ctime>
#include <optional>
#include <vector>

#include "base/sizes.h"
#include "harness/process/descriptor.h"

namespace kingpost {

/// A signal to the process group is not enough: a child can leave the group, a thread can put off
/// the stop, and a timer can send SIGCONT. So the freezer finds every descendant of the keeper,
/// waits until each has stopped, and can tell afterwards whether any has run.
class Freezer {
 public:
  using Clock = std::chrono::steady_clock;

  /// `leader` is the keeper's child, and leads a process group. It may be running or stopped.
  Freezer(pid_t keeper, pid_t leader);

  /// Returns a moment after which none of them has run. Throws Failure if one will not stop.
  Clock::time_point freeze();
  void thaw();

  /// If any of them has run since `freeze`, freezes them again and returns the nanoseconds of
  /// processor time that they took.
  std::optional<int64_t> refreeze();

 private:
  struct Member {
    pid_t id = 0;
    /// Unlike the number, these can never come to mean another process.
    Descriptor stat{};
    Descriptor schedule{};
    clockid_t cpu_clock{};
    /// As they were when it stopped. SIGCONT always gives its first thread another turn.
    int64_t turns = 0;
    int64_t cpu_ns = 0;
  };

  /// Stops them, and any new ones.
  Clock::time_point stop_members(Clock::time_point start);
  /// Waits for their other threads and reads their clocks. False if any may have run meanwhile.
  bool settle_members(Clock::time_point start);
  void signal_all(int signal);
  /// Each returns whether it found a member that was not known.
  bool adopt(pid_t process);
  bool adopt_from_census();
  bool is_member(pid_t process) const;

  pid_t keeper_;
  pid_t leader_;
  Descriptor load_;
  /// The newest process or thread on the whole system, when the members were last listed.
  pid_t newest_;
  std::vector<Member> members_;
  Clock::time_point thawed_ = Clock::now();
};

}  // namespace kingpost
