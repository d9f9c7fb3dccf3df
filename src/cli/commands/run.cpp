// `kingpost check` and `kingpost bench`.
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "cli/arguments/help.h"
#include "cli/arguments/selection.h"
#include "cli/arguments/shared_flags.h"
#include "cli/arguments/values.h"
#include "cli/cluster/shard.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/output/glob_as_output.h"
#include "cli/output/path_clashes.h"
#include "cli/output/recorder.h"
#include "cli/report/imported_times.h"
#include "cli/report/report.h"
#include "cli/report/reproduce.h"
#include "cli/report/verdicts.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/text.h"
#include "harness/timing/protocol.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view check_examples = R"(Examples:
  kingpost check conv-transpose iron
  kingpost check bench.json --filter '*depthwise*' --isa portable --seed 7
  kingpost check task.py --kernel mine.cpp --dump failed/
)";

constexpr std::string_view bench_examples = R"(Examples:
  kingpost bench conv-transpose --json results.json
  kingpost bench matmul --set M=128,4096 --set N=4096 --set K=4096 --set dtype=bf16
  kingpost bench nkibench --against torch --against onnxruntime
  kingpost bench iron --against ../main/build/kingpost --threshold 3
  kingpost bench task.py --kernel new.cpp --baseline old.cpp
  kingpost bench KernelBench/level1 --kernel solutions/
  kingpost bench kernelbench --resume
)";

/// The folder is made only when a case fails, but that is too late to learn that it cannot be.
void check_dump_folder(const std::string& folder) {
  if (folder.empty()) return;
  std::error_code error;
  std::filesystem::path nearest = std::filesystem::absolute(folder);
  while (!std::filesystem::exists(nearest, error)) nearest = nearest.parent_path();
  if (!std::filesystem::is_directory(nearest) || access(nearest.c_str(), W_OK | X_OK) != 0) {
    reject("--dump {}: {} is not a folder that can be written", folder, nearest.string());
  }
}

/// A scheduler ends a job by signalling all its processes, often the workers first. That must not
/// be saved as a kernel's crash, so a shard that sees one waits for a signal of its own.
void rule_out_cancellation(const CaseOutcome& outcome, bool is_shard) {
  constexpr double grace_seconds = 2;
  const auto may_have_been_killed = [](const Result& result) {
    return result.status == Status::runtime_error || result.status == Status::resource_exceeded ||
           result.status == Status::invalid_reference;
  };
  if (std::ranges::any_of(outcome.results, may_have_been_killed)) {
    sleep_unless_interrupted(is_shard ? grace_seconds : 0);
  }
}

/// One record for each selected case, in order. Those without results have yet to be run.
class Plan {
 public:
  Plan(const Selection& selection, const ImportedTimes& imported) {
    for (const SelectedSuite& suite : selection.suites) {
      for (const Case& each : suite.cases) entries_.push_back({&each, describe_case(each)});
    }
    for (Entry& entry : entries_) imported.attach(entry.record);
  }

  void reuse(std::vector<CaseRecord> saved) {
    std::map<std::pair<std::string, std::string>, CaseRecord*> by_name;
    for (CaseRecord& record : saved) by_name[{record.outcome.suite, record.outcome.name}] = &record;
    int reused = 0;
    for (auto& [test_case, record] : entries_) {
      const auto found = by_name.find({test_case->suite, test_case->name});
      if (found == by_name.end()) continue;
      if (found->second->workload == record.workload) {
        record.outcome = std::move(found->second->outcome);
        ++reused;
      } else {
        show_warning(fmt::format("{} has changed, so it runs again", printable(test_case->name)));
      }
    }
    if (saved.empty()) return;
    show_status(fmt::format("Resuming: {} of {} already done\n", reused,
                            counted(std::ssize(entries_), "case")));
  }

  /// Returns false if it was interrupted. If a case does not stop in time, `conclude` ends the
  /// process.
  bool run(Session& session, RunHeader& header, Recorder& recorder, const Reproduce& reproduce,
           const std::function<int()>& conclude) {
    try {
      Progress progress(within_deadline(conclude, [&] { return estimates(session); }),
                        header.settings.timed);
      const auto give_up = [&] {
        progress.erase();
        return conclude();
      };
      for (auto& [test_case, record] : entries_) {
        if (!record.outcome.results.empty()) continue;
        progress.begin(test_case->name);
        CaseOutcome outcome = within_deadline(give_up, [&, &next = *test_case] {
          return next.problem ? unsupported(next, header) : session.run(next);
        });
        rule_out_cancellation(outcome, header.shard.has_value());
        note_reproduction(outcome, reproduce);
        record.outcome = std::move(outcome);
        for (const auto& [name, rate] : session.ceilings()) {
          header.ceilings[name] = std::max(header.ceilings[name], rate);
        }
        progress.end(record.outcome);
        recorder.add(header, record);
      }
      return true;
    } catch (const Interrupted&) {
      return false;
    }
  }

