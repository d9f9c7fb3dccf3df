// The bench.json of Hugging Face's WebGPU kernels: cases of one ONNX operator, which it does not
// name.
#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "suites/bench_workload.h"
#include "suites/onnx_node.h"
#include "suites/readers.h"
#include "suites/text.h"
#include "suites/unknown_fields.h"
#include "suites/values.h"

namespace kingpost {
namespace {

/// Those that a user's kernel can be given.
Attributes read_bench_attributes(const Field& entry) {
  Attributes attributes;
  for (const Field& field : entry.members_of("attrs")) {
    const auto is_whole = [](const Field& item) { return item.json().is_number_integer(); };
    if (field.is_array() && !std::ranges::all_of(field.items(), is_whole)) continue;
    const Attribute value = narrowed(field.attribute());
    if (!is_unset(value)) attributes[field.key()] = value;
  }
  return attributes;
}

/// Empty if the case's shapes fit the operator.
std::string misfit_as(const Field& entry, std::string_view op) {
  try {
    read_bench_workload(entry.as_root(), *find_onnx_operator(op), Detail::shapes_only);
    return {};
  } catch (const Error& error) {
    return fmt::format("case {}: {}", case_name_or_path(entry), error.what());
  }
}

/// A case that fits both convolutions, or neither, says nothing. The others must agree.
std::string guess_operator(const std::vector<Field>& entries) {
  std::set<std::string> votes;
  std::string first_misfit;
  for (const Field& entry : entries) {
    const std::string misfit = misfit_as(entry, "ConvTranspose");
    if (misfit.empty() != misfit_as(entry, "Conv").empty()) {
      votes.insert(misfit.empty() ? "ConvTranspose" : "Conv");
    }
    if (first_misfit.empty()) first_misfit = misfit;
  }
  if (votes.size() == 1) return *votes.begin();
  reject("the file does not name its operator, and {}. Name it with --op, as in --op ConvTranspose",
         first_misfit.empty()
             ? "its shapes fit both Conv and ConvTranspose"
             : "its shapes do not settle it (as ConvTranspose, " + first_misfit + ")");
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
      refuse_unknown(unknown_field(input, {"shape", "dtype", "dist", "seed", "scale", "data"}));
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
  const onnx::Translator* onnx = find_onnx_operator(name);
  builder.set_name(onnx != nullptr ? suite_name_for(onnx->name) : name);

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
      if (onnx == nullptr) {
        fail(ErrorKind::unsupported, "kingpost does not have the operator {}", name);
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
