// kingpost's own suite format, which docs/suites.md defines. Unknown fields are refused, because
// here they can only be slips.
#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "suites/llama_case.h"
#include "suites/readers.h"
#include "suites/sweep.h"
#include "suites/text.h"

namespace kingpost {
namespace {

constexpr int64_t native_format_version = 1;
constexpr int64_t max_rule_draws = 1000;

double read_tolerance(const Field& field) {
  if (field.number() < 0) field.refuse("a tolerance cannot be negative");
  return field.number();
}

AccuracyRule read_rule(const Field& field) {
  field.allow_only({"relative_l2", "rtol", "atol", "draws"});
  AccuracyRule rule;
  if (field.has("relative_l2")) rule.relative_l2 = read_tolerance(field.at("relative_l2"));
  if (field.has("rtol") || field.has("atol")) {
    rule.allclose = {read_tolerance(field.at("rtol")), read_tolerance(field.at("atol"))};
  }
  if (const std::optional<Field> draws = field.find("draws")) {
    rule.draws = static_cast<int>(draws->integer(1, max_rule_draws));
  }
  return rule;
}

Attribute read_value(const Field& field, const std::string& variable, const GraphTemplate& graph) {
  const Attribute value = field.attribute();
  return field.blame([&] { return graph.convert(variable, value); });
}

SweepAxis read_axis(const Field& field, const GraphTemplate& graph) {
  SweepAxis axis{field.key()};
  for (const Field& item : field.items()) {
    if (!item.is_object()) {
      axis.choices.push_back({read_value(item, axis.variable, graph)});
      continue;
    }
    item.allow_only({"value", "preset"});
    axis.choices.push_back({read_value(item.at("value"), axis.variable, graph)});
    if (item.has("preset")) axis.choices.back().presets = item.at("preset").texts();
  }
  if (axis.choices.empty()) field.refuse("a sweep needs at least one value");
  return axis;
}

/// Applies the fields of a case, or of the defaults, over what the sweep already has.
void read_case_fields(const Field& entry, Sweep& sweep) {
  entry.allow_only(
      {"name", "graph", "set", "sweep", "preset", "primary", "rule", "metrics", "labels"});
  std::set<std::string> replaced;
  for (const Field& value : entry.members_of("set")) {
    sweep.fixed[value.key()] = read_value(value, value.key(), sweep.graph);
    replaced.insert(value.key());
  }
  const std::vector<Field> lists = entry.members_of("sweep");
  for (const Field& list : lists) {
    if (!replaced.insert(list.key()).second) list.refuse("it is also under set");
  }
  std::erase_if(sweep.axes,
                [&](const SweepAxis& axis) { return replaced.contains(axis.variable); });
  for (const Field& list : lists) sweep.axes.push_back(read_axis(list, sweep.graph));
  for (const Field& field : entry.members_except({"sweep"})) {
    sweep.source_bytes += field.display().size();
  }
  if (entry.has("metrics")) sweep.metrics = entry.members_of("metrics");
  for (const Field& metric : sweep.metrics) {
    if (!is_metric_type(metric.key())) metric.refuse("the metrics are gflops and bandwidth");
  }
  if (entry.has("preset")) add_presets(entry.at("preset").texts(), sweep.common);
  if (entry.has("primary")) sweep.common.primary = entry.at("primary").boolean();
  if (entry.has("rule")) sweep.common.rule = read_rule(entry.at("rule"));
  for (const Field& label : entry.members_of("labels")) {
    sweep.common.labels[label.key()] = label.display();
  }
}

class NativeReader {
 public:
  explicit NativeReader(const Field& root)
      : defaults_(root.find("defaults")),
        defaults_bytes_(defaults_ ? defaults_->display().size() : 0) {
    for (const Field& graph : root.members_of("graphs")) {
      if (!graph.is_null()) own_.emplace(graph.key(), OwnGraph{graph, graph.display().size()});
    }
  }

