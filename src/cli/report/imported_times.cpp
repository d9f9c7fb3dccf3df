#include "cli/report/imported_times.h"

#include <algorithm>

#include "history/published.h"
#include "kingpost/error.h"

namespace kingpost::cli {

ImportedTimes::ImportedTimes(const HistoryOptions& options) {
  if (options.disabled) return;
  try {
    history_ = std::make_unique<History>(options.path(), History::Open::existing);
  } catch (const Error&) {
    return;
  }
}

void ImportedTimes::attach(CaseRecord& record) const {
  std::vector<PublishedRun> runs;
  try {
    if (history_) runs = published_runs(*history_, record);
  } catch (const Error&) {
    return;
  }
  std::ranges::stable_sort(runs, {}, [](const PublishedRun& run) { return run.time.ns; });
  for (const PublishedRun& run : runs) {
    if (!record.published) {
      record.published = run.time;
    } else if (record.published->ns != run.time.ns ||
               record.published->hardware != run.time.hardware) {
      record.also_published.push_back(run.time);
    }
  }
}

}  // namespace kingpost::cli
