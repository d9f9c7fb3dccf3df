// `kingpost tune`.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/arguments/help.h"
#include "cli/arguments/selection.h"
#include "cli/arguments/shared_flags.h"
#include "cli/arguments/values.h"
#include "cli/cluster/shard.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/output/json_kinds.h"
#include "cli/output/json_output.h"
#include "cli/output/path_clashes.h"
#include "cli/report/tuning_report.h"
#include "cli/report/verdicts.h"
#include "cli/terminal/text.h"
#include "harness/cases/case_kind.h"
#include "harness/tuning/tuner.h"
#include "history/schema.h"
#include "history/tuning_store.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view tune_examples = R"(Examples:
  kingpost tune conv-transpose --tuning winners.txt
  kingpost bench conv-transpose --tuning winners.txt
  kingpost tune nkibench --math fast --budget 60 --json trials.json
  kingpost tune task.py --kernel mine.cpp --sweep TILE=16,32,64
)";

struct TuneOptions {
  CaseOptions cases;
  Settings settings;
  Sweeps sweeps;
  std::string json;
  std::string winners_file;  ///< Empty for the default.

  std::string winners() const { return winners_file.empty() ? default_tuning_file : winners_file; }
};

std::string winners_path(const TuneOptions& options) {
  std::string path = options.winners();
  if (const std::error_code error = make_folder_for(path)) {
    reject("cannot write {}: {}", path, error.message());
  }
  return path;
}

/// The settings for each thing to be tuned.
std::vector<Settings> tuning_subjects(const Settings& settings) {
  Settings ours = settings;
  ours.kernels.clear();
  ours.runners.clear();
  std::vector<Settings> subjects;
  for (const std::string& kernel : settings.kernels) subjects.emplace_back(ours).kernels = {kernel};
  for (const std::string& runner : settings.runners) subjects.emplace_back(ours).runners = {runner};
  return subjects.empty() ? std::vector{ours} : subjects;
}

bool tunes_user_code(const TuneOptions& options) {
  return !options.settings.kernels.empty() || !options.settings.runners.empty();
}

Sweeps sweeps_for(const SelectedSuite& suite, const TuneOptions& options) {
  Sweeps sweeps = options.sweeps;
  sweeps.insert(suite.tunable_space.begin(), suite.tunable_space.end());
  for (const auto& sweep : sweeps) {
    const std::string& name = sweep.first;
    if (name.empty() || name != tuning_field(name) || name.find_first_of(",=") != name.npos) {
      reject("'{}' cannot be swept: a name must have no ',', '=', '|' or stray blanks", name);
    }
  }
  if (sweeps.empty() && tunes_user_code(options)) {
    reject("{} has no tunableSpace, so give the values to try with --sweep NAME=V1,V2",
           suite.argument);
  }
  return sweeps;
}

bool has_knob(const TunedCase& tuned, const std::string& name) {
  return std::ranges::any_of(tuned.problems, [&](const TunedProblem& problem) {
    const auto sets_it = [&](const TuningTrial& trial) {
      return trial.choice.knobs.contains(name);
    };
    return problem.usual.knobs.contains(name) || std::ranges::any_of(problem.trials, sets_it);
  });
}

class TuningRun {
 public:
  explicit TuningRun(const TuneOptions& options)
      : options_(options),
        output_(options.json, tuning_kind()),
        header_{.environment = describe_environment(options.settings.context),
                .settings = options.settings},
        selection_(load_selection(options.cases)),
        path_(winners_path(options)),
        store_(path_) {
    narrow_to_shard(selection_, options.cases);
    for (const SelectedSuite& suite : selection_.suites) {
      sweeps_.push_back(sweeps_for(suite, options));
      planned_ += suite.cases.size();
    }
  }

  int run() {
    const TuningFile earlier = store_.read();
    if (!earlier.damage().empty()) show_warning(earlier.damage());
    catch_interrupts();
    const std::vector<Settings> subjects = tuning_subjects(options_.settings);
    planned_ *= subjects.size();
    int status = selection_.invalid_cases.empty() ? exit_ok : exit_bad_input;
    try {
      for (const Settings& subject : subjects) tune_all(subject, earlier);
      store_.settle();
      header_.complete = true;
      warn_of_idle_sweeps();
    } catch (const Interrupted&) {
      return conclude_early();
    } catch (const Error& error) {
      // The table and the JSON are then the only copy of what was found.
      show_error(error.what());
      status = exit_bad_input;
    }
    if (all_.empty()) return status;
    report(status != exit_bad_input || header_.complete);
    const auto failed = [](const TunedCase& tuned) { return has_failed(tuned.untuned); };
    if (status != exit_ok) return status;
    if (std::ranges::any_of(all_, failed)) return exit_failed;
    if (!ran_no_user_code()) return exit_ok;
    const TunedCase& first = all_[of_user_.front()];
    show_error(nothing_checked(first.name, first.untuned));
    return exit_bad_input;
  }

 private:
  bool ran_no_user_code() const {
    return !of_user_.empty() && std::ranges::all_of(of_user_, [this](std::size_t index) {
      return all_[index].untuned.status == Status::unsupported;
    });
  }

  int conclude_early() {
    show_status(fmt::format("Interrupted after {} of {}.\n", all_.size(),
                            counted(static_cast<std::int64_t>(planned_), "case")));
    if (all_.empty()) return exit_interrupted;
    report(true);
    store_.settle();
    return exit_interrupted;
  }

