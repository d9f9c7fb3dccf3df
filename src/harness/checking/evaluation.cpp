#include "harness/checking/evaluation.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "harness/checking/normwise.h"
#include "runtime/machine.h"

namespace kingpost {
namespace {

/// When each value of a graph is computed and dropped.
class ReferencePlan {
 public:
  explicit ReferencePlan(const GraphData& graph)
      : graph_(graph), live_(live_values(graph)), last_use_(graph.values.size(), -1) {
    for (int index = 0; index < std::ssize(graph.nodes); ++index) {
      const GraphData::Node& node = graph.nodes[index];
      if (std::ranges::none_of(node.outputs, [&](int value) { return live_[value]; })) continue;
      nodes_.push_back(index);
      for (const int value : node.inputs) {
        if (value >= 0) last_use_[value] = index;
      }
    }
    for (const GraphData::Output& output : graph.outputs) last_use_[output.value] = -1;
  }

  const std::vector<int>& nodes() const { return nodes_; }
  bool needed(int value) const { return live_[value]; }
  int64_t count(int value) const { return element_count(graph_.values[value].type.shape); }

  /// The computed values that no later node reads.
  std::vector<int> dropped_after(int node) const {
    std::vector<int> dropped;
    for (const int value : graph_.nodes[node].inputs) {
      if (value < 0 || graph_.values[value].producer < 0 || last_use_[value] != node) continue;
      if (std::ranges::count(dropped, value) == 0) dropped.push_back(value);
    }
    return dropped;
  }

  /// The input whose memory the node's output takes over, or -1.
  int overwritten_by(int index) const {
    const GraphData::Node& node = graph_.nodes[index];
    if (!node.op->reference_in_place()) return -1;
    for (const int value : dropped_after(index)) {
      if (count(value) == count(node.outputs[0])) return value;
    }
    return -1;
  }

 private:
  const GraphData& graph_;
  std::vector<bool> live_;
  std::vector<int> last_use_;
  std::vector<int> nodes_;
};

std::vector<ReferenceOperand> given_operands(const GraphData& graph,
                                             const std::vector<SourcePtr>& inputs) {
  if (inputs.size() != graph.inputs.size()) {
    reject("the reference got {} inputs, but the graph has {}", inputs.size(), graph.inputs.size());
  }
  std::vector<ReferenceOperand> operands;
  operands.reserve(graph.values.size());
  for (const auto& value : graph.values) operands.push_back({value.type, value.constant.get()});
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const GraphData::ValueInfo& info = graph.values[graph.inputs[i]];
    if (!inputs[i] || inputs[i]->type() != info.type) {
      reject("the reference's input {} must be {}", info.name, to_string(info.type));
    }
    operands[graph.inputs[i]].source = inputs[i].get();
  }
  return operands;
}

/// For an output that is simply an input or a constant.
std::shared_ptr<const ReferenceTensor> exact_copy(const ReferenceOperand& operand,
                                                  Parallel& parallel) {
  const int64_t count = element_count(operand.type.shape);
  auto tensor = std::make_shared<const ReferenceTensor>(count);
  ReferenceCall call{parallel, {operand}, {tensor.get()}};
  make_op("reshape", {operand.type}, {{"shape", std::vector{count}}})->reference(call);
  return tensor;
}

}  // namespace

std::vector<WantedOutput> evaluate_in_f64(const Graph& graph, const std::vector<SourcePtr>& inputs,
                                          Parallel& parallel, const Evaluation& evaluation) {
  const GraphData& data = Access::data(graph);
  const ReferencePlan plan(data);
  std::vector<ReferenceOperand> operands = given_operands(data, inputs);
  for (const int value : data.inputs) {
    const bool rounded = evaluation.rounded_inputs && is_float(data.values[value].type.dtype);
    operands[value].source_error = rounded ? f32_roundoff / 2 : 0;
  }
  std::vector<std::shared_ptr<const ReferenceTensor>> tensors(data.values.size());
  for (const int index : plan.nodes()) {
    const GraphData::Node& node = data.nodes[index];
    ReferenceCall call{parallel};
    for (const int value : node.inputs) {
      call.inputs.push_back(value < 0 ? ReferenceOperand{} : operands[value]);
    }
    const int reused = plan.overwritten_by(index);
    for (const int value : node.outputs) {
      if (plan.needed(value)) {
        tensors[value] =
            reused >= 0 ? tensors[reused] : std::make_shared<ReferenceTensor>(plan.count(value));
      }
      call.outputs.push_back(operands[value].computed = tensors[value].get());
    }
    if (std::ranges::any_of(node.outputs, [&](int value) { return plan.count(value) > 0; })) {
      node.op->reference(call);
      if (evaluation.math == Math::fast) allow_inexact_methods(*node.op, call);
      for (const int value : node.outputs) {
        if (evaluation.visit && tensors[value]) {
          evaluation.visit({data.values[value].name, data.values[value].type, tensors[value]});
        }
      }
    }
    operands[node.outputs[0]].terms = call.terms;
    for (const int value : plan.dropped_after(index)) tensors[value].reset();
  }

  std::vector<WantedOutput> outputs;
  for (const auto& [name, value] : data.outputs) {
    if (!tensors[value]) tensors[value] = exact_copy(operands[value], parallel);
    outputs.push_back({name, data.values[value].type, tensors[value]});
  }
  return outputs;
}

int64_t evaluation_bytes(const Graph& graph) {
  const GraphData& data = Access::data(graph);
  const ReferencePlan plan(data);
  // In floating point, so that an absurd case is too large and not an overflow.
  const auto bytes = [&](int value) {
    return value < 0 ? 0
                     : static_cast<double>(plan.count(value)) * ReferenceTensor::bytes_per_element;
  };
  const int threads = usable_threads();
  double held = 0;
  for (const GraphData::Output& output : data.outputs) {
    if (data.values[output.value].producer < 0) held += bytes(output.value);
  }
  double peak = held;
  for (const int index : plan.nodes()) {
    const GraphData::Node& node = data.nodes[index];
    for (const int value : node.outputs) held += plan.needed(value) ? bytes(value) : 0;
    const double extra = node.op->reference_scratch(threads) - bytes(plan.overwritten_by(index));
    peak = std::max(peak, held + extra);
    for (const int value : plan.dropped_after(index)) held -= bytes(value);
  }
  return static_cast<int64_t>(std::min(peak, 0x1p61));
}

}  // namespace kingpost
