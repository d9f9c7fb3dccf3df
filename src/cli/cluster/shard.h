// `--shard`, `--slurm` and `merge`: one selection of cases on many machines.
#pragma once

#include <optional>
#include <vector>

#include "cli/arguments/selection.h"
#include "cli/output/history_writer.h"
#include "cli/report/report.h"
#include "history/results_writer.h"

namespace kingpost::cli {

std::vector<Shard> split_selection(const Selection& selection, int count);

/// With `--shard`, drops the other shards' cases, and returns this one.
std::optional<Shard> narrow_to_shard(Selection& selection, const CaseOptions& options);

/// Runs `--slurm` shards as a job array, and merges them. Throws Error, keeping the finished ones
/// for `--resume`, if some cannot be finished.
Run run_on_slurm(const RunOptions& options, const Selection& selection);

/// Throws Interrupted after Ctrl-C or SIGTERM.
void sleep_unless_interrupted(double seconds);

/// Where a run that was made elsewhere goes: to the `--json` file, the history and the terminal.
class Delivery {
 public:
  /// Throws Error if one of those files cannot be used.
  explicit Delivery(const RunOptions& options);

  /// Returns the exit status.
  int deliver(const Run& run, const Reproduce& reproduce);

 private:
  HistoryWriter history_;
  bool history_was_named_;
  std::optional<ResultsWriter> json_;
};

}  // namespace kingpost::cli
