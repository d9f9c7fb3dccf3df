#include "cli/output/glob_as_output.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "history/results_file.h"
#include "text/strings.h"

namespace kingpost::cli {
namespace {

/// The inputs that come straight after `--json FILE`.
std::set<std::string> inputs_after_json(const Invocation& invocation,
                                        const std::vector<std::string>& inputs) {
  const std::vector<std::string>& words = invocation.arguments;
  const auto flag = std::ranges::find(words, "--json");
  if (words.end() - flag < 2) return {};
  const std::set<std::string> known(inputs.begin(), inputs.end());
  return {flag + 2, std::find_if(flag + 2, words.end(),
                                 [&](const std::string& word) { return !known.contains(word); })};
}

/// Whether these are just what START*END gives, for the longest start and end that they share.
bool is_whole_pattern(const std::string& first, const std::set<std::string>& others) {
  if (others.empty()) return false;
  std::string start = first;
  std::string end = first;
  std::error_code error;
  for (const std::string& name : others) {
    // A shell sorts by its locale.
    const bool is_earlier = name < first && lower_case(name) < lower_case(first);
    if (is_earlier || !std::filesystem::exists(name, error)) return false;
    while (!name.starts_with(start)) start.pop_back();
    while (!name.ends_with(end)) end.erase(0, 1);
  }
  const std::string folder = start.substr(0, start.rfind('/') + 1);
  for (const auto& entry : std::filesystem::directory_iterator(folder + ".", error)) {
    const std::string file = entry.path().filename();
    if (start == folder && file.starts_with('.')) continue;
    const std::string name = folder + file;
    const bool matches = name.starts_with(start) && name.ends_with(end);
    if (matches && name != first && !others.contains(name)) return false;
  }
  return true;
}

std::vector<CaseRecord> cases_in(const std::string& file) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) return {};
  try {
    return read_results(file).cases;
  } catch (const Error&) {
    return {};  // It is empty, or of a kind that the output refuses for itself.
  }
}

[[noreturn]] void refuse_glob(const std::string& json) {
  reject(
      "--json {} would overwrite the results of another run, as after --json *.json. If it is "
      "meant to be the output, put --json FILE last",
      json);
}

}  // namespace

void reject_glob_as_output(const RunOptions& options, const Selection& selection) {
  if (options.resume) return;
  const auto others = inputs_after_json(options.invocation, options.cases.suites);
  if (!is_whole_pattern(options.json, others)) return;
  for (const CaseRecord& record : cases_in(options.json)) {
    if (std::ranges::count(selection.suites, record.outcome.suite, &SelectedSuite::name) == 0) {
      refuse_glob(options.json);
    }
  }
}

void reject_glob_as_output(const Invocation& invocation, const std::string& json,
                           const std::vector<std::string>& shards, const Run& merged) {
  if (inputs_after_json(invocation, shards).empty()) return;
  const auto names_of = [](const std::vector<CaseRecord>& cases) {
    std::set<std::pair<std::string, std::string>> names;
    for (const CaseRecord& record : cases) names.emplace(record.outcome.suite, record.outcome.name);
    return names;
  };
  const auto earlier = names_of(cases_in(json));
  if (earlier.empty()) return;
  // Two runs of one suite have the same cases too.
  if (shards.size() == 1 || earlier != names_of(merged.cases)) refuse_glob(json);
}

}  // namespace kingpost::cli
