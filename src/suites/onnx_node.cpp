#include "suites/onnx_node.h"

#include <fmt/format.h>

#include <cctype>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "onnx/known.h"
#include "onnx/whole_graph.h"
#include "suites/values.h"
#include "text/strings.h"

namespace kingpost {
namespace {

/// Later than any change in an operator's meaning.
constexpr int newest_opset = 25;

onnx::NodeAttribute node_attribute(const Json& json) {
  const auto all = [&](auto is) { return std::all_of(json.begin(), json.end(), std::mem_fn(is)); };
  if (json.is_boolean()) return int64_t{json.get<bool>()};
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  if (!json.is_array()) return {};
  if (all(&Json::is_number_integer)) return json.get<std::vector<int64_t>>();
  if (all(&Json::is_number)) return json.get<std::vector<double>>();
  if (all(&Json::is_string)) return json.get<std::vector<std::string>>();
  return {};
}

SourcePtr listed_tensor(const Json& json) {
  const TensorType type = checked_tensor_type(dtype_named(json.at("dtype").get<std::string>()),
                                              json.at("shape").get<std::vector<int64_t>>());
  const Json& values = json.at("values");
  if (std::ssize(values) != element_count(type.shape)) {
    reject("{} values cannot fill {}", values.size(), to_string(type));
  }
  return is_integer(type.dtype) ? onnx::known_integers(type, values.get<std::vector<int64_t>>())
                                : onnx::known_reals(type, values.get<std::vector<double>>());
}

/// Its first values are the workload's inputs.
onnx::Model model_of_node(const Workload& workload) {
  const Json json = Json::parse(workload.onnx_node);
  onnx::Model model;
  const auto define = [&](const std::string& name, SourcePtr constant, int last_use) {
    model.values.push_back({name, std::move(constant), last_use});
    return static_cast<int>(model.values.size()) - 1;
  };
  for (const Workload::Input& input : workload.inputs) define(input.name, nullptr, 0);
  onnx::Node node{.translator = onnx::find_translator(json.at("op").get<std::string>()),
                  .opset = newest_opset};
  if (node.translator == nullptr) reject("there is no operator {}", json.at("op").dump());
  for (int next = 0; const Json& input : json.at("inputs")) {
    node.inputs.push_back(input.is_null()     ? -1
                          : input.is_string() ? next++
                                              : define("a table", listed_tensor(input), 0));
  }
  for (const Workload::Output& output : workload.outputs) {
    node.outputs.push_back(define(output.name, nullptr, 1));
  }
  for (const auto& item : json.at("attributes").items()) {
    node.attributes[item.key()] = node_attribute(item.value());
  }
  if (const auto lacking = node.translator->lacking_for(node); !lacking.empty()) {
    fail(ErrorKind::unsupported, "kingpost does not have {}", fmt::join(lacking, "; "));
  }
  model.output_values = node.outputs;
  model.nodes.push_back(std::move(node));
  return model;
}

/// Empty if the graph has constants of its own, which a workload cannot hold.
std::vector<Workload::Node> nodes_of(const GraphData& graph, const Workload& workload) {
  std::map<int, std::string> names{{-1, ""}};
  for (int value = 0; value < std::ssize(graph.values); ++value) {
    const GraphData::ValueInfo& info = graph.values[value];
    const auto input = std::ranges::find(workload.inputs, info.name, &Workload::Input::name);
    if (info.producer < 0 && input == workload.inputs.end()) return {};
    names[value] = info.name;
  }
  std::vector<Workload::Node> nodes;
  std::vector<Workload::Node> copies;
  std::set<int> named;
  for (const auto& [name, value] : graph.outputs) {
    if (graph.values[value].producer >= 0 && named.insert(value).second) {
      names[value] = name;
    } else {
      copies.push_back({"copy", {names[value]}, {name}});
    }
  }
  const std::vector<bool> live = live_values(graph);
  for (const GraphData::Node& node : graph.nodes) {
    if (!is_live(node, live)) continue;
    Workload::Node& added = nodes.emplace_back(Workload::Node{node.op->name(), {}, {}});
    for (const int input : node.inputs) added.inputs.push_back(names[input]);
    while (added.inputs.back().empty()) added.inputs.pop_back();
    for (const int output : node.outputs) added.outputs.push_back(names[output]);
    added.attributes = *node.attributes;
  }
  nodes.insert(nodes.end(), copies.begin(), copies.end());
  return nodes;
}

}  // namespace

std::string bare_name(std::string_view name) {
  std::string bare = lower_case(name);
  std::erase_if(bare, [](unsigned char c) { return std::isalnum(c) == 0; });
  return bare;
}

std::string suite_name_for(std::string_view onnx_name) {
  std::string name(onnx_name.substr(onnx_name.rfind('.') + 1));
  for (const auto& [from, to] : {std::pair{"MatMul", "Matmul"}, {"Normalization", "Norm"}}) {
    if (const auto at = name.find(from); at != name.npos) name.replace(at, strlen(from), to);
  }
  const auto is_small = [&](std::size_t i) { return name[i] >= 'a' && name[i] <= 'z'; };
  for (std::size_t i = name.size(); i-- > 1;) {
    const bool is_capital = name[i] >= 'A' && name[i] <= 'Z';
    if (is_capital && (is_small(i - 1) || (i > 1 && is_small(i + 1)))) name.insert(i, 1, '-');
  }
  return lower_case(name);
}

const onnx::Translator* find_onnx_operator(std::string_view name) {
  const std::string wanted = bare_name(name.starts_with("ai.onnx.") ? name.substr(8) : name);
  const onnx::Translator* found = nullptr;
  for (const auto& [full, translator] : onnx::all_translators()) {
    if (wanted == bare_name(full)) return &translator;
    if (wanted == bare_name(suite_name_for(full)) ||
        wanted == bare_name(full.substr(full.rfind('.') + 1))) {
      found = found != nullptr ? found : &translator;
    }
  }
  return found;
}

std::string onnx_name_in_path(std::string_view path) {
  for (const std::string_view domain : {"ai.onnx.", "com.microsoft."}) {
    const std::size_t start = path.rfind(domain);
    if (start == std::string_view::npos) continue;
    std::size_t end = start + domain.size();
    while (end < path.size() && std::isalnum(static_cast<unsigned char>(path[end])) != 0) ++end;
    return std::string(path.substr(start, end - start));
  }
  return {};
}

Graph onnx_node_graph(const Workload& workload, const std::vector<SourcePtr>& sources) {
  onnx::Progress start;
  for (int i = 0; i < std::ssize(sources); ++i) {
    start.slots[i] = {workload.inputs[i].type, sources[i]};
  }
  return onnx::whole_graph(model_of_node(workload), start, [](const GraphData&, int) -> SourcePtr {
    fail(ErrorKind::unsupported, "a shape depends on a large constant");
  });
}

void lower_onnx_node(Workload& workload) {
  const Graph graph = onnx_node_graph(workload, std::vector<SourcePtr>(workload.inputs.size()));
  const GraphData& data = Access::data(graph);
  for (std::size_t i = 0; i < workload.outputs.size(); ++i) {
    workload.outputs[i].type = data.values[data.outputs[i].value].type;
  }
  for (std::size_t i = 0; i < workload.inputs.size(); ++i) {
    Recipe& recipe = workload.inputs[i].recipe;
    if (const auto length = onnx::shortest_table(data, data.inputs[i])) {
      recipe = {Distribution::uniform, static_cast<double>(*length), 0, recipe.seed};
    }
  }
  workload.nodes = nodes_of(data, workload);
  if (workload.nodes.size() == 1) workload.onnx_node.clear();
}

}  // namespace kingpost
