// What a profile says of a step, apart from its time.
#include <map>

#include "base/dtype.h"
#include "base/generated.h"
#include "base/shape.h"
#include "graph/plan.h"
#include "graph/running/step_log.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

/// Copies a step's nodes, with the views between them.
class StepCutter {
 public:
  StepCutter(const Schedule& schedule, const Step& step) : schedule_(schedule), step_(step) {}

  GraphData cut() && {
    for (const int node : step_.nodes) copy_node(node);
    if (step_.nodes.empty()) return {};
    for (const int node : step_.nodes) {
      for (const int value : schedule_.nodes[node].outputs) {
        const bool is_read = std::ranges::any_of(part_.nodes, [&](const GraphData::Node& reader) {
          return std::ranges::count(reader.inputs, copies_[value]) != 0;
        });
        const bool is_kept = std::ranges::count(step_.writes, value, &Binding::storage) != 0;
        if (is_kept || (!is_read && value == schedule_.nodes[node].outputs.front())) {
          part_.outputs.push_back({"", copies_[value]});
        }
      }
    }
    return std::move(part_);
  }

 private:
  /// The value that views lead back to.
  int origin_of(int value) const {
    for (int node = 0; (node = schedule_.storages[value].producer) >= 0;) {
      if (dynamic_cast<const ViewOp*>(schedule_.nodes[node].op.get()) == nullptr) break;
      value = schedule_.nodes[node].inputs.front();
    }
    return value;
  }

  int copy_of(int value, const TensorType& type) {
    if (copies_.contains(value)) return copies_[value];
    const GraphData::ValueInfo& origin = schedule_.storages[origin_of(value)];
    const int producer = schedule_.storages[value].producer;
    const bool is_inside = std::ranges::count(step_.nodes, origin.producer) != 0;
    if (producer >= 0 && (is_inside || as_literal(origin.constant) != nullptr ||
                          schedule_.nodes[producer].op->name() == "broadcast_to")) {
      copy_node(producer);
      return copies_[value];
    }
    if (!origin.constant) part_.inputs.push_back(static_cast<int>(part_.values.size()));
    part_.values.push_back({"", type, origin.constant});
    return copies_[value] = static_cast<int>(part_.values.size()) - 1;
  }

  void copy_node(int index) {
    GraphData::Node node = schedule_.nodes[index];
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] >= 0) node.inputs[i] = copy_of(node.inputs[i], node.op->input(i));
    }
    int original = node.outputs.front();
    for (const int output : part_.append(std::move(node)).outputs) copies_[original++] = output;
  }

  const Schedule& schedule_;
  const Step& step_;
  GraphData part_;
  std::map<int, int> copies_;
};

int64_t distinct_bytes(const Operand& operand) {
  int64_t bytes = element_size(operand.type.dtype);
  for (int axis = 0; axis < operand.strides.rank(); ++axis) {
    if (operand.strides[axis] != 0) bytes *= operand.type.shape[axis];
  }
  return std::min(bytes, byte_size(operand.type));
}

void count_cost(const Schedule& schedule, const Step& step, StepFacts& facts) {
  const Task& task = step.task;
  const std::string main = task.calls.empty() ? "" : task.calls.front().op->name();
  // How much of a cache these touch is known only to the run.
  if (main == "update" || (main == "attention" && task.calls.front().inputs[4] >= 0)) return;
  facts.cost = cost_of(facts.graph);
  facts.cost.bytes_read = facts.cost.bytes_written = 0;
  for (const std::optional<Output>& output : task.outputs) {
    if (output) facts.cost.bytes_written += byte_size(*output);
  }
  const bool gathers = main == "take_along_axis" || main == "lookup" || main == "lookup_quantized";
  for (std::size_t i = 0; i < task.operands.size(); ++i) {
    const int64_t bytes =
        std::min(distinct_bytes(task.operands[i]), gathers ? facts.cost.bytes_written : INT64_MAX);
    facts.cost.bytes_read += bytes;
    if (schedule.storages[step.reads[i].storage].constant) facts.constant_bytes += bytes;
  }
}

}  // namespace

StepFactsPtr facts_of(const Plan& plan, std::size_t index) {
  const Step& step = plan.schedule.steps[index];
  auto facts =
      std::make_shared<StepFacts>(StepFacts{.label = step.label,
                                            .layers = step.layers,
                                            .kernel = std::string(plan.kernel_names[index]),
                                            .method = plan.kernels[index]->describe(),
                                            .graph = StepCutter(plan.schedule, step).cut()});
  count_cost(plan.schedule, step, *facts);
  const auto heaviest = std::ranges::max_element(
      step.nodes, {}, [&](int node) { return plan.schedule.nodes[node].op->flops(); });
  if (heaviest != step.nodes.end()) {
    std::stable_partition(
        facts->layers.begin(), facts->layers.end(),
        [&](const std::string& layer) { return layer == plan.schedule.nodes[*heaviest].layer; });
  }
  return facts;
}

}  // namespace kingpost
