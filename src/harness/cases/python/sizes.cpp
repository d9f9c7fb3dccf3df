#include "harness/cases/python/sizes.h"

#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "suites/values.h"

namespace kingpost {
namespace {

/// Checking holds each tensor many times over, in f64 and in every worker. And a limit on the
/// arithmetic is to shorten a problem that only moves data, too.
int64_t most_fitted_bytes(double most_flops) {
  constexpr double flops_for_a_byte = 16;
  constexpr double always_quick = 32 << 20;
  const int64_t memory = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return static_cast<int64_t>(std::min(static_cast<double>(memory) / 64,
                                       std::max(most_flops / flops_for_a_byte, always_quick)));
}

std::string numbers_text(const Attributes& numbers) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : numbers) parts.push_back(name + "=" + format_value(value));
  return fmt::format("{}", fmt::join(parts, ","));
}

}  // namespace

FileSizes::FileSizes(const LoadOptions& options)
    : settings_(parse_settings(options.settings)), fit_gflop_(options.fit_gflop) {}

std::vector<SizedCase> FileSizes::cases_of(const std::string& name, const std::string& path,
                                           TaskProcess& process) {
  const auto names =
      process.ask({{"type", "names"}, {"path", path}}).at("names").get<std::set<std::string>>();
  seen_names_.insert(names.begin(), names.end());
  std::vector<Setting> own = settings_;
  std::erase_if(own, [&](const Setting& setting) { return !names.contains(setting.variable); });
  std::vector<SizedCase> cases;
  for (const Attributes& numbers : combinations(own, max_suite_cases)) {
    SizedCase& sized = cases.emplace_back(SizedCase{name, numbers});
    for (const Setting& setting : own) {
      sized.name += &setting == own.data() ? "/" : ",";
      sized.name += numbers_text({*numbers.find(setting.variable)});
    }
  }
  return cases;
}

void FileSizes::require_all_used(const std::string& argument) const {
  constexpr std::size_t most_listed = 20;
  for (const Setting& setting : settings_) {
    if (seen_names_.contains(setting.variable)) continue;
    const bool lists = !seen_names_.empty() && seen_names_.size() <= most_listed;
    reject("{}: --set {}: no such name is assigned at the top level{}", argument, setting.variable,
           lists ? fmt::format("; there are {}", fmt::join(seen_names_, ", ")) : "");
  }
}

void FileSizes::describe(TaskProcess& process, Case& test_case, TaskFile& file,
                         Suite& suite) const {
  if (fit_gflop_) {
    Json request = opening_request(file, 0);
    const double most_flops = std::min(*fit_gflop_ * 1e9, 1e30);
    request.update({{"type", "fit"},
                    {"most_flops", most_flops},
                    {"most_bytes", most_fitted_bytes(most_flops)}});
    file.numbers = attributes_from_json(process.ask(request).at("numbers"));
  }
  process.ask(opening_request(file, 0));
  const Json description = process.ask({{"type", "describe"}});
  describe_task(description, test_case, file);
  // The digest covers the parameters, so results of different sizes are never compared.
  test_case.parameters.insert(file.numbers.begin(), file.numbers.end());
  if (!file.numbers.empty()) test_case.labels["sizes"] = numbers_text(file.numbers);
  if (fit_gflop_ && static_cast<double>(file.flops) > *fit_gflop_ * 1e9) {
    suite.warnings.push_back(fmt::format("{}: --fit can shrink it only to {:.3g} GFLOP",
                                         test_case.name, static_cast<double>(file.flops) / 1e9));
  }
  if (!description.value("varies", true)) {
    suite.warnings.push_back(fmt::format(
        "{}: get_inputs() always gives the same values, so a kernel is tested only on those "
        "and their multiples",
        file.path));
  }
}

}  // namespace kingpost
