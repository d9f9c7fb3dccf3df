#include "ops/composite.h"

#include "base/shape.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "ops/decomposition.h"
#include "ops/reference/call.h"

namespace kingpost {

CompositeOp::CompositeOp(std::string_view name, InputTypes inputs, const Attributes& attributes)
    : Op(name, std::move(inputs), attributes) {
  OpCall call{name, body_, {}, attributes};
  for (const std::optional<TensorType>& type : this->inputs()) {
    call.inputs.push_back(type ? body_.input("", *type) : Value());
  }
  for (const Value& result : decompose(call)) {
    // A view of its own, so that each result is written by a node, once.
    body_.output("", reshape(result, result.type().shape));
    add_output(result.type());
  }
}

int64_t CompositeOp::flops() const { return cost_of(Access::data(body_)).flops; }

void CompositeOp::reference(ReferenceCall& call) const {
  const GraphData& body = Access::data(body_);
  std::vector<ReferenceOperand> operands;
  operands.reserve(body.values.size());
  for (const auto& value : body.values) operands.push_back({value.type, value.constant.get()});
  auto next_input = body.inputs.begin();
  for (const ReferenceOperand& input : call.inputs) {
    if (input) operands[*next_input++] = input;
  }
  for (std::size_t i = 0; i < body.outputs.size(); ++i) {
    operands[body.outputs[i].value].computed = call.outputs[i];
  }

  std::vector<std::unique_ptr<ReferenceTensor>> temporaries;
  for (const GraphData::Node& node : body.nodes) {
    ReferenceCall part{call.parallel};
    for (const int value : node.inputs) {
      part.inputs.push_back(value < 0 ? ReferenceOperand{} : operands[value]);
    }
    int64_t elements = 0;
    for (const int value : node.outputs) {
      ReferenceOperand& result = operands[value];
      elements += element_count(result.type.shape);
      if (result.computed == nullptr) {
        temporaries.push_back(std::make_unique<ReferenceTensor>(element_count(result.type.shape)));
        result.computed = temporaries.back().get();
      }
      part.outputs.push_back(result.computed);
    }
    if (elements > 0) node.op->reference(part);
    operands[node.outputs.front()].terms = part.terms;
  }
}

double CompositeOp::reference_scratch(int threads) const {
  double held = 0;
  double most_scratch = 0;
  for (const GraphData::Node& node : Access::data(body_).nodes) {
    for (const TensorType& type : node.op->outputs()) {
      held += static_cast<double>(element_count(type.shape)) * ReferenceTensor::bytes_per_element;
    }
    most_scratch = std::max(most_scratch, node.op->reference_scratch(threads));
  }
  return held + most_scratch;
}

}  // namespace kingpost
