// `kingpost merge`.
#include <algorithm>

#include "cli/arguments/shared_flags.h"
#include "cli/cluster/shard.h"
#include "cli/commands/commands.h"
#include "cli/output/glob_as_output.h"
#include "cli/output/path_clashes.h"
#include "cli/report/reproduce.h"
#include "history/results_file.h"
#include "history/shards.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view merge_examples = R"(Examples:
  kingpost bench iron --shard 1/2 --json 1.json    and --shard 2/2 on another machine
  kingpost merge 1.json 2.json --json iron.json
)";

struct MergeOptions {
  Invocation invocation;
  std::vector<std::string> files;
  std::string json;
  std::string history;
};

/// The options of a `check` or `bench` that would have made the whole run here.
RunOptions as_one_run(const MergeOptions& options, const RunHeader& header) {
  RunOptions whole{
      .invocation = options.invocation, .settings = header.settings, .json = options.json};
  ContextOptions& context = whole.settings.context;
  context.backend = header.environment.backend;
  context.device = header.environment.device_index;
  if (context.backend == "cpu") {
    context.isa = header.environment.isa;
    context.threads = header.environment.threads;
  }
  // Unless they were told not to, the shards have recorded themselves.
  whole.history.disabled = options.history.empty() || !header.settings.timed;
  if (!whole.history.disabled) whole.history.file = options.history;
  return whole;
}

int merge_command(const MergeOptions& options) {
  reject_clashing_paths({json_path(options.json), history_path(options.history)}, options.files);
  std::vector<RunPart> parts;
  for (const std::string& file : options.files) parts.push_back({file, read_results(file)});
  const Run run = merge_runs(parts);
  reject_glob_as_output(options.invocation, options.json, options.files, run);

  const RunOptions merged = as_one_run(options, run.header);
  const std::vector<std::string> built_in = builtin_suite_names();
  return Delivery(merged).deliver(run, [&](const CaseOutcome& outcome, const Result& result) {
    // A results file has a suite's name, but not its path.
    const bool known = std::ranges::count(built_in, outcome.suite) > 0;
    return reproduce_command(merged, known ? outcome.suite : "SUITE", outcome.name, result);
  });
}

}  // namespace

void add_merge_command(Flags& program, const Invocation& invocation) {
  Flags flags = program.command("merge", "Join the results of shards");
  MergeOptions& options = flags.runs(merge_command);
  options.invocation = invocation;
  flags.positionals("FILE", "The --json file of each shard", options.files);
  add_json_flag(flags, options.json);
  flags.text("--history", "FILE", "Record the joined run in this history", options.history);
  flags.footer(merge_examples);
}

}  // namespace kingpost::cli
