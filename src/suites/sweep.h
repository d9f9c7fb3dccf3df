// A graph and lists of values, which give one case for each combination.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "suites/graph_template.h"
#include "suites/suite_builder.h"

namespace kingpost {

struct SweepAxis {
  struct Choice {
    Attribute value;
    std::vector<std::string> presets{};
  };
  std::string variable;
  std::vector<Choice> choices{};
};

struct Sweep {
  std::string name;
  GraphTemplate graph;
  Attributes fixed{};
  /// The last varies fastest.
  std::vector<SweepAxis> axes{};
  /// The presets, rule and labels that all its cases share.
  Case common{};
  /// Expressions for the work of a call, each under its metric's type.
  std::vector<Field> metrics{};
  /// How much of the file each of its cases is made from.
  std::size_t source_bytes = 0;
};

/// One `--set NAME=VALUE,VALUE`.
struct Setting {
  std::string variable;
  std::vector<std::string> values{};
};
/// Settings of one name are joined.
std::vector<Setting> parse_settings(const std::vector<std::string>& settings);
/// Each choice of one value from every setting, the last varying fastest. Throws past `most`.
std::vector<Attributes> combinations(const std::vector<Setting>& settings, std::size_t most);
/// Sweeps the setting's values in place of any that the sweep had for that variable.
void apply_setting(const Setting& setting, Sweep& sweep);

/// Adds the cases, named as `name/M=128,dtype=bf16`.
void add_sweep(const Sweep& sweep, SuiteBuilder& builder);

/// Gives a case more presets. One marked `extensive` no longer runs by default.
void add_presets(const std::vector<std::string>& presets, Case& target);

}  // namespace kingpost
