#include "suites/suite_builder.h"

#include <algorithm>

#include "base/error.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "suites/graph_template.h"
#include "suites/llama_case.h"
#include "suites/text.h"
#include "suites/values.h"

namespace kingpost {
namespace {

bool is_control_character(unsigned char c) { return c < ' ' || c == 0x7F; }

/// Costs can overflow where sizes do not, and that must show now and not in the middle of a run.
void check_cost(const Workload& workload) {
  try {
    const Graph graph = build_graph(workload);
    const Cost cost = cost_of(Access::data(graph));
    checked_add(cost.bytes_read, cost.bytes_written);
  } catch (const Error& error) {
    fail(error.kind(), "inputs: the shapes are too large to count the work: {}", error.what());
  }
}

/// For each part of a case, beside its text.
constexpr std::size_t part_bytes = 32;

std::size_t attribute_bytes(const Attributes& attributes) {
  std::size_t bytes = 0;
  for (const auto& [name, value] : attributes) {
    bytes += part_bytes + name.size();
    if (const auto* word = std::get_if<std::string>(&value)) bytes += word->size();
    if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
      bytes += list->size() * sizeof(int64_t);
    }
  }
  return bytes;
}

/// Roughly what the case would take to write out.
std::size_t case_bytes(const Case& each) {
  const Workload& workload = each.workload;
  std::size_t bytes = attribute_bytes(each.parameters) + attribute_bytes(workload.llama);
  const auto count = [&bytes](const std::string& text) { bytes += part_bytes + text.size(); };
  count(each.name);
  if (each.problem) count(each.problem->message);
  std::ranges::for_each(each.presets, count);
  for (const auto& [key, value] : each.labels) count(key + value);
  for (const Workload::Input& input : workload.inputs) count(input.name);
  for (const Workload::Output& output : workload.outputs) count(output.name);
  for (const Workload::Node& node : workload.nodes) {
    std::ranges::for_each(node.inputs, count);
    std::ranges::for_each(node.outputs, count);
    bytes += attribute_bytes(node.attributes);
  }
  return bytes;
}

void check_case_count(std::size_t count) {
  if (count > max_suite_cases) reject("the suite is over the limit of {} cases", max_suite_cases);
}

void check_expanded_size(std::size_t bytes) {
  if (bytes <= max_expanded_suite_bytes) return;
  reject(
      "the suite is over the limit of {} once each case has its own copy of its names, labels, "
      "values and graph",
      format_bytes(max_expanded_suite_bytes));
}

}  // namespace

void SuiteBuilder::set_tunable(const std::string& parameter, const std::vector<int64_t>& values) {
  suite_.tunable_space[parameter] = values;
}

void SuiteBuilder::warn(const std::string& message) {
  suite_.warnings.push_back(fmt::format("{}: {}", source_, message));
}

void SuiteBuilder::count_rereading(std::size_t bytes, std::size_t cases) {
  check_expanded_size(reread_bytes_ += bytes * cases);
}

void SuiteBuilder::add(const std::string& name, const std::function<void(Case&)>& fill) {
  check_case_count(suite_.cases.size() + 1);
  Case added;
  added.name = name;
  std::ranges::replace_if(added.name, is_control_character, ' ');
  const int count = ++name_counts_[added.name];
  if (count > 1) added.name += fmt::format(" ({})", count);
  try {
    fill(added);
    if (count > 1) reject("name: a duplicate of an earlier case's name");
    if (added.workload.is_llama()) {
      has_llama_ = true;
      finish_llama_case(added, llama_);
    } else if (!added.kind) {
      check_cost(added.workload);
    }
  } catch (const Error& error) {
    const bool unsupported = error.kind() == ErrorKind::unsupported;
    const std::string place = unsupported ? "" : fmt::format("{}: case {}: ", source_, added.name);
    added.problem = {unsupported, place + error.what()};
    added.workload = {};
  }
  check_expanded_size(held_bytes_ += suite_.name.size() + case_bytes(added));
  suite_.cases.push_back(std::move(added));
}

Suite SuiteBuilder::finish() {
  if (suite_.cases.empty()) reject("the suite has no cases");
  if (!has_llama_ && !(llama_.model + llama_.cache).empty()) {
    warn("--model and --cache are for Llama cases, and it has none");
  }
  if (!passed_over_.empty()) {
    warn("passed over " + shortened(join({passed_over_.begin(), passed_over_.end()}), 500));
  }
  for (Case& each : suite_.cases) each.suite = suite_.name;
  return std::move(suite_);
}

std::vector<Field> listed_cases(const Field& list) {
  std::vector<Field> items = list.items();
  check_case_count(items.size());
  return items;
}

std::string case_name_or_path(const Field& entry) {
  if (!entry.has("name") || !entry.at("name").is_text()) return entry.path();
  const std::string name(trim(entry.at("name").text()));
  return name.empty() ? entry.path() : name;
}

void add_shape_names(const Workload& workload, Attributes& names) {
  const auto add = [&](const auto& tensors) {
    for (const auto& tensor : tensors) {
      const Dims& shape = tensor.type.shape;
      names["shapes." + tensor.name] = std::vector<int64_t>(shape.begin(), shape.end());
    }
  };
  add(workload.inputs);
  add(workload.outputs);
}

bool is_metric_type(std::string_view type) { return type == "gflops" || type == "bandwidth"; }

Metric evaluate_metric(const std::string& type, const Field& work, const Attributes& names) {
  const Attribute value = evaluate_field(work, names);
  const double amount = work.blame([&] { return to_number(value); });
  if (amount < 0) work.refuse(fmt::format("the work of a call cannot be {}", amount));
  return {type, amount};
}

}  // namespace kingpost
