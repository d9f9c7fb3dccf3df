#include "graph/scheduling/step.h"

#include <algorithm>
#include <utility>

#include "graph/scheduling/expression_builder.h"
#include "ops/primitives/elementwise.h"

namespace kingpost {
namespace {

/// The index of such an operand, which is added unless the step has it.
int operand_in(Step& step, const Views& views, const TensorType& type, const Place& place) {
  std::vector<Operand>& operands = step.task.operands;
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (step.reads[i].storage == place.storage && operands[i].type == type &&
        Layout{operands[i].strides, operands[i].offset} == place) {
      return i;
    }
  }
  operands.push_back(views.operand(type, place));
  step.reads.push_back({place.storage});
  return static_cast<int>(operands.size()) - 1;
}

class StepBuilder {
 public:
  StepBuilder(const GraphData& graph, const Views& views, const Group& group)
      : graph_(graph),
        views_(views),
        group_(group),
        nodes_(group.nodes()),
        prologue_(graph, views, adding_operands()),
        epilogue_(graph, views, adding_operands(), group.calls) {}

  std::optional<Step> build(const std::vector<bool>& live) {
    Task& task = step_.task;
    prologue_.will_keep(group_.kept);
    epilogue_.will_keep(group_.kept);
    if (!prologue_.add_nodes(group_.prologue)) return std::nullopt;
    int last = group_.prologue.empty() ? -1 : group_.prologue.back();
    if (group_.before >= 0) task.before = call(group_.before, std::exchange(last, group_.before));
    for (const int node : group_.calls) task.calls.push_back(call(node, last));
    if (!epilogue_.add_nodes(group_.epilogue)) return std::nullopt;
    if (group_.after >= 0) task.after = call(group_.after, nodes_.end()[-2]);
    if (!add_outputs(live) || !stages_fit()) return std::nullopt;
    task.prologue = prologue_.expression();
    task.epilogue = epilogue_.expression();
    for (const int node : nodes_) {
      step_.label += (step_.label.empty() ? "" : " + ") + graph_.nodes[node].op->name();
      step_.add_layer(graph_.nodes[node].layer);
    }
    step_.nodes = std::move(nodes_);
    return std::move(step_);
  }

 private:
  ExpressionBuilder::AddOperand adding_operands() {
    return [this](const TensorType& type, const Place& place) {
      return operand_in(step_, views_, type, place);
    };
  }

  /// `feeder` is the node that gives the first input, or -1 if that comes from memory.
  Call call(int node, int feeder) {
    Call result{graph_.nodes[node].op};
    for (const int value : graph_.nodes[node].inputs) {
      if (value < 0 || (feeder >= 0 && result.inputs.empty())) {
        result.inputs.push_back(-1);
      } else {
        result.inputs.push_back(
            operand_in(step_, views_, graph_.values[value].type, views_.place(value)));
      }
    }
    if (feeder >= 0) {
      // An operator on rows must have the same rows as what it feeds.
      const Dims& given = graph_.nodes[feeder].op->outputs().front().shape;
      is_fed_whole_ =
          is_fed_whole_ && views_.is_whole(graph_.nodes[node].inputs.front()) &&
          (feeder != group_.before || (given.rank() > 0 && result.op->input(0).shape.rank() > 0 &&
                                       given[-1] == result.op->input(0).shape[-1]));
    }
    return result;
  }

  /// No stage may read from memory what another computes, and only an epilogue may reduce.
  bool stages_fit() const {
    const auto is_inside = [&](Binding read) {
      return std::ranges::count(nodes_, graph_.values[read.storage].producer) != 0;
    };
    const auto is_main_result = [&](int node) {
      return element_count(graph_.nodes[node].op->outputs().front().shape) ==
             element_count(epilogue_.expression().shape);
    };
    return is_fed_whole_ && std::ranges::none_of(step_.reads, is_inside) &&
           !prologue_.expression().reduces() &&
           (group_.epilogue.empty() || std::ranges::all_of(group_.calls, is_main_result));
  }

