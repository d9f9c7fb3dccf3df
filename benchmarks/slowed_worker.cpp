// kingpost's worker, made 5% slower by spinning inside its timer. verdicts.py compares a build with
// it, to learn how often a real slowdown of that size is found.
#include <utility>

#include "harness/executors/executors.h"
#include "harness/timing/stopwatch.h"

namespace kingpost {
namespace {

constexpr double slowdown = 1.05;

class SlowedCase final : public Prepared {
 public:
  explicit SlowedCase(std::unique_ptr<Prepared> inner) : inner_(std::move(inner)) {}

  void call(std::span<const ConstView> inputs, std::span<const View> outputs) override {
    inner_->call(inputs, outputs);
  }

  double time(const std::function<void()>& work) override {
    return inner_->time([&] {
      const Stopwatch watch;
      work();
      const double until = slowdown * watch.ns();
      while (watch.ns() < until) {
      }
    });
  }

  bool flush_caches() override { return inner_->flush_caches(); }

 private:
  std::unique_ptr<Prepared> inner_;
};

class SlowedExecutor final : public Executor {
 public:
  WorkerInfo info() const override { return inner_->info(); }

  std::unique_ptr<Prepared> prepare(const Job& job) override {
    return std::make_unique<SlowedCase>(inner_->prepare(job));
  }

 private:
  std::unique_ptr<Executor> inner_ = make_own_executor();
};

}  // namespace
}  // namespace kingpost

int main() {
  kingpost::SlowedExecutor executor;
  return kingpost::serve(executor);
}
