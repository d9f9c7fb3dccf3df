#include "suites/graph_template.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/definition.h"
#include "ops/model_parts/mxfp4.h"
#include "suites/expression.h"
#include "suites/text.h"
#include "suites/values.h"

namespace kingpost {
namespace {

/// Far more than a shape or an operator's attribute can use.
constexpr std::size_t max_list_length = 64;

/// An item that gives a list is spliced in, and so one that is unset adds nothing.
std::vector<int64_t> evaluate_list(const Field& field, const Attributes& values) {
  std::vector<int64_t> list;
  for (const Field& item : field.is_array() ? field.items() : std::vector{field}) {
    const Attribute value = evaluate_field(item, values);
    try {
      std::ranges::copy(to_list(value), std::back_inserter(list));
    } catch (const Error& error) {
      item.refuse(fmt::format("{}: {}", excerpt(item.display()), error.what()));
    }
    if (list.size() > max_list_length) {
      field.refuse(fmt::format("the list is over the limit of {} numbers", max_list_length));
    }
  }
  return list;
}

double evaluate_number(const Field& input, std::string_view key, const Attributes& values,
                       double otherwise) {
  const std::optional<Field> field = input.find(key);
  if (!field) return otherwise;
  const Attribute value = evaluate_field(*field, values);
  return field->blame([&] { return to_number(value); });
}

bool evaluate_flag(const Field& input, std::string_view key, const Attributes& values,
                   bool otherwise) {
  const std::optional<Field> field = input.find(key);
  if (!field) return otherwise;
  const Attribute value = evaluate_field(*field, values);
  return field->blame([&] { return is_true(value); });
}

std::string evaluate_word(const Field& input, std::string_view key, const Attributes& values,
                          const Attribute& otherwise) {
  const std::optional<Field> field = input.find(key);
  if (!field) return to_word(otherwise);
  const Attribute value = evaluate_attribute(*field, values);
  return field->blame([&] { return to_word(value); });
}

Recipe evaluate_recipe(const Field& input, DType dtype, std::size_t index,
                       const Attributes& values) {
  Recipe recipe = usual_recipe(dtype);
  if (input.has("dist") || input.has("scale")) recipe.offset = 0;
  if (const std::optional<Field> name = input.find("dist")) {
    const std::optional<Distribution> distribution =
        parse_distribution(evaluate_word(input, "dist", values, {}));
    if (!distribution) name->refuse("expected normal, abs_normal, uniform or student_t");
    recipe.distribution = *distribution;
  }
  recipe.scale = evaluate_number(input, "scale", values, recipe.scale);
  recipe.offset = evaluate_number(input, "offset", values, recipe.offset);
  const std::optional<Field> seed = input.find("seed");
  recipe.seed = seed ? seed->unsigned_integer()
                     : static_cast<std::uint64_t>(to_integer(values.at("seed"))) + index;
  return recipe;
}

bool is_mxfp4_input(const Field& input, const Attributes& values) {
  return input.has("dtype") && evaluate_word(input, "dtype", values, {}) == mxfp4_type_name;
}

std::string scales_name(const std::string& codes) { return codes + "_scales"; }

/// The codes and the scales that stand for `real`.
std::vector<Workload::Input> encoded_as_mxfp4(const Workload::Input& real) {
  const Dims& shape = real.type.shape;
  if (shape.rank() == 0 || shape[-1] % mxfp4_block != 0) {
    reject("MXFP4 needs rows of a multiple of {} elements, and the shape is {}", mxfp4_block,
           to_string(shape));
  }
  const Recipe& recipe = real.recipe;
  const double widest = recipe.distribution == Distribution::uniform ? 1 : 1e30;
  if (recipe.distribution == Distribution::abs_normal || recipe.offset != 0 ||
      !(recipe.scale >= 1 / widest && recipe.scale <= widest)) {
    reject(
        "MXFP4 is drawn with no offset: as normal or student_t with a scale from 1e-30 to 1e30, "
        "or as uniform with no scale");
  }
  const auto part = [&](const std::string& name, int64_t elements_per_byte, Encoding encoding) {
    Workload::Input input{name, {DType::u8, shape}, recipe, real.constant};
    input.type.shape[-1] /= elements_per_byte;
    input.recipe.encoding = encoding;
    return input;
  };
  return {part(real.name, 2, Encoding::mxfp4_codes),
          part(scales_name(real.name), mxfp4_block, Encoding::mxfp4_scales)};
}

std::vector<Workload::Input> evaluate_input(const Field& input, std::size_t index,
                                            const Attributes& values) {
  const bool quantized = is_mxfp4_input(input, values);
  const std::string type_name =
      quantized ? "f32" : evaluate_word(input, "dtype", values, values.at("dtype"));
  const std::optional<Field> stated = input.find("dtype");
  const DType dtype =
      stated ? stated->blame([&] { return dtype_named(type_name); }) : dtype_named(type_name);
  const Field shape = input.at("shape");
  const std::vector<int64_t> sizes = evaluate_list(shape, values);
  const Workload::Input real{input.at("name").text(),
                             shape.blame([&] { return checked_tensor_type(dtype, sizes); }),
                             evaluate_recipe(input, dtype, index, values),
                             evaluate_flag(input, "constant", values, false)};
  if (!quantized) return {real};
  return input.blame([&] { return encoded_as_mxfp4(real); });
}

/// Gives the name of a tensor with no axes that holds the number, and adds the node that makes it.
std::string declare_number(Attribute number, const Workload::Node& user, Workload& workload) {
  const std::vector<InputRule>& rules = operator_named(user.op).signature.inputs;
  const std::size_t place = user.inputs.size();
  const bool must_be_real = place < rules.size() && rules[place].kind == InputRule::Kind::floating;
  const double real = to_number(number);
  if (must_be_real) number = real;
  std::string name = "=" + attributes_to_json({{"", number}}).front().dump();
  const Workload::Node node{"full", {}, {name}, {{"shape", unset()}, {"fill_value", number}}};
  if (std::ranges::count(workload.nodes, node) == 0) workload.nodes.push_back(node);
  return name;
}

void add_node(const Field& field, const std::set<std::string>& left_out, const Attributes& values,
              Workload& workload) {
  field.allow_only({"op", "inputs", "outputs", "attributes"});
  Workload::Node node{field.at("op").text(), {}, field.at("outputs").texts()};
  for (const Field& input : field.at("inputs").items()) {
    if (!input.is_null() && (!input.is_text() || input.text().starts_with('='))) {
      const Attribute number = evaluate_field(input, values);
      node.inputs.push_back(input.blame([&] { return declare_number(number, node, workload); }));
      continue;
    }
    const bool absent = input.is_null() || left_out.contains(input.text());
    node.inputs.push_back(absent ? "" : input.text());
  }
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  for (const Field& attribute : field.members_of("attributes")) {
    Attribute value = evaluate_attribute(attribute, values);
    if (!is_unset(value)) node.attributes[attribute.key()] = std::move(value);
  }
  workload.nodes.push_back(std::move(node));
}

Workload evaluate_graph(const Field& graph, const Attributes& values) {
  Workload workload;
  std::set<std::string> left_out;
  std::size_t index = 0;
  for (const Field& input : graph.at("inputs").items()) {
    input.allow_only(
        {"name", "shape", "dtype", "constant", "when", "dist", "scale", "offset", "seed"});
    if (evaluate_flag(input, "when", values, true)) {
      std::ranges::move(evaluate_input(input, index, values), std::back_inserter(workload.inputs));
    } else {
      left_out.insert(input.at("name").text());
      if (is_mxfp4_input(input, values)) left_out.insert(scales_name(input.at("name").text()));
    }
    ++index;
  }
  for (const Field& node : graph.at("nodes").items()) add_node(node, left_out, values, workload);
  if (workload.nodes.empty()) graph.at("nodes").refuse("a graph needs at least one node");
  const std::optional<Field> outputs = graph.find("outputs");
  for (const std::string& name : outputs ? outputs->texts() : workload.nodes.back().outputs) {
    workload.outputs.push_back({name, {}});
  }
  if (workload.outputs.empty()) graph.refuse("a graph needs at least one output");
  return workload;
}

}  // namespace

namespace {

/// Makes each f16 input one of FP8, which the graph first widens.
void narrow_to_fp8(Workload& workload, Fp8 format) {
  if (workload.is_llama()) fail(ErrorKind::unsupported, "a Llama model cannot be in FP8");
  for (Workload::Input& input : workload.inputs) {
    if (input.type.dtype != DType::f16) continue;
    const std::string wide = input.name + "_wide";
    for (Workload::Node& node : workload.nodes) std::ranges::replace(node.inputs, input.name, wide);
    workload.nodes.insert(
        workload.nodes.begin(),
        {"dequantize_fp8", {input.name}, {wide}, {{"format", std::string(fp8_name(format))}}});
    input.type.dtype = DType::u8;
    input.recipe.encoding = encoding_of(format);
  }
}

}  // namespace

GraphTemplate::GraphTemplate(std::string name, std::vector<Variable> variables,
                             const std::vector<std::string>& parameters, Declare declare)
    : name_(std::move(name)),
      variables_(std::move(variables)),
      parameters_(parameters.begin(), parameters.end()),
      declare_(std::move(declare)) {
  for (const Variable& variable : variables_) places_.emplace(variable.name, places_.size());
  for (const Variable& usual :
       {Variable{"dtype", std::string("f32")}, Variable{"seed", int64_t{1}}}) {
    if (places_.emplace(usual.name, places_.size()).second) variables_.push_back(usual);
  }
  for (const std::string& parameter : parameters_) {
    if (!find(parameter)) reject("parameter {} is not one of its values", excerpt(parameter));
  }
}

const GraphTemplate::Variable* GraphTemplate::find(std::string_view variable) const {
  const auto found = places_.find(variable);
  return found == places_.end() ? nullptr : &variables_[found->second];
}

std::string GraphTemplate::describe_variables() const {
  std::vector<std::string> parts;
  for (const Variable& variable : variables_) {
    const Attribute value = variable.default_value.value_or(unset());
    parts.push_back(variable.name + (is_unset(value) ? "" : "=" + format_value(value)));
  }
  return join(parts);
}

Attribute GraphTemplate::convert(std::string_view variable, const Attribute& value) const {
  const Variable* found = find(variable);
  if (!found) {
    reject("{} has no value {}; it has {}", name_, excerpt(variable), describe_variables());
  }
  if (!found->default_value || found->takes_any_kind || is_unset(value)) return value;
  // A type has one name in case names, however it was spelt.
  if (variable == "dtype") {
    const std::optional<DType> dtype = parse_dtype(to_word(value));
    if (dtype) return std::string(dtype_name(*dtype));
    if (const auto format = parse_fp8(to_word(value))) return std::string(fp8_name(*format));
  }
  return to_kind_of(*found->default_value, value);
}

Attributes GraphTemplate::complete(const Attributes& given) const {
  Attributes values;
  for (const Variable& variable : variables_) {
    values[variable.name] = variable.default_value.value_or(unset());
  }
  for (const auto& [variable, value] : given) values[variable] = convert(variable, value);
  return values;
}

void GraphTemplate::declare_for_dtype(std::string_view dtype, Declare declare) {
  declare_ = [name = std::string(dtype), special = std::move(declare),
              usual = std::move(declare_)](const Attributes& values) {
    return to_word(values.at("dtype")) == name ? special(values) : usual(values);
  };
}

Workload GraphTemplate::instantiate(const Attributes& given) const {
  Attributes values = complete(given);
  const auto* dtype = std::get_if<std::string>(&values.at("dtype"));
  const std::optional<Fp8> format = dtype != nullptr ? parse_fp8(*dtype) : std::nullopt;
  if (format) values["dtype"] = std::string("f16");
  Workload workload = declare_(values);
  if (format) narrow_to_fp8(workload, *format);
  infer_outputs(workload);
  return workload;
}

Attributes GraphTemplate::parameters(const Attributes& given) const {
  Attributes values = complete(given);
  std::erase_if(values, [&](const auto& entry) {
    return is_unset(entry.second) || !parameters_.contains(entry.first);
  });
  return values;
}

Recipe usual_recipe(DType dtype) {
  if (is_float(dtype)) return {};
  if (dtype == DType::boolean) return {Distribution::uniform};
  return {Distribution::uniform, 256, dtype == DType::u8 ? 0.0 : -128.0};
}

GraphTemplate read_graph_template(const Field& graph) {
  graph.allow_only({"values", "parameters", "inputs", "nodes", "outputs"});
  std::vector<GraphTemplate::Variable> variables;
  for (const Field& value : graph.members_of("values")) {
    variables.push_back({value.key()});
    if (!value.is_null()) variables.back().default_value = value.attribute();
  }
  std::vector<std::string> parameters;
  if (const std::optional<Field> names = graph.find("parameters")) parameters = names->texts();
  return graph.blame([&] {
    return GraphTemplate(graph.key(), variables, parameters, [graph](const Attributes& values) {
      return evaluate_graph(graph, values);
    });
  });
}

Attribute evaluate_attribute(const Field& field, const Attributes& values) {
  if (field.is_array()) return evaluate_list(field, values);
  if (field.is_text() && field.text().starts_with('=')) return evaluate_field(field, values);
  return field.attribute();
}

Attribute evaluate_field(const Field& field, const Attributes& values) {
  if (!field.is_text()) return field.attribute();
  std::string text = field.text();
  if (text.starts_with('=')) text.erase(0, 1);
  if (const auto named = values.find(text); named != values.end()) return named->second;
  return narrowed(field.blame([&] { return evaluate(text, values); }));
}

}  // namespace kingpost
