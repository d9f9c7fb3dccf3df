#include "suites/bench_workload.h"

#include <nlohmann/json.hpp>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "suites/onnx_node.h"
#include "suites/text.h"
#include "suites/values.h"

namespace kingpost {
namespace {

TensorType read_declared_type(const Field& tensor, Detail detail) {
  DType dtype = DType::f32;
  if (detail == Detail::everything) {
    const std::string name = tensor.at("dtype").text();
    dtype = tensor.at("dtype").blame([&] { return dtype_named(name); });
  }
  const Field shape = tensor.at("shape");
  const std::vector<int64_t> sizes = shape.integers();
  return shape.blame([&] { return checked_tensor_type(dtype, sizes); });
}

Recipe read_bench_recipe(const Field& input, std::size_t index, DType dtype) {
  Recipe recipe;
  recipe.seed = input.has("seed") ? input.at("seed").unsigned_integer() : index + 1;
  if (input.has("scale")) recipe.scale = input.at("scale").number();
  if (recipe.scale < 0) input.at("scale").refuse("a scale cannot be negative");
  const std::string name = input.has("dist") ? input.at("dist").text() : "normal";
  if (name != "normal" && name != "uniform") {
    input.at("dist").refuse("expected normal or uniform, not " + excerpt(name));
  }
  if (dtype == DType::boolean) return {Distribution::uniform, 1, 0, recipe.seed};
  if (name == "normal") return recipe;
  return {Distribution::uniform, 2 * recipe.scale, -recipe.scale, recipe.seed};
}

bool is_among(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, bare_name(name)) != 0;
}

/// The file's input for each of the operator's. The order of an object's keys means nothing.
std::vector<std::optional<Field>> match_inputs(const Field& inputs, const onnx::Translator& op) {
  std::vector<Field> unclaimed = inputs.members();
  std::erase_if(unclaimed, [](const Field& input) { return input.is_null(); });
  if (op.is_variadic) {
    std::ranges::sort(unclaimed, {}, [](const Field& each) {
      return std::pair{each.key().size(), lower_case(each.key())};
    });
    return {unclaimed.begin(), unclaimed.end()};
  }
  std::vector<std::optional<Field>> matched(op.inputs.size());
  const auto claim = [&](const auto& fits) {
    for (std::size_t i = 0; i < matched.size(); ++i) {
      const auto input = std::ranges::find_if(
          unclaimed, [&](const Field& each) { return fits(op.inputs[i].name, each.key()); });
      if (matched[i] || input == unclaimed.end()) continue;
      matched[i] = *input;
      unclaimed.erase(input);
    }
  };
  claim([](const auto& role, const auto& key) { return bare_name(role) == bare_name(key); });
  claim([&](const std::string& role, const std::string& key) {
    const auto both = [&](std::initializer_list<std::string_view> names) {
      return is_among(role, names) && is_among(key, names);
    };
    return both({"x", "input", "data", "a"}) || both({"b", "bias", "beta"}) ||
           both({"w", "weight", "weights"}) || both({"scale", "gamma", "weight"}) ||
           (op.inputs.size() <= 3 && both({"y", "b"}));
  });
  // One name that is left can stand only for the one required input that is.
  std::vector<std::size_t> missing;
  for (std::size_t i = 0; i < matched.size(); ++i) {
    if (!matched[i] && !op.inputs[i].is_optional) missing.push_back(i);
  }
  if (missing.size() == 1 && unclaimed.size() == 1) {
    matched[missing.front()] = unclaimed.front();
  } else if (!unclaimed.empty()) {
    std::vector<std::string> names;
    std::ranges::transform(op.inputs, std::back_inserter(names), &onnx::Translator::Input::name);
    unclaimed.front().refuse(fmt::format("{} has no such input; it has {}", op.name, join(names)));
  }
  return matched;
}

/// Weights, and the scales and biases that go with them.
bool is_weight(const onnx::Translator& op, std::size_t index) {
  const auto is_plain_weight = [](const onnx::Translator::Input& input) {
    return is_among(input.name, {"w", "r", "scale", "gamma", "beta", "bias", "slope"});
  };
  return !op.is_variadic && index > 0 &&
         (is_plain_weight(op.inputs[index]) ||
          (op.inputs[index].name == "B" && std::ranges::any_of(op.inputs, is_plain_weight)));
}

Json listed_input(const TensorType& type, const Field& values) {
  Json list = Json::array();
  for (const Field& each : values.is_array() ? values.items() : std::vector{values}) {
    list.push_back(is_integer(type.dtype) ? Json(each.integer()) : Json(each.number()));
  }
  return {{"dtype", dtype_name(type.dtype)},
          {"shape", std::vector(type.shape.begin(), type.shape.end())},
          {"values", list}};
}

/// For an input that the case gives among its attributes.
Json input_from_attribute(const Field& value, const std::string& role, DType first) {
  const DType dtype = is_among(role, {"min", "max", "constantvalue"}) ? first
                      : is_among(role, {"scales", "roi", "ratio"})    ? DType::f32
                                                                      : DType::i64;
  const auto length = static_cast<int64_t>(value.is_array() ? value.items().size() : 1);
  return listed_input({dtype, value.is_array() || role == "K" ? Dims{length} : Dims{}}, value);
}

void check_output(const Field& output, const TensorType& actual, const onnx::Translator& op,
                  Detail detail) {
  const TensorType declared = read_declared_type(output, detail);
  const auto refuse = [&](const char* field, std::string_view stated, std::string_view given) {
    output.at(field).refuse(fmt::format("declared as {}, but {} gives {}", stated, op.name, given));
  };
  if (declared.shape != actual.shape) {
    refuse("shape", to_string(declared.shape), to_string(actual.shape));
  }
  if (declared.dtype != actual.dtype) {
    refuse("dtype", dtype_name(declared.dtype), dtype_name(actual.dtype));
  }
}

}  // namespace

