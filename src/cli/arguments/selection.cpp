#include "cli/arguments/selection.h"

#include <algorithm>
#include <limits>
#include <set>

#include "base/error.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/text.h"
#include "harness/cases/case_kind.h"
#include "harness/cases/read_suite.h"
#include "suites/text.h"

namespace kingpost::cli {
namespace {

std::string presets_of(const Suite& suite) {
  std::set<std::string> presets{"all"};
  for (const Case& each : suite.cases) presets.insert(each.presets.begin(), each.presets.end());
  return join({presets.begin(), presets.end()}, ", ");
}

std::string why_none_is_selected(const Suite& suite, const CaseOptions& options) {
  if (suite.cases.empty()) return "it has no cases";
  if (!options.preset.empty() && select_cases(suite, {}, options.preset).empty()) {
    return fmt::format("it has no preset '{}'; it has {}", options.preset, presets_of(suite));
  }
  if (!select_cases(suite, options.filters, "all").empty()) {
    return fmt::format("the cases that match need {} --preset; it has {}",
                       options.preset.empty() ? "a" : "another", presets_of(suite));
  }
  const std::string& filter = options.filters.front();
  const std::string wider = "*" + filter + "*";
  if (!select_cases(suite, {wider}, options.preset).empty()) {
    return fmt::format("a filter must match the whole name; try --filter {}", shell_quote(wider));
  }
  return fmt::format("no name matches --filter {}; of its {}, the first is {}", shell_quote(filter),
                     counted(std::ssize(suite.cases), "case"), suite.cases.front().name);
}

std::vector<std::string_view> label_items(const Case& each, const std::string& label) {
  const auto found = each.labels.find(label);
  return found == each.labels.end() ? std::vector<std::string_view>() : split(found->second, ", ");
}

/// Keeps the cases whose label lists one of `wanted`. If that leaves none, says what they list.
std::string keep_labelled(std::vector<Case>& cases, const std::string& label, std::string_view flag,
                          const std::vector<std::string>& wanted) {
  if (wanted.empty()) return "";
  std::set<std::string> known;
  std::erase_if(cases, [&](const Case& each) {
    const std::vector<std::string_view> items = label_items(each, label);
    for (const std::string_view item : items) known.emplace(item);
    return std::ranges::find_first_of(items, wanted) == items.end();
  });
  if (!cases.empty()) return "";
  return fmt::format("none has {} {}; they have {}", flag, join(wanted, " or "),
                     known.empty() ? "none" : join({known.begin(), known.end()}, ", "));
}

/// A case with a problem has no size, and stays so that it is reported. So does one that `--fit`
/// has made as small as it can.
std::string keep_small(std::vector<Case>& cases, double max_gflop, bool fit) {
  double least = std::numeric_limits<double>::infinity();
  std::erase_if(cases, [&](const Case& each) {
    if (each.problem || (fit && kind_of(each).traits().is_user_code)) return false;
    const double gflop = static_cast<double>(cost_of(each).flops) / 1e9;
    least = std::min(least, gflop);
    return gflop > max_gflop;
  });
  if (!cases.empty()) return "";
  return fmt::format("the smallest has {:.3g} GFLOP, which is over --max-gflop", least);
}

/// Applies --tag, --machine and --max-gflop. If they leave no case, says why.
std::string narrow(std::vector<Case>& cases, const CaseOptions& options) {
  std::string why = keep_labelled(cases, "tag", "--tag", options.tags);
  if (why.empty()) why = keep_labelled(cases, "machines", "--machine", options.machines);
  if (why.empty() && options.max_gflop) why = keep_small(cases, *options.max_gflop, options.fit);
  return why;
}

void add_suite(Selection& selection, const std::string& argument, std::string name,
               std::vector<Case> cases) {
  // Results are known by suite and case, and two files may well have one name.
  const auto is_taken = [&name](const SelectedSuite& other) { return other.name == name; };
  if (std::ranges::any_of(selection.suites, is_taken)) name = argument;
  while (std::ranges::any_of(selection.suites, is_taken)) name += '+';

  SelectedSuite& suite = selection.suites.emplace_back(SelectedSuite{argument, name, {}});
  for (Case& each : cases) {
    each.suite = name;
    if (each.problem && !each.problem->unsupported) {
      show_error(each.problem->message);
      selection.invalid_cases.push_back({name, each.name, each.problem->message});
    } else {
      suite.cases.push_back(std::move(each));
    }
  }
}

Suite read_showing_progress(const std::string& argument, const CaseOptions& options) {
  LoadOptions load = options.load;
  if (options.fit) {
    load.fit_gflop = options.max_gflop.value_or(std::numeric_limits<double>::infinity());
  }
  constexpr std::size_t files_to_a_line = 10;
  const bool interactive = is_interactive(stderr);
  load.progress = [&](std::size_t done, std::size_t total) {
    if (total < files_to_a_line || (!interactive && done % files_to_a_line != 0)) return;
    const std::string text = fmt::format("Reading file {} of {}", done + 1, total);
    // The cursor goes back, so that whatever comes next takes the line's place.
    show_status(interactive ? "\x1b[K" + text + "\r" : text + "\n");
  };
  Suite suite = read_suite(argument, load, options.filters);
  if (interactive) show_status("\x1b[K");
  return suite;
}

/// A mistyped filter beside a good one would otherwise drop cases in silence.
void warn_of_idle_filters(const std::vector<Suite>& suites, const CaseOptions& options) {
  for (const std::string& filter : options.filters) {
    const auto matches = [&](const Suite& suite) {
      return !select_cases(suite, {filter}, options.preset).empty();
    };
    if (std::ranges::none_of(suites, matches)) {
      show_warning(fmt::format("--filter {} selects no case", shell_quote(filter)));
    }
  }
}

}  // namespace

bool any_case_has(const Selection& selection, bool KindTraits::*trait) {
  return std::ranges::any_of(selection.suites, [&](const SelectedSuite& suite) {
    return std::ranges::any_of(suite.cases,
                               [&](const Case& each) { return kind_of(each).traits().*trait; });
  });
}

Selection load_selection(const CaseOptions& options) {
  Selection selection;
  std::vector<Suite> suites;
  std::vector<std::string> reasons;
  std::set<std::string> seen;
  for (const std::string& argument : options.suites) {
    if (!seen.insert(argument).second) continue;
    const Suite& suite = suites.emplace_back(read_showing_progress(argument, options));
    for (const std::string& warning : suite.warnings) show_warning(warning);
    std::vector<Case> cases = select_cases(suite, options.filters, options.preset);
    const std::string why =
        cases.empty() ? why_none_is_selected(suite, options) : narrow(cases, options);
    if (cases.empty()) {
      reasons.push_back(fmt::format("no case to run in {}: {}", argument, why));
    } else {
      add_suite(selection, argument, suite.name, std::move(cases));
      selection.suites.back().tunable_space = suite.tunable_space;
    }
  }
  if (selection.suites.empty()) reject("{}", join(reasons, "\n"));
  for (const std::string& reason : reasons) show_warning(reason);
  warn_of_idle_filters(suites, options);
  return selection;
}

}  // namespace kingpost::cli
