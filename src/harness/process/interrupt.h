// Ctrl-C, SIGTERM and SIGHUP.
#pragma once

#include <functional>
#include <thread>

#include "base/parallel.h"
#include "harness/process/descriptor.h"

namespace kingpost {

/// Thrown after one of those signals. `Session::run` passes it on once its workers are gone.
struct Interrupted {};

/// Makes those signals interrupt a session instead of ending the process. Under nohup, SIGHUP stays
/// ignored.
void catch_interrupts();

void throw_if_interrupted();

/// If KINGPOST_PARENT has the id of the process that started this one, its death becomes a SIGTERM.
/// That is not the default, since a run in the background may well outlast its shell.
void follow_parent();

/// Loops that give up between two items, so that a long reference does not hold up Ctrl-C.
class InterruptibleLoops final : public Parallel {
 public:
  explicit InterruptibleLoops(Parallel& inner) : inner_(inner) {}

  int threads() const override { return inner_.threads(); }
  void for_each(int64_t count, LoopBody body) override;

 private:
  Parallel& inner_;
};

/// For work that may be slow to notice an interrupt, as in one item of a loop or a driver's call.
/// If this object still exists shortly after one, another thread calls `conclude` and ends the
/// process with the status that it returns, and the keepers clean up. So `conclude` must use
/// nothing that the work changes. The destructor does not return once it has begun.
class InterruptDeadline {
 public:
  explicit InterruptDeadline(std::function<int()> conclude);
  InterruptDeadline(const InterruptDeadline&) = delete;
  InterruptDeadline& operator=(const InterruptDeadline&) = delete;
  ~InterruptDeadline();

 private:
  Descriptor done_;
  std::thread watcher_;
};

template <class Work>
auto within_deadline(std::function<int()> conclude, const Work& work) {
  const InterruptDeadline deadline(std::move(conclude));
  return work();
}

}  // namespace kingpost
