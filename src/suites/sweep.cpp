#include "suites/sweep.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "suites/text.h"
#include "suites/values.h"

namespace kingpost {
namespace {

std::size_t combination_count(const Sweep& sweep) {
  std::size_t count = 1;
  for (const SweepAxis& axis : sweep.axes) {
    count *= axis.choices.size();
    if (count > max_suite_cases) {
      reject("the sweep of {} is over the limit of {} cases", sweep.name, max_suite_cases);
    }
  }
  return count;
}

void add_combination(const Sweep& sweep, std::size_t index, SuiteBuilder& builder) {
  Attributes values = sweep.fixed;
  Case marked = sweep.common;
  std::vector<std::string> presets;
  std::vector<std::string> parts(sweep.axes.size());
  for (std::size_t i = sweep.axes.size(); i-- > 0;) {
    const SweepAxis& axis = sweep.axes[i];
    const SweepAxis::Choice& choice = axis.choices[index % axis.choices.size()];
    index /= axis.choices.size();
    values[axis.variable] = choice.value;
    presets.insert(presets.end(), choice.presets.begin(), choice.presets.end());
    parts[i] = fmt::format("{}={}", axis.variable, format_value(choice.value));
  }
  add_presets(presets, marked);
  builder.add(sweep.name + (parts.empty() ? "" : "/" + join(parts, ",")), [&](Case& added) {
    marked.name = added.name;
    added = marked;
    added.workload = sweep.graph.instantiate(values);
    added.parameters = sweep.graph.parameters(values);
    Attributes names = sweep.graph.complete(values);
    add_shape_names(added.workload, names);
    for (const Field& metric : sweep.metrics) {
      added.metrics.push_back(evaluate_metric(metric.key(), metric, names));
    }
  });
}

}  // namespace

std::vector<Setting> parse_settings(const std::vector<std::string>& settings) {
  std::vector<Setting> parsed;
  for (const std::string_view text : settings) {
    const std::size_t equals = text.find('=');
    const std::string variable(trim(text.substr(0, equals)));
    if (equals == std::string_view::npos || variable.empty()) {
      reject("--set {}: expected NAME=VALUE or NAME=VALUE,VALUE", text);
    }
    auto setting = std::ranges::find(parsed, variable, &Setting::variable);
    if (setting == parsed.end()) setting = parsed.insert(setting, Setting{variable});
    for (const std::string_view value : split(text.substr(equals + 1), ",")) {
      if (trim(value).empty()) reject("--set {}: a value is empty", text);
      setting->values.emplace_back(trim(value));
    }
  }
  return parsed;
}

std::vector<Attributes> combinations(const std::vector<Setting>& settings, std::size_t most) {
  std::vector<Attributes> choices(1);
  for (const Setting& setting : settings) {
    if (choices.size() * setting.values.size() > most) {
      reject("--set gives more than {} cases", most);
    }
    std::vector<Attribute> values;
    for (const std::string& text : setting.values) {
      if (std::ranges::count(values, parse_value(text)) == 0) values.push_back(parse_value(text));
    }
    for (const Attributes& earlier : std::exchange(choices, {})) {
      for (const Attribute& value : values) choices.emplace_back(earlier)[setting.variable] = value;
    }
  }
  return choices;
}

void apply_setting(const Setting& setting, Sweep& sweep) {
  SweepAxis axis{setting.variable};
  for (const std::string& text : setting.values) {
    try {
      const Attribute value = sweep.graph.convert(setting.variable, parse_value(text));
      if (std::ranges::count(axis.choices, value, &SweepAxis::Choice::value) == 0) {
        axis.choices.push_back({value});
      }
    } catch (const Error& error) {
      reject("--set {}={}: {}", setting.variable, text, error.what());
    }
  }
  const auto replaced = std::ranges::find(sweep.axes, setting.variable, &SweepAxis::variable);
  if (replaced == sweep.axes.end()) {
    sweep.axes.push_back(std::move(axis));
  } else {
    *replaced = std::move(axis);
  }
}

void add_sweep(const Sweep& sweep, SuiteBuilder& builder) {
  const std::size_t count = combination_count(sweep);
  builder.count_rereading(sweep.source_bytes, count - 1);
  for (std::size_t index = 0; index < count; ++index) add_combination(sweep, index, builder);
}

void add_presets(const std::vector<std::string>& presets, Case& target) {
  std::set<std::string> known(target.presets.begin(), target.presets.end());
  for (const std::string& preset : presets) {
    if (known.insert(preset).second) target.presets.push_back(preset);
    if (preset == "extensive") target.by_default = false;
  }
}

}  // namespace kingpost