  std::vector<CaseRecord> finished() const {
    std::vector<CaseRecord> records;
    for (const Entry& entry : entries_) {
      if (!entry.record.outcome.results.empty()) records.push_back(entry.record);
    }
    return records;
  }

  int64_t size() const { return std::ssize(entries_); }

 private:
  struct Entry {
    const Case* test_case;
    CaseRecord record;
  };

  static CaseOutcome unsupported(const Case& test_case, const RunHeader& header) {
    Result result;
    result.implementation = "kingpost";
    result.backend = header.environment.backend;
    result.device = header.environment.device;
    result.software = header.environment.software;
    result.status = Status::unsupported;
    result.message = test_case.problem.value_or(CaseProblem{}).message;
    return {test_case.suite, test_case.name, 0, 0, {result}, {}};
  }

  /// For each case that has yet to be run.
  std::vector<double> estimates(Session& session) const {
    std::vector<Case> runnable;
    std::vector<std::size_t> places;
    std::size_t pending = 0;
    for (const auto& [test_case, record] : entries_) {
      if (!record.outcome.results.empty()) continue;
      if (!test_case->problem) {
        runnable.push_back(*test_case);
        places.push_back(pending);
      }
      ++pending;
    }
    std::vector<double> seconds(pending);
    if (runnable.empty()) return seconds;
    const std::vector<double> guesses = session.estimate_seconds(runnable);
    for (std::size_t i = 0; i < places.size(); ++i) seconds[places[i]] = guesses.at(i);
    return seconds;
  }

  std::vector<Entry> entries_;
};

void show_interruption(const Run& run, int64_t planned, const Recorder& recorder) {
  show_status(
      fmt::format("Interrupted after {} of {}.\n", run.cases.size(), counted(planned, "case")));
  if (const auto file = recorder.saved_in()) {
    show_status(wrap(fmt::format(
        "The results so far are in {}. To continue, run the same command with --resume.",
        printable(*file))));
  }
}

void suggest_a_kernel(const RunOptions& options, const Selection& selection) {
  const Settings& settings = options.settings;
  if (!settings.kernels.empty() || !settings.runners.empty()) return;
  if (any_case_has(selection, &KindTraits::needs_user_kernel)) {
    show_warning("a Python task only defines an operator; give --kernel FILE to implement it");
  }
}

int run_on_cluster(const RunOptions& options) {
  Delivery delivery(options);
  const Selection selection = load_selection(options.cases);
  reject_glob_as_output(options, selection);
  suggest_a_kernel(options, selection);
  Run run = run_on_slurm(options, selection);
  const ImportedTimes imported(options.history);
  for (CaseRecord& record : run.cases) imported.attach(record);
  return delivery.deliver(run, reproducer(options, selection));
}

int run_here(const RunOptions& options) {
  Run run{.header = {.environment = describe_environment(options.settings.context),
                     .settings = options.settings,
                     .started = utc_now()}};
  describe_origin(run.header);
  Selection selection = load_selection(options.cases);
  reject_glob_as_output(options, selection);
  Recorder recorder(options);
  run.header.shard = narrow_to_shard(selection, options.cases);
  suggest_a_kernel(options, selection);
  run.header.invalid_cases = selection.invalid_cases;

  catch_interrupts();
  Session session = within_deadline(report_interruption, [&] { return Session(options.settings); });
  run.header.identities = session.identities();
  run.header.settings.cold = session.is_cold();
  Plan plan = within_deadline(report_interruption,
                              [&] { return Plan(selection, ImportedTimes(options.history)); });
  if (options.resume) plan.reuse(recorder.resume(run.header));
  const auto conclude = [&] {
    run.cases = plan.finished();
    // The file and the tables are each the only copy left if the other cannot be written.
    bool saved = true;
    try {
      recorder.finish(run.header);
    } catch (const Error& error) {
      show_error(error.what());
      saved = false;
    }
    std::FILE* tables = recorder.uses_standard_output() ? stderr : stdout;
    show(tables, render_report(run, reproducer(options, selection), palette_for(tables)));
    if (!run.header.complete) show_interruption(run, plan.size(), recorder);
    return saved ? exit_status(run) : exit_bad_input;
  };
  run.header.complete =
      plan.run(session, run.header, recorder, reproducer(options, selection), conclude);
  return conclude();
}

