// Workloads as the worker protocol carries them.
#include <nlohmann/json.hpp>

#include "base/dtype.h"
#include "base/error.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "ops/definition.h"
#include "suites/workload.h"

namespace kingpost {
namespace {

constexpr std::array<std::string_view, 10> encoding_names{
    "plain",      "mxfp4_codes", "mxfp4_scales", "int4_codes", "int8_codes",
    "int_scales", fp8_names[0],  fp8_names[1],   fp8_names[2], fp8_names[3]};

Encoding encoding_from_json(const Json& input) {
  const std::string name = input.value("encoding", "plain");
  const auto* found = std::ranges::find(encoding_names, name);
  if (found == encoding_names.end()) fail(ErrorKind::unsupported, "unknown encoding '{}'", name);
  return static_cast<Encoding>(found - encoding_names.begin());
}

Json with_type(Json json, const TensorType& type) {
  json["dtype"] = dtype_name(type.dtype);
  json["shape"] = std::vector<int64_t>(type.shape.begin(), type.shape.end());
  return json;
}

Json tensor_to_json(const std::string& name, const TensorType& type) {
  Json json;
  json["name"] = name;
  return with_type(std::move(json), type);
}

TensorType tensor_type_from_json(const Json& json) {
  const auto name = json.at("dtype").get<std::string>();
  const std::optional<DType> dtype = parse_dtype(name);
  if (!dtype) fail(ErrorKind::unsupported, "unknown element type '{}'", name);
  const auto shape = json.at("shape").get<std::vector<int64_t>>();
  return {*dtype, Dims(shape)};
}

Json input_to_json(const Workload::Input& input) {
  Json json = tensor_to_json(input.name, input.type);
  json["constant"] = input.constant;
  json["dist"] = distribution_name(input.recipe.distribution);
  json["scale"] = input.recipe.scale;
  json["offset"] = input.recipe.offset;
  json["seed"] = input.recipe.seed;
  if (input.recipe.encoding != Encoding::plain) {
    json["encoding"] = encoding_names.at(static_cast<std::size_t>(input.recipe.encoding));
  }
  return json;
}

Workload::Input input_from_json(const Json& json) {
  const auto name = json.at("dist").get<std::string>();
  const std::optional<Distribution> distribution = parse_distribution(name);
  if (!distribution) fail(ErrorKind::unsupported, "unknown distribution '{}'", name);
  const Recipe recipe{*distribution, json.at("scale").get<double>(),
                      json.at("offset").get<double>(), json.at("seed").get<std::uint64_t>(),
                      encoding_from_json(json)};
  return {json.at("name").get<std::string>(), tensor_type_from_json(json), recipe,
          json.at("constant").get<bool>()};
}

Json node_to_json(const Workload::Node& node, const Op& op) {
  Json json;
  json["op"] = node.op;
  json["inputs"] = Json::array();
  for (const std::string& name : node.inputs) {
    json["inputs"].push_back(name.empty() ? Json() : Json(name));
  }
  json["outputs"] = node.outputs;
  json["output_types"] = Json::array();
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    json["output_types"].push_back(with_type(Json::object(), op.outputs()[i]));
  }
  json["attributes"] = attributes_to_json(op.attributes());
  return json;
}

Json definition_to_json(const Operator& op) {
  Json json{{"inputs", Json::object()}, {"variadic", false}, {"attributes", Json::array()}};
  for (const InputRule& input : op.signature.inputs) {
    json["inputs"][std::string(input.name)] = kind_name(input.kind);
    json["variadic"] = input.is_variadic;
  }
  for (const AttributeRule& rule : op.signature.attributes) json["attributes"].push_back(rule.name);
  json["torch"] = op.description.torch;
  json["onnx"] = op.description.onnx;
  return json;
}

Workload::Node node_from_json(const Json& json) {
  Workload::Node node;
  node.op = json.at("op").get<std::string>();
  for (const Json& name : json.at("inputs")) {
    node.inputs.push_back(name.is_null() ? "" : name.get<std::string>());
  }
  node.outputs = json.at("outputs").get<std::vector<std::string>>();
  node.attributes = attributes_from_json(json.at("attributes"));
  return node;
}

bool fits_int64(const Json& json) {
  return json.is_number_integer() &&
         (!json.is_number_unsigned() || json.get<std::uint64_t>() <= INT64_MAX);
}

Attribute attribute_from_json(const std::string& name, const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (fits_int64(json)) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_array() && std::all_of(json.begin(), json.end(), fits_int64)) {
    return json.get<std::vector<int64_t>>();
  }
  reject("{} must be a boolean, a number, a string or a list of integers", name);
}

}  // namespace

Json attributes_to_json(const Attributes& attributes) {
  Json json = Json::object();
  for (const auto& [name, attribute] : attributes) {
    json[name] = std::visit([](const auto& value) { return Json(value); }, attribute);
  }
  return json;
}

Attributes attributes_from_json(const Json& json) {
  if (!json.is_object()) reject("attributes must be an object, not {}", json.type_name());
  Attributes attributes;
  for (const auto& item : json.items()) {
    attributes[item.key()] = attribute_from_json(item.key(), item.value());
  }
  return attributes;
}

Json workload_to_json(const Workload& workload) {
  Json json;
  for (const char* list : {"inputs", "nodes", "outputs"}) json[list] = Json::array();
  for (const auto& input : workload.inputs) json["inputs"].push_back(input_to_json(input));
  if (!workload.nodes.empty()) {
    const Graph graph = build_graph(workload);
    for (std::size_t i = 0; i < workload.nodes.size(); ++i) {
      json["nodes"].push_back(node_to_json(workload.nodes[i], *Access::data(graph).nodes[i].op));
    }
  }
  for (const auto& output : workload.outputs) {
    json["outputs"].push_back(tensor_to_json(output.name, output.type));
  }
  if (workload.is_llama()) json["llama"] = attributes_to_json(workload.llama);
  if (!workload.onnx_digest.empty()) json["onnx_digest"] = workload.onnx_digest;
  if (!workload.onnx_node.empty()) json["onnx_node"] = Json::parse(workload.onnx_node);
  return json;
}

Json workload_for_worker(const Workload& workload) {
  Json json = workload_to_json(workload);
  if (!workload.onnx_path.empty()) json["onnx_path"] = workload.onnx_path;
  for (Json& node : json["nodes"]) {
    node["definition"] = definition_to_json(operator_named(node["op"].get<std::string>()));
  }
  return json;
}

Workload workload_from_json(const Json& json) {
  try {
    Workload workload;
    for (const Json& input : json.at("inputs")) workload.inputs.push_back(input_from_json(input));
    for (const Json& node : json.at("nodes")) workload.nodes.push_back(node_from_json(node));
    for (const Json& output : json.at("outputs")) {
      workload.outputs.push_back(
          {output.at("name").get<std::string>(), tensor_type_from_json(output)});
    }
    if (json.contains("llama")) workload.llama = attributes_from_json(json.at("llama"));
    workload.onnx_path = json.value("onnx_path", "");
    workload.onnx_digest = json.value("onnx_digest", "");
    if (json.contains("onnx_node")) workload.onnx_node = json.at("onnx_node").dump();
    return workload;
  } catch (const Json::exception& error) {
    reject("malformed workload: {}", error.what());
  }
}

}  // namespace kingpost
