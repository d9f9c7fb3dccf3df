#include "kingpost/graph.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "ops/model_parts/update.h"

namespace kingpost {
namespace {

Value add_value(const std::shared_ptr<GraphData>& graph, GraphData::ValueInfo info) {
  graph->values.push_back(std::move(info));
  return Access::value(graph, static_cast<int>(graph->values.size()) - 1);
}

void check_declared_type(const std::string& name, const TensorType& type) {
  try {
    byte_size(type);
  } catch (const Error& error) {
    reject("{}: {}", name, error.what());
  }
}

}  // namespace

TensorType Value::type() const {
  if (!graph_) reject("an empty Value has no type");
  return graph_->values[id_].type;
}

Graph Value::graph() const {
  if (!graph_) reject("an empty Value has no graph");
  return Access::graph(graph_);
}

Graph::Graph() : data_(std::make_shared<GraphData>()) {}

Value Graph::input(const std::string& name, const TensorType& type) {
  check_declared_type(name, type);
  Value value = add_value(data_, {name, type, nullptr, -1});
  data_->inputs.push_back(Access::id(value));
  return value;
}

Value Graph::varying_input(const std::string& name, const TensorType& type, int axis) {
  if (axis < 0 || axis >= type.shape.rank()) {
    reject("input {} has no axis {} to vary (its shape is {})", name, axis, to_string(type.shape));
  }
  const int64_t maximum = maximum_length(*data_);
  if (type.shape[axis] < 1) reject("input {} must have a maximum length of at least 1", name);
  if (maximum != 0 && type.shape[axis] != maximum) {
    reject("input {} varies up to {}, but an earlier one up to {}", name, type.shape[axis],
           maximum);
  }
  Value value = input(name, type);
  data_->values.back().varying_axis = axis;
  return value;
}

Value Graph::state(const std::string& name, const TensorType& type) {
  check_declared_type(name, type);
  return add_value(data_, {.name = name, .type = type, .constant = nullptr, .is_state = true});
}

Value Graph::constant(const std::string& name, SourcePtr source) {
  if (!source) reject("constant {} has no source", name);
  const TensorType type = source->type();
  check_declared_type(name, type);
  return add_value(data_, {name, type, std::move(source), -1});
}

std::vector<Value> Graph::apply(std::string_view op, const std::vector<Value>& inputs,
                                const Attributes& attributes) {
  GraphData::Node node;
  node.inputs.reserve(inputs.size());
  InputTypes types;
  types.reserve(inputs.size());
  for (const Value& input : inputs) {
    if (input && Access::owner(input) != data_) {
      reject("{}: input {} belongs to another graph", op, types.size());
    }
    types.push_back(input ? std::optional(input.type()) : std::nullopt);
    node.inputs.push_back(Access::id(input));
  }
  const OpTable::Entry& made = data_->ops.find_or_make(op, types, attributes);
  node.op = made.op;
  node.attributes = made.attributes;
  node.inputs.resize(node.op->inputs().size(), -1);
  if (is_update(*node.op)) {
    const GraphData::ValueInfo& state = data_->values[node.inputs.front()];
    if (!state.is_state && (state.producer < 0 || !is_update(*data_->nodes[state.producer].op))) {
      reject("update: {} is neither a state nor the result of an update", state.name);
    }
  }

  std::vector<Value> outputs;
  for (const int output : data_->append(std::move(node)).outputs) {
    outputs.push_back(Access::value(data_, output));
  }
  return outputs;
}

void Graph::set_layer(const std::string& name) { data_->layer = name; }

void Graph::output(const std::string& name, const Value& value) {
  if (Access::owner(value) != data_) reject("output {} is not a value of this graph", name);
  data_->outputs.push_back({name, Access::id(value)});
}

}  // namespace kingpost
