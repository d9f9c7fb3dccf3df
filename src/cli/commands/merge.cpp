// `kingpost merge`.
#include <algorithm>

#include "cli/cluster/shard.h"
#include "cli/commands/commands.h"
#include "cli/output/glob_as_output.h"
#include "cli/report/reproduce.h"
#include "history/results_file.h"
#include "history/shards.h"

namespace kingpost::cli {

int merge_command(const Options& options) {
  std::vector<RunPart> parts;
  for (const std::string& file : options.files) parts.push_back({file, read_results(file)});
  const Run run = merge_runs(parts);
  reject_pattern_slip(options, run);

  Options merged = options;
  merged.settings = run.header.settings;
  merged.settings.context.backend = run.header.environment.backend;
  merged.settings.context.device = run.header.environment.device_index;
  if (run.header.environment.backend == "cpu") {
    merged.settings.context.isa = run.header.environment.isa;
    merged.settings.context.threads = run.header.environment.threads;
  }
  merged.command = merged.settings.timed ? "bench" : "check";
  // Unless they were told not to, the shards have recorded themselves.
  merged.no_history = merged.history.empty();
  const std::vector<std::string> built_in = builtin_suite_names();
  return Delivery(merged).deliver(run, [&](const CaseOutcome& outcome, const Result& result) {
    // A results file has a suite's name, but not its path.
    const bool known = std::ranges::count(built_in, outcome.suite) > 0;
    return reproduce_command(merged, known ? outcome.suite : "SUITE", outcome.name, result);
  });
}

}  // namespace kingpost::cli
