#pragma once

#include <memory>

#include "base/parallel.h"

namespace kingpost {

/// Threads that spin for a moment after each loop, so that the next starts within a microsecond,
/// and then sleep. The caller takes part as thread 0. One loop runs at a time.
///
/// Each thread starts on its own contiguous share of the items, so that repeated runs find their
/// data in the same cache, and then takes what the others have not started. A loop never waits for
/// a thread that is asleep or has lost its core without having taken an item.
class ThreadPool final : public Parallel {
 public:
  /// 0 means `usable_threads()`. The threads start with the first loop that can use them.
  explicit ThreadPool(int threads = 0);
  ~ThreadPool() override;

  int threads() const override { return threads_; }
  void for_each(int64_t count, LoopBody body) override { for_each(count, body, threads_); }
  /// The same on only the first `active` threads.
  void for_each(int64_t count, LoopBody body, int active);

  /// Starts the threads now, so that no later loop allocates.
  void start();

  /// Leaves every later loop to `other`, which has as many threads.
  void delegate_to(std::shared_ptr<Parallel> other) { delegate_ = std::move(other); }

 private:
  std::shared_ptr<Parallel> delegate_;
  class Crew;
  int threads_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace kingpost
