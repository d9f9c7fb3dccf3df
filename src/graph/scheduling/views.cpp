#include "graph/scheduling/views.h"

#include "base/shape.h"
#include "ops/model_parts/quantized.h"
#include "ops/primitives/view.h"

namespace kingpost {

Views::Views(const GraphData& graph)
    : graph_(graph), may_pack_(graph.values.size(), maximum_length(graph) == 0) {
  for (const GraphData::Node& node : graph.nodes) {
    if (dynamic_cast<const MatmulQuantizedOp*>(node.op.get()) == nullptr &&
        dynamic_cast<const LookupQuantizedOp*>(node.op.get()) == nullptr) {
      continue;
    }
    for (const int input : node.inputs) {
      if (input >= 0) may_pack_[input] = true;
    }
  }
  for (const GraphData::ValueInfo& value : graph.values) {
    current_.push_back({{dense_strides(value.type.shape)}, static_cast<int>(current_.size())});
  }
  origin_ = current_;
}

bool Views::absorb(const GraphData::Node& node) {
  const auto* view = dynamic_cast<const ViewOp*>(node.op.get());
  if (view == nullptr) return false;
  const int input = node.inputs.front();
  const auto composed = [&] {
    return compose(view->outputs()[0].shape, view->layout(), view->input(0).shape, current_[input]);
  };
  if (!composed()) materialise(input);
  const int output = node.outputs.front();
  origin_[output] = current_[output] = {composed().value(), current_[input].storage};
  return true;
}

void Views::alias(const GraphData::Node& update) {
  const int output = update.outputs.front();
  origin_[output] = current_[output] = current_[update.inputs.front()];
}

void Views::materialise(int value) {
  if (!is_whole(value)) current_[value] = {{dense_strides(graph_.values[value].type.shape)}, value};
}

bool Views::is_whole(int value) const {
  const Dims& shape = graph_.values[value].type.shape;
  const Place& place = current_[value];
  return is_dense(shape, place.strides) &&
         element_count(shape) == element_count(graph_.values[place.storage].type.shape);
}

Operand Views::operand(const TensorType& type, const Place& place) const {
  const GraphData::ValueInfo& storage = graph_.values[place.storage];
  const bool packs = may_pack_[place.storage] &&
                     element_count(type.shape) == element_count(storage.type.shape) &&
                     is_permutation(type.shape, place.strides);
  return {type, place.strides, packs ? storage.constant : nullptr, place.offset};
}

}  // namespace kingpost