  void tune_all(const Settings& subject, const TuningFile& earlier) {
    const auto give_up = [this] { return conclude_early(); };
    Tuner tuner =
        within_deadline(give_up, [&] { return Tuner(subject, earlier, options_.sweeps); });
    for (std::size_t i = 0; i < selection_.suites.size(); ++i) {
      sections_.push_back(all_.size());
      for (const Case& test_case : selection_.suites[i].cases) {
        const TunedCase& tuned = all_.emplace_back(
            within_deadline(give_up, [&] { return tuner.tune(test_case, sweeps_[i]); }));
        show_status(fmt::format("[{}/{}] {}: {}\n", all_.size(), planned_, printable(tuned.name),
                                tuning_summary(tuned)));
        store_.add(tuned);
        if (tunes_user_code(options_) || kind_of(test_case).traits().is_user_code) {
          of_user_.push_back(all_.size() - 1);
        }
      }
    }
  }

  void warn_of_idle_sweeps() const {
    if (tunes_user_code(options_)) return;
    for (const auto& sweep : options_.sweeps) {
      const auto uses_it = [&](const TunedCase& tuned) { return has_knob(tuned, sweep.first); };
      if (std::ranges::any_of(all_, uses_it)) continue;
      show_warning(fmt::format("--sweep {}: no kernel that was tried has that knob", sweep.first));
    }
  }

  void report(bool saved) {
    std::string text;
    for (std::size_t i = 0; i < sections_.size(); ++i) {
      const std::size_t end = i + 1 < sections_.size() ? sections_[i + 1] : all_.size();
      const auto cases = std::span(all_).subspan(sections_[i], end - sections_[i]);
      if (cases.empty()) continue;
      text += "\n" + render_tuning(cases, header_, palette_for(output_.tables()));
    }
    std::int64_t winners = 0;
    for (const TunedCase& tuned : all_) {
      winners += std::ranges::count_if(tuned.problems, [](const TunedProblem& problem) {
        return problem.winner && problem.same_as.empty();
      });
    }
    if (winners > 0 && saved) {
      text += "\n" + wrap(printable(fmt::format("Kept {}. To use {}, pass --tuning {}",
                                                counted(winners, "winner"),
                                                winners == 1 ? "it" : "them", shell_quote(path_))));
    }
    show(output_.tables(), text);
    output_.write(header_.environment, document());
  }

  Json document() const {
    Json protocol = protocol_to_json(options_.settings);
    protocol.update({{"command", "tune"}, {"tuning", path_}, {"sweeps", options_.sweeps}});
    const RatioSummary gains = tuning_gains(all_);
    Json fields = {{"complete", header_.complete},
                   {"protocol", protocol},
                   {"geomean_speedup", gains.count() > 0 ? Json(gains.geomean()) : Json()}};
    for (const TunedCase& tuned : all_) fields["cases"].push_back(tuned_case_to_json(tuned));
    for (const InvalidCase& invalid : selection_.invalid_cases) {
      fields["invalid_cases"].push_back(invalid_case_to_json(invalid));
    }
    return fields;
  }

  const TuneOptions& options_;
  JsonOutput output_;
  RunHeader header_;
  Selection selection_;
  std::string path_;
  TuningStore store_;
  std::vector<Sweeps> sweeps_;  ///< For each suite.
  std::size_t planned_ = 0;
  std::vector<TunedCase> all_;
  /// Those among them that run the user's code.
  std::vector<std::size_t> of_user_;
  /// Where in `all_` each implementation's cases of each suite begin.
  std::vector<std::size_t> sections_;
};

int tune_command(const TuneOptions& given) {
  TuneOptions options = given;
  options.settings = completed(given.settings);
  reject_clashing_paths({json_path(options.json),
                         {"--tuning", "the tuning file", options.winners()},
                         dump_path(options.settings.dump_folder)},
                        input_paths(options.cases, options.settings));
  return TuningRun(options).run();
}

}  // namespace

void add_tune_command(Flags& program) {
  Flags flags = program.command("tune", "Search the candidates, and keep the winners");
  TuneOptions& options = flags.runs(tune_command);
  Settings& settings = options.settings;
  add_case_flags(flags, options.cases);
  add_machine_flags(flags, settings.context);
  flags.heading("Search");
  add_math_flag(flags, settings.math);
  flags.value("--budget", "SECONDS", "For the trials of one case (default: 10, or 120 calls)",
              [&settings](const std::string& flag, const std::string& text) {
                settings.budget_seconds = parse_seconds(flag, text);
              });
  flags.value("--sweep", "NAME=V1,V2", "Values to try for a knob, parameter or macro",
              [&options](const std::string& flag, const std::string& text) {
                const auto sweep = parse_sweep(flag, text);
                if (!options.sweeps.insert(sweep).second) {
                  reject("{} {} is given twice", flag, sweep.first);
                }
              });
  flags.value("--threshold", "PCT",
              fmt::format("The least gain that is kept (default: {})", settings.threshold_percent),
              [&settings](const std::string& flag, const std::string& text) {
                settings.threshold_percent = parse_percent(flag, text);
              });
  flags.toggle("--cold", "Flush the caches before each timed call", settings.cold);
  add_checking_flags(flags, settings);
  flags.heading("Your code, in place of kingpost's");
  add_user_code_flags(flags, settings);
  add_json_flag(flags, options.json);
  flags.text("--tuning", "FILE", "Where winners are kept (default: .kingpost/tuning.txt)",
             options.winners_file);
  flags.footer([] { return measuring_footer(tune_examples); });
}

}  // namespace kingpost::cli