Workload read_bench_workload(const Field& entry, const onnx::Translator& op, Detail detail) {
  Workload workload;
  std::map<std::string, Field> attributes;
  for (const Field& field : entry.members_of("attrs")) {
    if (!field.is_null() && field.json() != Json::array()) attributes.emplace(field.key(), field);
  }
  Json node{{"op", op.name}, {"inputs", Json::array()}, {"attributes", Json::object()}};
  const std::vector<std::optional<Field>> inputs = match_inputs(entry.at("inputs"), op);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Json& given = node["inputs"].emplace_back();
    if (const std::optional<Field>& input = inputs[i]) {
      const TensorType type = read_declared_type(*input, detail);
      if (const std::optional<Field> data = input->find("data")) {
        given = listed_input(type, data->is_object() ? data->at("values") : *data);
        continue;
      }
      given = input->key();
      const Recipe recipe = detail == Detail::everything
                                ? read_bench_recipe(*input, workload.inputs.size(), type.dtype)
                                : Recipe();
      workload.inputs.push_back({input->key(), type, recipe, is_weight(op, i)});
    } else if (const auto moved = attributes.extract(lower_case(op.inputs[i].name))) {
      const DType first = workload.inputs.empty() ? DType::f32 : workload.inputs[0].type.dtype;
      given = input_from_attribute(moved.mapped(), op.inputs[i].name, first);
    } else if (!op.inputs[i].is_optional) {
      entry.at("inputs").refuse(
          fmt::format("{} needs an input named {}", op.name, op.inputs[i].name));
    }
  }
  for (const auto& [name, field] : attributes) node["attributes"][name] = field.json();
  const std::vector<Field> outputs = entry.at("outputs").members();
  if (outputs.empty()) entry.at("outputs").refuse("it is empty");
  for (const Field& output : outputs) workload.outputs.push_back({output.key(), {}});
  workload.onnx_node = node.dump();
  try {
    lower_onnx_node(workload);
    build_graph(workload);
  } catch (const Error& error) {
    fail(error.kind(), "inputs and attrs: {}", error.what());
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    check_output(outputs[i], workload.outputs[i].type, op, detail);
  }
  return workload;
}

}  // namespace kingpost
