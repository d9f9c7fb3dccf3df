// Deciding where a stopped process's threads will wake.
#pragma once

#include <sched.h>
#include <sys/types.h>

#include <utility>
#include <vector>

namespace kingpost {

/// When we wake a process, our core is about to be free, but the scheduler cannot know that. It
/// would put two threads on one core, and leave them there for milliseconds. So the first thread is
/// given our core, and the others are moved off it beforehand. All this is advice, and may fail.
class CoreHandover {
 public:
  /// Keeps the other threads off the core. They move when the process next runs.
  explicit CoreHandover(pid_t process);
  CoreHandover(const CoreHandover&) = delete;
  CoreHandover& operator=(const CoreHandover&) = delete;
  ~CoreHandover() { free_other_threads(); }

  /// Frees them again, and confines the first thread to the core. It must undo that when it wakes.
  void complete();

 private:
  void free_other_threads();

  pid_t process_;
  int core_;
  std::vector<std::pair<pid_t, cpu_set_t>> own_cores_;
};

}  // namespace kingpost
