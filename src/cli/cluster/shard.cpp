#include "cli/cluster/shard.h"

#include <chrono>
#include <set>
#include <thread>

#include "base/error.h"
#include "cli/output/json_kinds.h"
#include "cli/report/verdicts.h"
#include "cli/terminal/text.h"
#include "history/results_file.h"
#include "history/shards.h"

namespace kingpost::cli {

std::vector<Shard> split_selection(const Selection& selection, int count) {
  std::vector<const Case*> cases;
  for (const SelectedSuite& suite : selection.suites) {
    for (const Case& each : suite.cases) cases.push_back(&each);
  }
  return split_into_shards(cases, count);
}

std::optional<Shard> narrow_to_shard(Selection& selection, const CaseOptions& options) {
  if (options.shard_count == 0) return std::nullopt;
  Shard shard = split_selection(selection, options.shard_count).at(options.shard_index - 1);
  std::set<std::pair<std::string, std::string>> members;
  for (const Shard::Member& member : shard.cases) members.emplace(member.suite, member.name);
  for (SelectedSuite& suite : selection.suites) {
    std::erase_if(suite.cases, [&members](const Case& each) {
      return !members.contains({each.suite, each.name});
    });
  }
  if (shard.cases.empty()) {
    show_warning(
        fmt::format("shard {}/{} is empty: there are more shards than distinct computations",
                    shard.index, shard.count));
  }
  return shard;
}

void sleep_unless_interrupted(double seconds) {
  constexpr double step = 0.05;
  for (int steps = static_cast<int>(seconds / step); steps > 0; --steps) {
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::duration<double>(step));
  }
  throw_if_interrupted();
}

Delivery::Delivery(const RunOptions& options)
    : history_(options.history), history_was_named_(!options.history.file.empty()) {
  if (!options.json.empty()) json_.emplace(options.json, results_kind());
}

int Delivery::deliver(const Run& run, const Reproduce& reproduce) {
  history_.add(run.header, run.cases);
  const std::string lacking = history_.finish(run.header);
  std::FILE* tables = json_ && json_->file().is_standard_output() ? stderr : stdout;
  show(tables, render_report(run, reproduce, palette_for(tables)));
  if (json_) {
    ResultsText text;
    for (const CaseRecord& record : run.cases) text.put(record);
    json_->save_all(run.header, text);
  }
  if (!lacking.empty() && history_was_named_) fail(ErrorKind::runtime, "{}", lacking);
  return exit_status(run);
}

}  // namespace kingpost::cli
