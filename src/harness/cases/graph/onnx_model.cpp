#include "harness/cases/graph/onnx_model.h"

#include <fmt/format.h>

#include "base/dtype.h"
#include "base/error.h"
#include "graph/access.h"
#include "graph/passes/computed_source.h"
#include "harness/files.h"
#include "onnx/whole_graph.h"
#include "suites/sweep.h"
#include "suites/values.h"
#include "text/strings.h"

namespace kingpost {
namespace {

constexpr std::size_t most_cases_of_a_model = 1000;

Graph whole_graph(const onnx::Model& model, const std::vector<TensorType>& inputs) {
  ConstantCache cache;
  return onnx::whole_graph(model, at_start(model, inputs), [&](const GraphData& graph, int value) {
    return computed_source(graph, value, cache);
  });
}

bool mentions(const std::string& name, std::string_view word) {
  return lower_case(name).find(word) != std::string::npos;
}

/// Empty if the size is fixed. One with no name is called after its input and axis.
std::string size_name(const ModelPort& port, std::size_t axis) {
  const auto* name = std::get_if<std::string>(&port.shape.value()[axis]);
  return name == nullptr ? "" : name->empty() ? fmt::format("{}.{}", port.name, axis) : *name;
}

Attributes usual_sizes(const onnx::Model& model) {
  Attributes sizes;
  for (const ModelPort& port : model.inputs) {
    if (!port.shape) reject("the model does not say how many axes {} has", port.name);
    for (std::size_t axis = 0; axis < port.shape->size(); ++axis) {
      const std::string name = size_name(port, axis);
      const int64_t size = axis == 0 || mentions(name, "batch") ? 1
                           : mentions(name, "channel")          ? 3
                                                                : 128;
      if (!name.empty()) sizes.emplace(name, size);
    }
  }
  return sizes;
}

std::vector<Attributes> chosen_sizes(const Attributes& usual, const LoadOptions& options) {
  const std::vector<Setting> settings = parse_settings(options.settings);
  for (const Setting& setting : settings) {
    if (usual.contains(setting.variable)) continue;
    std::vector<std::string> names;
    for (const auto& [name, size] : usual) names.push_back(name);
    reject("--set {}: the model has no such size; it has {}", setting.variable,
           names.empty() ? "none to set" : join(names));
  }
  std::vector<Attributes> choices = combinations(settings, most_cases_of_a_model);
  for (Attributes& sizes : choices) {
    for (auto& [name, size] : sizes) size = to_integer(size);
    sizes.insert(usual.begin(), usual.end());
  }
  return choices;
}

std::vector<TensorType> input_types(const onnx::Model& model, const Attributes& sizes) {
  std::vector<TensorType> types;
  for (const ModelPort& port : model.inputs) {
    std::vector<int64_t> shape;
    for (const ModelPort::Size& size : port.shape.value()) {
      const std::string name = size_name(port, shape.size());
      shape.push_back(name.empty() ? std::get<int64_t>(size) : to_integer(sizes.at(name)));
    }
    types.push_back(checked_tensor_type(port.dtype, shape));
  }
  return types;
}

Recipe recipe_for(const GraphData& graph, std::size_t index) {
  const GraphData::ValueInfo& input = graph.values[graph.inputs[index]];
  const std::uint64_t seed = index + 1;
  if (mentions(input.name, "mask")) return {Distribution::uniform, 0, 1, seed};
  if (is_float(input.type.dtype)) return {.seed = seed};
  if (input.type.dtype == DType::boolean) return {Distribution::uniform, 1, 0, seed};
  const int64_t limit = onnx::shortest_table(graph, graph.inputs[index])
                            .value_or(input.type.dtype == DType::u8 ? 256 : 2);
  return {Distribution::uniform, static_cast<double>(limit), 0, seed};
}

void describe_model(const onnx::Model& model, Case& target) {
  const Graph graph = whole_graph(model, input_types(model, target.parameters));
  const GraphData& data = Access::data(graph);
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    target.workload.inputs.push_back(
        {model.inputs[i].name, data.values[data.inputs[i]].type, recipe_for(data, i)});
  }
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    target.workload.outputs.push_back(
        {model.outputs[i].name, data.values[data.outputs[i].value].type});
  }
}

}  // namespace

Suite load_onnx_suite(const std::string& path, const LoadOptions& options) {
  if (!options.op.empty()) reject("{}: --op does not apply to a model", path);
  const onnx::Model model = onnx::read_model(path);
  const std::string digest = content_digest(read_user_file(path, "model"));
  Suite suite{.name = std::filesystem::path(path).stem(), .cases = {}};
  for (const Attributes& sizes : chosen_sizes(usual_sizes(model), options)) {
    Case added{.suite = suite.name, .name = suite.name, .parameters = sizes};
    for (const auto& [name, size] : sizes) {
      added.name +=
          fmt::format("{}{}={}", added.name == suite.name ? "/" : ",", name, format_value(size));
    }
    added.workload.onnx_path = std::filesystem::absolute(path);
    added.workload.onnx_digest = digest;
    try {
      describe_model(model, added);
    } catch (const Error& error) {
      const bool is_unsupported = error.kind() == ErrorKind::unsupported;
      added.problem = {is_unsupported,
                       is_unsupported ? error.what()
                                      : fmt::format("{}: {}: {}", path, added.name, error.what())};
    }
    suite.cases.push_back(std::move(added));
  }
  return suite;
}

Graph onnx_graph(const Workload& workload) {
  std::vector<TensorType> types;
  types.reserve(workload.inputs.size());
  for (const Workload::Input& input : workload.inputs) types.push_back(input.type);
  return whole_graph(onnx::read_model(workload.onnx_path), types);
}

}  // namespace kingpost
