#include "suites/workload.h"

#include <array>
#include <map>

#include "base/error.h"
#include "base/placeholder.h"
#include "base/shape.h"
#include "suites/onnx_node.h"

namespace kingpost {
namespace {

constexpr std::array<std::string_view, 4> distribution_names{"normal", "abs_normal", "uniform",
                                                             "student_t"};

/// The tensors of a graph by name.
class NamedValues {
 public:
  void define(const std::string& name, const Value& value) {
    if (!values_.emplace(name, value).second) reject("two tensors are named '{}'", name);
  }

  const Value& at(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) reject("'{}' is neither an input nor an earlier result", name);
    return found->second;
  }

 private:
  std::map<std::string, Value> values_;
};

/// One for each input, and null unless it is a constant.
std::vector<SourcePtr> constants_of(const Workload& workload, std::vector<SourcePtr> sources) {
  sources.resize(workload.inputs.size());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const Workload::Input& input = workload.inputs[i];
    if (!input.constant) sources[i] = nullptr;
    if (input.constant && !sources[i]) sources[i] = std::make_shared<Placeholder>(input.type);
  }
  return sources;
}

void declare_node(Graph& graph, const Workload::Node& node, NamedValues& values) {
  std::vector<Value> inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) {
    inputs.push_back(name.empty() ? Value() : values.at(name));
  }
  const std::vector<Value> outputs = graph.apply(node.op, inputs, node.attributes);
  if (node.outputs.size() > outputs.size()) {
    reject("{}: {} outputs are named but it has {}", node.op, node.outputs.size(), outputs.size());
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.outputs[i].empty()) values.define(node.outputs[i], outputs[i]);
  }
}

NamedValues declare_values(Graph& graph, const Workload& workload,
                           const std::vector<SourcePtr>& sources) {
  const std::vector<SourcePtr> constants = constants_of(workload, sources);
  NamedValues values;
  for (std::size_t i = 0; i < workload.inputs.size(); ++i) {
    const Workload::Input& input = workload.inputs[i];
    values.define(input.name, constants[i] ? graph.constant(input.name, constants[i])
                                           : graph.input(input.name, input.type));
  }
  for (const Workload::Node& node : workload.nodes) declare_node(graph, node, values);
  return values;
}

}  // namespace

std::string_view distribution_name(Distribution distribution) {
  return distribution_names.at(static_cast<std::size_t>(distribution));
}

std::optional<Distribution> parse_distribution(std::string_view name) {
  for (std::size_t i = 0; i < distribution_names.size(); ++i) {
    if (distribution_names.at(i) == name) return static_cast<Distribution>(i);
  }
  return std::nullopt;
}

Graph build_graph(const Workload& workload, const std::vector<SourcePtr>& sources) {
  if (workload.is_llama()) fail(ErrorKind::unsupported, "a Llama model is not one graph");
  if (workload.nodes.empty() && !workload.onnx_node.empty()) {
    return onnx_node_graph(workload, constants_of(workload, sources));
  }
  Graph graph;
  const NamedValues values = declare_values(graph, workload, sources);
  for (const Workload::Output& output : workload.outputs) {
    const Value& value = values.at(output.name);
    if (value.type() != output.type) {
      reject("output {} is declared as {} but is {}", output.name, to_string(output.type),
             to_string(value.type()));
    }
    graph.output(output.name, value);
  }
  return graph;
}

void infer_outputs(Workload& workload) {
  if (workload.is_llama()) return;
  Graph graph;
  const NamedValues values = declare_values(graph, workload, {});
  for (Workload::Output& output : workload.outputs) output.type = values.at(output.name).type();
}

}  // namespace kingpost
