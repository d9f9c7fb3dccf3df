// Timing each step of the programs that a thread runs.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/graph_data.h"

namespace kingpost {

struct Plan;

struct StepFacts {
  /// Its operators, as in "matmul + add + gelu".
  std::string label{};
  /// The layer that does most of its work comes first.
  std::vector<std::string> layers{};
  /// Empty for work that kingpost did not do.
  std::string kernel{};
  std::string method{};
  /// All 0 if it depends on the data.
  Cost cost{};
  /// The part of the bytes read that are constants.
  int64_t constant_bytes = 0;
  /// The step alone, on dense inputs. It has no nodes if the step only copies.
  GraphData graph{};

  std::string name() const { return layers.empty() ? label : layers.front(); }
};
using StepFactsPtr = std::shared_ptr<const StepFacts>;

StepFactsPtr facts_of(const Plan& plan, std::size_t index);

/// While one lives, the programs that its thread runs take one step at a time, and report to it.
/// It belongs to a thread and not to a context, since one model may use several of those.
class StepLog {
 public:
  struct Event {
    const StepFacts* step;
    /// By the steady clock.
    int64_t start_ns;
    double ns;
  };
  /// Is called with each step before it runs, and with null after.
  using Listener = std::function<void(const StepFacts*)>;

  explicit StepLog(Listener listener = {});
  StepLog(const StepLog&) = delete;
  StepLog& operator=(const StepLog&) = delete;
  ~StepLog();

  /// This thread's latest, or null.
  static StepLog* current();
  static int64_t now_ns();

  /// `timed` runs the step, and returns its nanoseconds.
  void run(const StepFactsPtr& step, const std::function<double()>& timed);
  void add(const StepFactsPtr& step, int64_t start_ns, double ns);

  const std::vector<Event>& events() const { return events_; }
  /// What keeps their steps alive.
  const std::vector<StepFactsPtr>& steps() const { return steps_; }

 private:
  Listener listener_;
  StepLog* outer_;
  std::vector<Event> events_;
  std::vector<StepFactsPtr> steps_;
};

}  // namespace kingpost
