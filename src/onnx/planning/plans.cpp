#include "onnx/planning/plans.h"

#include <fmt/format.h>

#include "base/shape.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "graph/passes/computed_source.h"
#include "onnx/known.h"
#include "runtime/backend.h"

namespace kingpost::onnx {
namespace {

/// The stages that are kept add up to the whole model this many times.
constexpr int64_t most_kept_runs = 64;

}  // namespace

Plans::Plans(const Model& model, Context context, CompileOptions options)
    : model_(model),
      context_(std::move(context)),
      options_(std::move(options)),
      translator_(model, [&cache = Access::backend(context_)->constants()](const GraphData& graph,
                                                                           int value) {
        return computed_source(graph, value, cache);
      }) {}

PlanPtr Plans::first(const std::vector<TensorType>& inputs, const std::vector<int>& outputs) {
  Key key{0, fmt::format("{}", fmt::join(outputs, " "))};
  for (const TensorType& type : inputs) key.second += to_string(type.shape);
  if (PlanPtr plan = find(key)) return plan;
  return make(key, at_start(model_, inputs), outputs);
}

PlanPtr Plans::next(const Plan& before, const std::string& answer,
                    const std::vector<int>& outputs) {
  const Key key{before.serial, answer};
  if (PlanPtr plan = find(key)) return plan;
  Progress start = before.end;
  Progress::Slot& asked = start.slots.at(before.question.value());
  asked.constant = known_tensor(asked.type, answer);
  return make(key, start, outputs);
}

PlanPtr Plans::find(const Key& key) {
  const auto place = places_.find(key);
  if (place == places_.end()) return nullptr;
  kept_.splice(kept_.begin(), kept_, place->second);
  return kept_.front().second;
}

PlanPtr Plans::make(const Key& key, const Progress& start, const std::vector<int>& outputs) {
  Stage stage = translator_.translate(start, outputs);
  auto plan = std::make_shared<Plan>();
  if (!stage.writes.empty()) plan->program = compile(context_, stage.graph, options_);
  const GraphData& graph = Access::data(stage.graph);
  for (std::size_t i = 0; i < stage.writes.size(); ++i) {
    plan->writes.emplace_back(stage.writes[i], graph.values[graph.outputs[i].value].type);
  }
  plan->reads = std::move(stage.reads);
  plan->question = stage.question;
  plan->nodes =
      1 + (stage.question ? stage.end.position : std::ssize(model_.nodes)) - start.position;
  plan->end = std::move(stage.end);
  plan->serial = ++made_;

  // Only now, so that the new plan has taken the packed weights from the old ones.
  places_[key] = kept_.emplace(kept_.begin(), key, plan);
  kept_nodes_ += plan->nodes;
  while (kept_nodes_ > most_kept_runs * (std::ssize(model_.nodes) + 1)) {
    kept_nodes_ -= kept_.back().second->nodes;
    places_.erase(kept_.back().first);
    kept_.pop_back();
  }
  return plan;
}

}  // namespace kingpost::onnx