  void add_output(int value, const TensorType& type) {
    step_.task.outputs.emplace_back(type);
    step_.writes.push_back({views_.place(value).storage});
  }

  bool add_outputs(const std::vector<bool>& live) {
    for (const int value : graph_.nodes[nodes_.back()].outputs) {
      TensorType type = graph_.values[value].type;
      if (epilogue_.computes(value)) {
        const bool has_own_shape = group_.calls.empty() || epilogue_.expression().reduces();
        type.shape = has_own_shape ? epilogue_.type_of(value).shape
                                   : step_.task.calls.front().op->outputs().front().shape;
      }
      add_output(value, type);
      if (live[value]) continue;
      step_.task.outputs.back().reset();
      step_.writes.back() = {};
    }
    for (const int value : group_.kept) {
      ExpressionBuilder& stage = prologue_.computes(value) ? prologue_ : epilogue_;
      if (!stage.computes(value)) return false;
      stage.keep(value, static_cast<int>(step_.writes.size()));
      add_output(value, stage.type_of(value));
    }
    return true;
  }

  const GraphData& graph_;
  const Views& views_;
  const Group& group_;
  std::vector<int> nodes_;
  Step step_;
  ExpressionBuilder prologue_, epilogue_;
  bool is_fed_whole_ = true;
};

/// `lowest` is the least offset that the tensor reaches from its element at index 0.
void settle_offset(Binding& binding, int64_t& offset, int64_t lowest, DType dtype,
                   int64_t alignment) {
  const int64_t size = element_size(dtype);
  offset += binding.offset / size;
  binding.offset = (offset + lowest) * size / alignment * alignment;
  offset -= binding.offset / size;
}

}  // namespace

std::vector<int> Group::nodes() const {
  std::vector<int> all = prologue;
  if (before >= 0) all.push_back(before);
  all.insert(all.end(), calls.begin(), calls.end());
  all.insert(all.end(), epilogue.begin(), epilogue.end());
  if (after >= 0) all.push_back(after);
  return all;
}

bool is_term(const GraphData::Node& node) {
  return dynamic_cast<const ElementwiseOp*>(node.op.get()) != nullptr ||
         dynamic_cast<const ReduceOp*>(node.op.get()) != nullptr;
}

Group group_of(const GraphData& graph, int node) {
  return is_term(graph.nodes[node]) ? Group{.epilogue = {node}} : Group{.calls = {node}};
}

void Step::add_layer(const std::string& layer) {
  if (!layer.empty() && std::ranges::count(layers, layer) == 0) layers.push_back(layer);
}

void Step::settle_offsets(int64_t alignment) {
  for (std::size_t i = 0; i < reads.size(); ++i) {
    Operand& operand = task.operands[i];
    settle_offset(reads[i], operand.offset, reach(operand.type.shape, operand.strides).begin,
                  operand.type.dtype, alignment);
  }
  for (std::size_t i = 0; i < writes.size(); ++i) {
    std::optional<Output>& output = task.outputs[i];
    if (output) settle_offset(writes[i], output->offset, 0, output->dtype, alignment);
  }
}

std::optional<Step> make_step(const GraphData& graph, const Views& views,
                              const std::vector<bool>& live, const Group& group) {
  return StepBuilder(graph, views, group).build(live);
}

Step make_copy_step(const GraphData& graph, const Views& views, int value, const Place& from,
                    const Place& to) {
  Step step{{}, {}, {{to.storage}}, "copy"};
  ExpressionBuilder builder(graph, views, [&](const TensorType& type, const Place& place) {
    return operand_in(step, views, type, place);
  });
  builder.add_copy(value, from);
  step.task.epilogue = builder.expression();
  Output& output = *step.task.outputs.emplace_back(graph.values[value].type);
  output.strides = to.strides;
  output.offset = to.offset;
  if (const int producer = graph.values[value].producer; producer >= 0) {
    step.add_layer(graph.nodes[producer].layer);
  }
  return step;
}

}  // namespace kingpost
