#include "graph/running/step_log.h"

#include <chrono>
#include <utility>

namespace kingpost {
namespace {

thread_local StepLog* latest_log = nullptr;

}  // namespace

StepLog::StepLog(Listener listener)
    : listener_(std::move(listener)), outer_(std::exchange(latest_log, this)) {}

StepLog::~StepLog() { latest_log = outer_; }

StepLog* StepLog::current() { return latest_log; }

int64_t StepLog::now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void StepLog::run(const StepFactsPtr& step, const std::function<double()>& timed) {
  if (listener_) listener_(step.get());
  const int64_t start = now_ns();
  add(step, start, timed());
  if (listener_) listener_(nullptr);
}

void StepLog::add(const StepFactsPtr& step, int64_t start_ns, double ns) {
  events_.push_back({step.get(), start_ns, ns});
  steps_.push_back(step);
}

}  // namespace kingpost
