#include "suites/graph_writer.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/dtype.h"
#include "base/generated.h"
#include "base/shape.h"
#include "graph/graph_data.h"
#include "onnx/whole_graph.h"
#include "ops/model_parts/update.h"

namespace kingpost {
namespace {

Json sizes_json(const Dims& shape) { return std::vector(shape.begin(), shape.end()); }

/// Weights keep their products near 1, and what must be positive or an index is so.
Json recipe_of(const GraphData& graph, int value) {
  const GraphData::ValueInfo& input = graph.values[value];
  if (const auto length = onnx::shortest_table(graph, value)) return {{"scale", *length}};
  if (input.type.dtype == DType::i32 || input.type.dtype == DType::i64) return {{"scale", 2}};
  for (const GraphData::Node& node : graph.nodes) {
    const std::string& op = node.op->name();
    const auto place = std::ranges::find(node.inputs, value) - node.inputs.begin();
    if (place == std::ssize(node.inputs) || !is_float(input.type.dtype)) continue;
    if (op == "sqrt" || op == "rsqrt" || op == "log" || op == "power" ||
        (op == "div" && place == 1)) {
      return {{"dist", "abs_normal"}, {"offset", 0.5}};
    }
    const int64_t results = element_count(node.op->outputs().front().shape);
    if (place == 1 && (op == "matmul" || op.starts_with("conv")) && node.op->flops() > results) {
      return {{"scale", std::sqrt(2.0 * static_cast<double>(results) /
                                  static_cast<double>(node.op->flops()))}};
    }
  }
  return Json::object();
}

Json number_in(const Progression& literal) {
  const DType dtype = literal.type().dtype;
  if (is_integer(dtype)) return literal.whole();
  if (dtype == DType::boolean) return literal.real() != 0;
  return std::isfinite(literal.real()) ? Json(literal.real())
                                       : Json(fmt::format("{}", literal.real()));
}

}  // namespace

Json write_graph(const GraphData& graph) {
  const auto updates = [](const GraphData::Node& node) { return is_update(*node.op); };
  if (graph.nodes.empty() || std::ranges::any_of(graph.nodes, updates)) return {};
  Json json{{"inputs", Json::array()}, {"nodes", Json::array()}, {"outputs", Json::array()}};
  std::map<int, Json> names{{-1, Json()}};
  for (const GraphData::Output& output : graph.outputs) {
    names[output.value] = json["outputs"].emplace_back(fmt::format("y{}", json["outputs"].size()));
  }
  for (int value = 0; value < std::ssize(graph.values); ++value) {
    const TensorType& type = graph.values[value].type;
    const SourcePtr& constant = graph.values[value].constant;
    const int producer = graph.values[value].producer;
    const Progression* literal = as_literal(constant);
    if (producer >= 0 || literal != nullptr) names.emplace(value, fmt::format("t{}", value));
    if (producer >= 0) continue;
    if (literal == nullptr) {
      names[value] = fmt::format("{}{}", constant ? 'w' : 'x', json["inputs"].size());
      Json& input = json["inputs"].emplace_back(Json{{"name", names[value]},
                                                     {"shape", sizes_json(type.shape)},
                                                     {"dtype", dtype_name(type.dtype)}});
      if (constant) input["constant"] = true;
      input.update(recipe_of(graph, value));
    } else if (type.shape.rank() == 0 && !number_in(*literal).is_string()) {
      names[value] = number_in(*literal);
    } else {
      const Json filling{{"shape", sizes_json(type.shape.rank() == 0 ? Dims{1} : type.shape)},
                         {"fill_value", number_in(*literal)},
                         {"dtype", dtype_name(type.dtype)}};
      json["nodes"].push_back({{"op", "full"},
                               {"inputs", Json::array()},
                               {"outputs", Json::array({names[value]})},
                               {"attributes", filling}});
    }
  }
  for (const GraphData::Node& node : graph.nodes) {
    Json& added = json["nodes"].emplace_back(Json{{"op", node.op->name()}});
    for (const int input : node.inputs) added["inputs"].push_back(names[input]);
    for (const int output : node.outputs) added["outputs"].push_back(names[output]);
    if (!node.attributes->empty()) added["attributes"] = attributes_to_json(*node.attributes);
  }
  return json;
}

}  // namespace kingpost
