#include "history/published.h"

#include <algorithm>

#include "harness/files.h"
#include "history/fast_p.h"
#include "suites/load.h"

namespace kingpost {

std::string problem_key(const std::string& problem) { return "kernelbench:" + problem; }

std::vector<PublishedRun> runs_of(const ProblemTime& time) {
  static const Suite built_in = load_suite("kernelbench");
  std::vector<std::string> keys{problem_key(time.problem)};
  const auto same = std::ranges::find(built_in.cases, time.problem, &Case::name);
  if (same != built_in.cases.end()) keys.push_back(describe_case(*same).workload);
  std::vector<PublishedRun> runs;
  runs.reserve(keys.size());
  for (const std::string& key : keys) {
    const std::string digest =
        content_digest(key + time.time.value().implementation + time.document);
    runs.push_back({digest, key, *time.time, time.document});
  }
  return runs;
}

std::vector<PublishedRun> published_runs(History& history, const CaseRecord& record) {
  std::vector<PublishedRun> runs = history.published(record.workload);
  if (is_kernelbench_problem(record) && !record.labels.contains("sizes")) {
    std::ranges::move(history.published(problem_key(record.outcome.name)),
                      std::back_inserter(runs));
  }
  return runs;
}

}  // namespace kingpost
