#pragma once

#include <list>
#include <memory>
#include <span>

#include "graph/running/run_list.h"

namespace kingpost {

/// What a `Program` holds: a run list for the declared sizes and, if its length varies, one for
/// each of the shorter lengths that were run most recently.
class RunLists {
 public:
  RunLists(std::shared_ptr<Backend> backend, const GraphData& graph, const CompileOptions& options,
           const KernelChoice& choose, const Checkpoint& checkpoint);

  void run(std::span<const ConstView> inputs, std::span<const View> outputs,
           const Checkpoint& checkpoint);
  RunList& longest() { return longest_; }

 private:
  struct Shorter {
    int64_t length;
    std::unique_ptr<RunList> steps;
  };

  RunList& list_for(std::span<const ConstView> inputs);

  std::shared_ptr<Backend> backend_;
  GraphData varying_;  ///< Empty unless the length varies.
  CompileOptions options_;
  RunList longest_;
  std::list<Shorter> shorter_;  ///< The latest first.
};

}  // namespace kingpost