  /// The bytes outside the entry that reading it takes.
  std::size_t shared_bytes(const Field& entry) const {
    const Field& holder = graph_holder(entry);
    return defaults_bytes_ + (holder.has("graph") ? graph_bytes(holder.at("graph")) : 0);
  }

  Sweep read_sweep(const Field& entry) const {
    const Field graph = graph_holder(entry).at("graph");
    Sweep sweep{entry.has("name") ? entry.at("name").text() : graph.text(), find_graph(graph)};
    if (trim(sweep.name).empty()) entry.at("name").refuse("it is empty");
    sweep.source_bytes = graph_bytes(graph);
    if (defaults_) read_case_fields(*defaults_, sweep);
    read_case_fields(entry, sweep);
    return sweep;
  }

 private:
  struct OwnGraph {
    Field definition;
    std::size_t bytes = 0;
  };

  const Field& graph_holder(const Field& entry) const {
    return !entry.has("graph") && defaults_ && defaults_->has("graph") ? *defaults_ : entry;
  }

  std::size_t graph_bytes(const Field& name) const {
    const auto own = own_.find(name.display());
    return own == own_.end() ? 0 : own->second.bytes;
  }

  GraphTemplate find_graph(const Field& name) const {
    if (const auto own = own_.find(name.text()); own != own_.end()) {
      return read_graph_template(own->second.definition);
    }
    if (name.text() == "llama") return llama_graph();
    const auto builtin = builtin_graphs().find(name.text());
    if (builtin == builtin_graphs().end()) {
      name.refuse(excerpt(name.text()) + " is neither under graphs nor a built-in operator");
    }
    return builtin->second;
  }

  std::optional<Field> defaults_;
  std::size_t defaults_bytes_;
  std::map<std::string, OwnGraph> own_;
};

void check_format_version(const Field& root) {
  if (!root.has("kingpost_suite")) {
    reject("this looks like a kingpost suite, but lacks \"kingpost_suite\": {}",
           native_format_version);
  }
  const Field version = root.at("kingpost_suite");
  if (version.integer() != native_format_version) {
    version.refuse(fmt::format("this kingpost reads version {}, not {}", native_format_version,
                               version.integer()));
  }
}

}  // namespace

bool is_native_suite(const Field& root) {
  if (root.has("kingpost_suite")) return true;
  if (!root.has("cases") || !root.at("cases").is_array()) return false;
  return std::ranges::any_of(root.items_of("cases"), [](const Field& c) { return c.has("graph"); });
}

void read_native_suite(const Field& root, const std::vector<std::string>& settings,
                       SuiteBuilder& builder) {
  check_format_version(root);
  root.allow_only(
      {"kingpost_suite", "name", "about", "graphs", "defaults", "tunable_space", "cases"});
  builder.set_name(root.has("name") ? root.at("name").text()
                                    : std::filesystem::path(builder.source()).stem().string());
  for (const Field& parameter : root.members_of("tunable_space")) {
    builder.set_tunable(parameter.key(), parameter.integers());
  }
  const NativeReader reader(root);
  const std::vector<Setting> parsed = parse_settings(settings);
  std::set<std::string> applied;
  for (const Field& entry : root.at("cases").items()) {
    builder.count_rereading(reader.shared_bytes(entry), 1);
    std::optional<Sweep> sweep;
    try {
      sweep = reader.read_sweep(entry.as_root());
    } catch (const Error& error) {
      builder.add(case_name_or_path(entry), [&](Case&) { throw Error(error); });
      continue;
    }
    for (const Setting& setting : parsed) {
      if (!sweep->graph.find(setting.variable)) continue;
      apply_setting(setting, *sweep);
      applied.insert(setting.variable);
    }
    add_sweep(*sweep, builder);
  }
  for (const Setting& setting : parsed) {
    if (applied.contains(setting.variable)) continue;
    reject("--set {}: no graph of this suite has a value of that name", setting.variable);
  }
}

}  // namespace kingpost
