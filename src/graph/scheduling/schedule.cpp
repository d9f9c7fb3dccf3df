#include "graph/scheduling/schedule.h"

#include <algorithm>
#include <map>

#include "graph/passes/passes.h"
#include "graph/scheduling/elision.h"
#include "graph/scheduling/fusion.h"
#include "graph/scheduling/layouts.h"
#include "ops/model_parts/update.h"
#include "ops/primitives/concatenate.h"

namespace kingpost {
namespace {

bool stores_nothing(const Step& step) {
  return std::ranges::none_of(step.task.outputs, [](const std::optional<Output>& output) {
    return output && element_count(output->shape) != 0;
  });
}

const ConcatenateOp* as_concatenation(const GraphData::Node& node) {
  return dynamic_cast<const ConcatenateOp*>(node.op.get());
}

class Scheduler {
 public:
  Scheduler(const GraphData& graph, Backend& backend)
      : graph_(graph), backend_(backend), live_(live_values(graph)), views_(graph) {}

  Schedule run(const CompileOptions& options) {
    const GroupFilter supported = [&](const Group& group) {
      return runs_pass(options, "fuse") && is_supported(group);
    };
    for (const Group& group : fuse(graph_, views_, resolve_views(options.fuse), supported)) {
      add_group(group);
    }
    for (int value = 0; value < std::ssize(graph_.values); ++value) {
      if (!views_.is_materialised(value)) continue;
      steps_.emplace(
          graph_.values[value].producer,
          make_copy_step(graph_, views_, value, views_.origin(value), views_.place(value)));
    }

    Schedule schedule{graph_.values, {}, graph_.inputs, {}};
    for (auto& [position, step] : steps_) schedule.steps.push_back(std::move(step));
    place_outputs(schedule);
    std::erase_if(schedule.steps, stores_nothing);
    if (runs_pass(options, "elide_copies")) elide_copies(schedule, backend_);
    if (runs_pass(options, "choose_layouts")) choose_layouts(schedule, backend_);
    for (Step& step : schedule.steps) step.settle_offsets(backend_.offset_alignment());
    return schedule;
  }

 private:
  bool is_supported(const Group& group) const {
    std::optional<Step> step = make_step(graph_, views_, live_, group);
    if (!step || stores_nothing(*step)) return false;
    step->settle_offsets(backend_.offset_alignment());
    return !backend_.candidates(step->task).empty();
  }

  /// The live nodes that compute something. A view that one of them cannot read is materialised.
  std::vector<int> resolve_views(bool are_free) {
    std::vector<int> nodes;
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      const GraphData::Node& node = graph_.nodes[index];
      if (!is_live(node, live_)) continue;
      if (views_.absorb(node)) {
        if (!are_free) views_.materialise(node.outputs.front());
        continue;
      }
      nodes.push_back(index);
      if (is_update(*node.op)) views_.alias(node);
      if (as_concatenation(node) == nullptr) make_readable(index);
    }
    return nodes;
  }

  /// One copy is enough if there is one that will do. Otherwise it makes them in order.
  void make_readable(int node) {
    std::vector<int> strided = graph_.nodes[node].inputs;
    std::erase_if(strided, [&](int value) { return value < 0 || views_.is_whole(value); });
    const Group group = group_of(graph_, node);
    if (strided.empty() || is_supported(group)) return;
    for (const int value : strided) {
      views_.materialise(value);
      if (is_supported(group)) return;
      views_.restore(value);
    }
    for (const int value : strided) {
      if (!is_supported(group)) views_.materialise(value);
    }
  }

  /// A step runs where its last node stood, by when everything that it reads has been written.
  void add_group(const Group& group) {
    const int last = group.nodes().back();
    const GraphData::Node& node = graph_.nodes[last];
    const ConcatenateOp* concatenation = as_concatenation(node);
    if (concatenation == nullptr) {
      steps_.emplace(last, make_step(graph_, views_, live_, group).value());
      return;
    }
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const int part = node.inputs[i];
      Step step = make_copy_step(graph_, views_, part, views_.place(part),
                                 {concatenation->place_of(i), node.outputs.front()});
      step.task.outputs.front()->is_part = node.inputs.size() > 1;
      step.label = "concatenate";
      step.layers.clear();
      step.add_layer(node.layer);
      steps_.emplace(last, std::move(step));
    }
  }

  /// Has each output written straight into the caller's memory, or else copied there.
  void place_outputs(Schedule& schedule) const {
    for (const GraphData::Output& output : graph_.outputs) {
      const TensorType& type = graph_.values[output.value].type;
      const Place& place = views_.place(output.value);
      int storage = place.storage;
      if (!views_.is_whole(output.value) || graph_.values[storage].producer < 0 ||
          std::ranges::count(schedule.outputs, storage) != 0) {
        storage = static_cast<int>(schedule.storages.size());
        schedule.storages.emplace_back();
        schedule.steps.push_back(make_copy_step(graph_, views_, output.value, place,
                                                {{dense_strides(type.shape)}, storage}));
      }
      schedule.storages[storage].name = output.name;
      schedule.storages[storage].type = type;
      schedule.outputs.push_back(storage);
    }
  }

  const GraphData& graph_;
  Backend& backend_;
  std::vector<bool> live_;
  Views views_;
  std::multimap<int, Step> steps_;  ///< By the node in whose place they run.
};

}  // namespace

Schedule make_schedule(GraphData graph, Backend& backend, const CompileOptions& options) {
  Schedule schedule = Scheduler(graph, backend).run(options);
  schedule.nodes = std::move(graph.nodes);
  return schedule;
}

}  // namespace kingpost
