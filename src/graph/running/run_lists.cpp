#include "graph/running/run_lists.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "runtime/float_mode.h"

namespace kingpost {
namespace {

/// A run list is small beside the memory that it shares, but lengths may be many.
constexpr std::size_t most_shorter_lists = 8;

/// The length of the first varying input. Staging checks the others against it.
int64_t given_length(const GraphData& graph, std::span<const ConstView> inputs) {
  const int64_t maximum = maximum_length(graph);
  for (std::size_t i = 0; i < std::min(inputs.size(), graph.inputs.size()); ++i) {
    const GraphData::ValueInfo& input = graph.values[graph.inputs[i]];
    const Dims& shape = inputs[i].type.shape;
    if (input.varying_axis < 0 || input.varying_axis >= shape.rank()) continue;
    const int64_t length = shape[input.varying_axis];
    if (length < 1 || length > maximum) {
      reject("run: input {} has a length of {}, but the graph takes 1 to {}", input.name, length,
             maximum);
    }
    return length;
  }
  return maximum;
}

}  // namespace

RunLists::RunLists(std::shared_ptr<Backend> backend, const GraphData& graph,
                   const CompileOptions& options, const KernelChoice& choose,
                   const Checkpoint& checkpoint)
    : backend_(std::move(backend)),
      varying_(maximum_length(graph) != 0 ? graph : GraphData{}),
      options_(options),
      longest_(backend_, make_plan(graph, *backend_, options, choose), nullptr, checkpoint) {
  // A graph that suits only its maximum is better refused now than in some later run.
  if (maximum_length(graph) > 1) at_length(graph, 1);
}

RunList& RunLists::list_for(std::span<const ConstView> inputs) {
  const int64_t length = given_length(varying_, inputs);
  if (length == maximum_length(varying_)) return longest_;
  const auto found = std::ranges::find(shorter_, length, &Shorter::length);
  if (found != shorter_.end()) {
    shorter_.splice(shorter_.begin(), shorter_, found);
  } else {
    Plan plan = make_plan(at_length(varying_, length), *backend_, options_);
    shorter_.push_front({length, std::make_unique<RunList>(backend_, std::move(plan), &longest_)});
    if (shorter_.size() > most_shorter_lists) shorter_.pop_back();
  }
  return *shorter_.front().steps;
}

void RunLists::run(std::span<const ConstView> inputs, std::span<const View> outputs,
                   const Checkpoint& checkpoint) {
  const std::lock_guard turn(backend_->turn());
  const StandardFloatMode mode;
  RunList& steps = list_for(inputs);
  steps.stage(inputs, outputs);
  steps.enqueue(checkpoint);
  steps.collect(outputs);
}

}  // namespace kingpost