int run_command(const RunOptions& given) {
  if (given.slurm_shards > 0 && given.cases.shard_count > 0) {
    reject("--slurm runs every shard, so it takes no --shard");
  }
  RunOptions options = given;
  options.settings = completed(given.settings);
  reject_clashing_paths({json_path(options.json), history_path(options.history.path()),
                         dump_path(options.settings.dump_folder)},
                        input_paths(options.cases, options.settings));
  check_dump_folder(options.settings.dump_folder);
  return options.slurm_shards > 0 ? run_on_cluster(options) : run_here(options);
}

int evaluate_command(const RunOptions& given) {
  RunOptions options = given;
  options.settings.stays_warm = true;
  options.settings = completed(options.settings);
  if (!given.settings.kernels.empty() || !given.json.empty() || given.resume ||
      given.slurm_shards > 0 || given.cases.shard_count > 0 || !given.history.file.empty()) {
    reject("an evaluator takes no --kernel, --json, --history, --resume, --shard or --slurm");
  }
  check_dump_folder(options.settings.dump_folder);
  return serve_candidates(options);
}

void add_timing_flags(Flags& flags, Settings& settings) {
  flags.heading("Timing");
  flags.value("--protocol", "NAME", "kernelbench: the mean of 100 cold calls (default: kingpost)",
              [&settings](const std::string& flag, const std::string& name) {
                if (name != "kingpost" && find_protocol(name) == nullptr) {
                  reject("{} takes kingpost or {}, not '{}'", flag, kernelbench_protocol.name,
                         name);
                }
                settings.protocol = name == "kingpost" ? "" : name;
              });
  flags.toggle("--cold", "Flush the caches before each timed call", settings.cold);
  flags.value("--budget", "SECONDS", "Sampling time for one implementation on one case",
              [&settings](const std::string& flag, const std::string& text) {
                settings.budget_seconds = parse_seconds(flag, text);
              });
  flags.value(
      "--threshold", "PCT",
      fmt::format("A change within this is 'same' (default: {})", settings.threshold_percent),
      [&settings](const std::string& flag, const std::string& text) {
        settings.threshold_percent = parse_percent(flag, text);
      });
}

void add_implementation_flags(Flags& flags, Settings& settings) {
  flags.heading("Other implementations");
  flags.texts("--against", "PEER", "torch, onnxruntime, openvino, llama.cpp or another build",
              settings.against);
  add_user_code_flags(flags, settings);
  flags.text("--baseline", "FILE|COMMIT", "An earlier version of your kernel", settings.baseline);
  flags.toggle("--no-kingpost", "Leave kingpost's own kernels out", settings.without_ours);
}

void add_run_flags(Flags& flags, const Invocation& invocation, bool timed,
                   int (*command)(const RunOptions&) = run_command) {
  RunOptions& options = flags.runs(command);
  options.invocation = invocation;
  options.settings.timed = timed;
  options.history.disabled = !timed;
  add_case_flags(flags, options.cases);
  add_machine_flags(flags, options.settings.context);
  flags.value("--slurm", "N", "Run N shards as a Slurm job array, and merge them",
              [&options](const std::string& flag, const std::string& text) {
                options.slurm_shards = static_cast<int>(parse_whole(flag, text, 1, max_shards));
              });
  add_method_flags(flags, options.settings.math, options.settings.context);
  add_checking_flags(flags, options.settings);
  flags.value("--repeat", "N", "Check N more calls, to find races (default: your code, up to 256)",
              [&options](const std::string& flag, const std::string& text) {
                constexpr std::uint64_t most_calls = 1'000'000'000;
                options.settings.repeat = parse_whole(flag, text, 0, most_calls);
              });
  if (timed) add_timing_flags(flags, options.settings);
  add_implementation_flags(flags, options.settings);
  add_json_flag(flags, options.json);
  if (timed) add_history_flags(flags, options.history);
  flags.toggle("--resume", "Continue a run that was stopped", options.resume);
}

}  // namespace

void add_run_commands(Flags& program, const Invocation& invocation) {
  Flags check = program.command("check", "Verify cases against the f64 reference");
  add_run_flags(check, invocation, /*timed=*/false);
  check.footer([] { return measuring_footer(check_examples); });

  Flags bench = program.command("bench", "Verify cases, then time them");
  add_run_flags(bench, invocation, /*timed=*/true);
  bench.footer([] { return measuring_footer(bench_examples); });

  Flags evaluate = program.hidden_command("evaluate", "Serve Python's Evaluator");
  for (const bool timed : {false, true}) {
    Flags flags = evaluate.command(timed ? "bench" : "check", "As that command");
    add_run_flags(flags, invocation, timed, evaluate_command);
  }
}

int report_interruption() {
  show_status("kingpost: interrupted\n");
  return exit_interrupted;
}

}  // namespace kingpost::cli
