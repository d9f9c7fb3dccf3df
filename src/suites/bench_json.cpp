// The bench.json of Hugging Face's WebGPU kernels: cases of one ONNX operator, which it does not
// name.
#include <algorithm>
#include <filesystem>
#include <set>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "suites/onnx_operators.h"
#include "suites/readers.h"
#include "suites/text.h"
#include "suites/unknown_fields.h"
#include "suites/values.h"

namespace kingpost {
namespace {

/// Guessing the operator needs only shapes, and must not trip on a wrong type.
enum class Detail { shapes_only, everything };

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

Recipe read_bench_recipe(const Field& input, std::size_t index) {
  Recipe recipe;
  recipe.seed = input.has("seed") ? input.at("seed").unsigned_integer() : index + 1;
  if (input.has("scale")) recipe.scale = input.at("scale").number();
  if (recipe.scale < 0) input.at("scale").refuse("a scale cannot be negative");
  const std::string name = input.has("dist") ? input.at("dist").text() : "normal";
  if (name == "uniform") {
    return {Distribution::uniform, 2 * recipe.scale, -recipe.scale, recipe.seed};
  }
  if (name != "normal") input.at("dist").refuse("expected normal or uniform, not " + excerpt(name));
  return recipe;
}

/// Inputs are found by name, because the order of an object's keys means nothing.
std::vector<Workload::Input> read_bench_inputs(const Field& inputs, const OnnxOperator& op,
                                               Detail detail) {
  std::vector<Field> unclaimed = inputs.members();
  std::erase_if(unclaimed, [](const Field& input) { return input.is_null(); });
  std::vector<Workload::Input> result;
  for (const OnnxOperator::Input& role : op.inputs) {
    const auto input = std::ranges::find_if(unclaimed, [&](const Field& candidate) {
      return std::ranges::count(role.names, lower_case(candidate.key())) > 0;
    });
    if (input == unclaimed.end()) {
      if (role.optional) continue;
      inputs.refuse(fmt::format("{} needs an input named {}", op.onnx_name, role.names.front()));
    }
    const Recipe recipe =
        detail == Detail::everything ? read_bench_recipe(*input, result.size()) : Recipe();
    result.push_back({input->key(), read_declared_type(*input, detail), recipe, role.constant});
    unclaimed.erase(input);
  }
  if (!unclaimed.empty()) unclaimed.front().refuse(op.onnx_name + " has no such input");
  return result;
}

Attributes read_bench_attributes(const Field& entry) {
  Attributes attributes;
  for (const Field& field : entry.members_of("attrs")) {
    const Attribute value = narrowed(field.attribute());
    if (!is_unset(value)) attributes[field.key()] = value;
  }
  return attributes;
}

Field only_output(const Field& entry) {
  const Field outputs = entry.at("outputs");
  const std::vector<Field> members = outputs.members();
  if (members.size() == 1) return members.front();
  outputs.refuse(fmt::format("expected one output, not {}", members.size()));
}

Workload read_bench_workload(const Field& entry, const OnnxOperator& op, Detail detail) {
  const Field output = only_output(entry);
  Workload workload{read_bench_inputs(entry.at("inputs"), op, detail), {}, {{output.key(), {}}}};
  const Attributes attributes = read_bench_attributes(entry);
  try {
    Workload::Node node{op.op, {}, {output.key()}};
    node.attributes = translate_onnx_attributes(op, attributes, workload.inputs);
    for (const Workload::Input& input : workload.inputs) node.inputs.push_back(input.name);
    workload.nodes.push_back(std::move(node));
    infer_outputs(workload);
  } catch (const Error& error) {
    fail(error.kind(), "inputs and attrs: {}", error.what());
  }
  const TensorType declared = read_declared_type(output, detail);
  const TensorType& actual = workload.outputs.front().type;
  if (declared.shape != actual.shape) {
    output.at("shape").refuse(fmt::format("declared as {}, but {} gives {}",
                                          to_string(declared.shape), op.onnx_name,
                                          to_string(actual.shape)));
  }
  if (declared.dtype != actual.dtype) {
    output.at("dtype").refuse(fmt::format("declared as {}, but {} gives {}",
                                          dtype_name(declared.dtype), op.onnx_name,
                                          dtype_name(actual.dtype)));
  }
  return workload;
}

bool fits_conv(const Field& entry, const OnnxOperator& with_same_inputs) {
  try {
    const auto inputs =
        read_bench_inputs(entry.at("inputs"), with_same_inputs, Detail::shapes_only);
    return fits_onnx_conv(inputs[0].type.shape, inputs[1].type.shape,
                          read_declared_type(only_output(entry), Detail::shapes_only).shape,
                          read_bench_attributes(entry));
  } catch (const Error&) {
    return false;
  }
}

/// A case that fits both convolutions, or neither, says nothing. The others must agree.
std::string guess_operator(const std::vector<Field>& entries) {
  const OnnxOperator transposed = find_onnx_operator("ConvTranspose").value();
  std::set<std::string> votes;
  std::string misfit;
  for (const Field& entry : entries) {
    const bool conv = fits_conv(entry.as_root(), transposed);
    try {
      read_bench_workload(entry.as_root(), transposed, Detail::shapes_only);
      if (!conv) votes.insert("ConvTranspose");
    } catch (const Error& error) {
      if (conv) votes.insert("Conv");
      if (misfit.empty()) {
        misfit = fmt::format("case {}: {}", case_name_or_path(entry), error.what());
      }
    }
  }
  if (votes.size() == 1) return *votes.begin();
  reject("the file does not name its operator, and {}. Name it with --op, as in --op ConvTranspose",
         misfit.empty() ? "its shapes fit both Conv and ConvTranspose"
                        : "its shapes do not settle it (as ConvTranspose, " + misfit + ")");
}

std::string operator_name(const Field& root, const std::string& option, const std::string& path) {
  if (!option.empty()) return option;
  if (root.has("op")) return root.at("op").text();
  std::error_code ignored;
  std::string name = onnx_name_in_path(std::filesystem::absolute(path, ignored).string());
  return name.empty() ? guess_operator(root.items_of("cases")) : name;
}

void read_bench_labels(const Field& entry, Case& target) {
  if (trim(entry.at("name").text()).empty()) entry.at("name").refuse("it is empty");
  if (entry.has("preset")) target.presets = entry.at("preset").texts();
  if (const auto primary = entry.find_path({"bench", "primary"})) {
    target.primary = primary->boolean();
  }
  const std::optional<Field> provenance = entry.find("provenance");
  if (!provenance) return;
  for (const Field& note :
       provenance->is_object() ? provenance->members() : std::vector{*provenance}) {
    target.labels[provenance->is_object() ? "provenance." + note.key() : "provenance"] =
        note.display();
  }
}

void read_bench_metrics(const Field& entry, Case& target, SuiteBuilder& builder) {
  const std::optional<Field> metrics = entry.find_path({"bench", "metrics"});
  if (!metrics) return;
  Attributes names;
  for (const Field& variable : entry.members_of("vars")) {
    if (!variable.is_object()) names["args." + variable.key()] = variable.attribute();
  }
  for (const auto& [name, value] : target.parameters) names["attrs." + name] = value;
  add_shape_names(target.workload, names);
  for (const Field& metric : metrics->items()) {
    const std::string type = metric.at("type").text();
    if (is_metric_type(type)) {
      target.metrics.push_back(evaluate_metric(type, metric.at("value"), names));
    } else {
      builder.pass_over("the metric " + excerpt(type));
    }
  }
}

void refuse_unknown_bench_fields(const Field& entry, SuiteBuilder& builder) {
  refuse_unknown(unknown_outer_field(
      entry, {"preset", "vars", "attrs", "inputs", "outputs", "bench"}, builder));
  for (const Field& input : entry.members_of("inputs")) {
    if (input.is_object()) {
      refuse_unknown(unknown_field(input, {"shape", "dtype", "dist", "seed", "scale"}));
    }
  }
  // An output's recipe is for what it holds before the call.
  for (const Field& output : entry.members_of("outputs")) {
    if (output.is_object()) {
      refuse_unknown(unknown_field(output, {"shape", "dtype", "dist", "seed", "scale"}));
    }
  }
}

}  // namespace

bool is_bench_json(const Field& root) { return root.has("cases") && root.at("cases").is_array(); }

void read_bench_json(const Field& root, const std::string& op, SuiteBuilder& builder) {
  if (listed_cases(root.at("cases")).empty()) return;
  const std::string name = operator_name(root, op, builder.source());
  const std::optional<OnnxOperator> onnx = find_onnx_operator(name);
  std::string suite_name = onnx ? onnx->op : name;
  std::ranges::replace(suite_name, '_', '-');
  builder.set_name(suite_name);

  for (const Field& parameter : root.members_of("tunableSpace")) {
    try {
      builder.set_tunable(parameter.key(), parameter.integers());
    } catch (const Error&) {
      builder.pass_over("the field " + excerpt(parameter.path()));
    }
  }
  const std::optional<Field> unknown =
      unknown_outer_field(root, {"op", "version", "tunableSpace", "cases"}, builder);
  for (const Field& listed : root.items_of("cases")) {
    builder.add(case_name_or_path(listed), [&](Case& added) {
      const Field entry = listed.as_root();
      read_bench_labels(entry, added);
      if (!onnx) {
        fail(ErrorKind::unsupported, "kingpost does not have the operator {}; of ONNX's it has {}",
             name, join(onnx_operator_names()));
      }
      refuse_unknown(unknown);
      refuse_unknown_bench_fields(entry, builder);
      added.workload = read_bench_workload(entry, *onnx, Detail::everything);
      added.parameters = read_bench_attributes(entry);
      read_bench_metrics(entry, added, builder);
    });
  }
}

}  // namespace kingpost
