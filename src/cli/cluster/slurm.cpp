// `--slurm`. The tasks and this process share nothing but a folder, so the results files in it,
// and not Slurm's states, say what is done.
#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "base/error.h"
#include "cli/cluster/shard.h"
#include "cli/cluster/slurm_queue.h"
#include "cli/exit_status.h"
#include "cli/terminal/text.h"
#include "harness/files.h"
#include "harness/process/process.h"
#include "history/results_file.h"
#include "history/shards.h"

namespace kingpost::cli {
namespace {

namespace fs = std::filesystem;

constexpr int most_submissions = 3;
/// A controller may be restarted while its jobs run on.
constexpr int most_silences_in_a_row = 20;

/// The command line after the command, without the flags that concern only this process.
std::vector<std::string> task_arguments(const RunOptions& options) {
  std::vector<std::string> kept;
  const std::vector<std::string>& words = options.invocation.arguments;
  for (std::size_t i = 1; i < words.size(); ++i) {
    const std::string flag = words[i].substr(0, words[i].find('='));
    if (flag == "--slurm" || flag == "--json" || flag == "--history") {
      if (flag == words[i]) ++i;
    } else if (flag != "--resume" && flag != "--no-history") {
      kept.push_back(shell_quote(words[i]));
    }
  }
  return kept;
}

/// Changes with the folder, the command, the cases, and the code in any file that it names.
std::string campaign_key(const RunOptions& options, const Shard& shard) {
  const Settings& settings = options.settings;
  std::vector<std::string> parts = task_arguments(options);
  parts.insert(parts.end(), {fs::current_path(), options.command(), shard.selection,
                             std::to_string(shard.count)});
  for (const auto& files :
       {settings.kernels, settings.against, {settings.baseline, own_executable()}}) {
    for (const std::string& file : files) {
      std::error_code error;
      if (fs::is_regular_file(file, error)) {
        parts.push_back(content_digest(read_user_file(file, "file")));
      }
    }
  }
  return content_digest(cli::join(parts, "\n")).substr(0, 12);
}

class Campaign {
 public:
  Campaign(const RunOptions& options, const std::string& key)
      : options_(options),
        folder_(fs::path(".kingpost/slurm") / key),
        jobs_("kingpost-" + key, folder_ / "cluster") {
    std::error_code error;
    fs::create_directories(folder_, error);
    if (error) reject("--slurm cannot make {}: {}", folder_.string(), error.message());
    lock_ = Descriptor(open((folder_ / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    // Not every shared file system has locks.
    if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      reject("another kingpost is running this same command from this folder");
    }
  }

  Run run() {
    try {
      take_over();
      for (int submission = 0; submission < most_submissions; ++submission) {
        const std::vector<int> tasks = shards_to_run();
        if (tasks.empty()) break;
        const bool is_known = submit(tasks, submission > 0);
        wait();
        // Such a job may be running where we do not look.
        if (!is_known) break;
      }
    } catch (const Interrupted&) {
      show_status("Slurm: cancelling the job\n");
      if (!jobs_.cancel()) show_warning("scancel failed, so the job may still be running");
      show_status(
          wrap("The finished cases are kept. To continue, run the same command with --resume."));
      throw;
    }
    return collect();
  }

 private:
  fs::path file_of(int shard, const char* ending) const {
    return folder_ / fmt::format("shard-{}.{}", shard, ending);
  }

  /// An earlier process may have been killed while its tasks ran on.
  void take_over() {
    const SlurmJobs::Tasks earlier = jobs_.unfinished();
    if (earlier.waiting + earlier.running > 0) {
      show_status(options_.resume ? "Slurm: waiting for the earlier job\n"
                                  : "Slurm: cancelling the earlier job\n");
      if (!options_.resume) jobs_.cancel();
      wait();
    }
    jobs_.forget();
    if (options_.resume && !fs::exists(folder_ / "job.sh")) {
      show_warning(
          "this command, with these cases and this code, has no earlier job here, so it starts "
          "afresh");
    }
    for (int shard = 1; shard <= options_.slurm_shards; ++shard) {
      fs::remove(file_of(shard, "status"));
      if (options_.resume) continue;
      fs::remove(file_of(shard, "json"));
      fs::remove(file_of(shard, "log"));
    }
    OutputFile(folder_ / "job.sh", {}).write(script());
  }

  /// SBATCH_ variables take precedence over the directives.
  std::string script() const {
    // Slurm puts the current folder before the log's name, and reads all of that as a pattern.
    const bool is_pattern = fs::current_path().string().find_first_of("%\\") != std::string::npos;
    return fmt::format(
        R"(#!/bin/sh
#SBATCH --nodes=1 --ntasks=1 --exclusive --mem=0
#SBATCH --output={log} --open-mode=append
shard={folder}/shard-$SLURM_ARRAY_TASK_ID
exec >>"$shard.log" 2>&1
resume=
[ ! -s "$shard.json" ] || resume=--resume
echo "Shard $SLURM_ARRAY_TASK_ID/{count} on $SLURMD_NODENAME, job $SLURM_ARRAY_JOB_ID"
{program} {command} --shard "$SLURM_ARRAY_TASK_ID/{count}" --json "$shard.json" $resume {arguments}
status=$?
echo $status >"$shard.status"
exit $status
)",
        fmt::arg("folder", folder_.string()), fmt::arg("count", options_.slurm_shards),
        fmt::arg("log", is_pattern ? "/dev/null" : folder_.string() + "/shard-%a.log"),
        fmt::arg("program", shell_quote(own_executable())),
        // SQLite is not safe on a network file system, so only the merged run is recorded.
        fmt::arg("command", options_.settings.timed ? "bench --no-history" : "check"),
        fmt::arg("arguments", cli::join(task_arguments(options_), " ")));
  }

  /// Empty if the shard's file is missing or damaged.
  std::optional<Run> saved(int shard) const {
    try {
      return read_results(file_of(shard, "json"));
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  /// Bad usage would only fail again, after another wait in the queue.
  bool is_hopeless(int shard) const {
    int status = 0;
    std::ifstream(file_of(shard, "status")) >> status;
    return status == exit_bad_input;
  }

  std::vector<int> shards_to_run() const {
    std::vector<int> shards;
    for (int shard = 1; shard <= options_.slurm_shards; ++shard) {
      throw_if_interrupted();
      const std::optional<Run> run = saved(shard);
      if (!(run && is_whole(*run)) && !is_hopeless(shard)) shards.push_back(shard);
    }
    return shards;
  }

  /// False if sbatch did not say which job it made.
  bool submit(const std::vector<int>& tasks, bool again) const {
    std::vector<std::string> numbers;
    for (const int shard : tasks) {
      if (!saved(shard)) fs::remove(file_of(shard, "json"));
      numbers.push_back(std::to_string(shard));
    }
    const std::optional<std::string> job = jobs_.submit(folder_ / "job.sh", tasks);
    if (!job) show_warning("sbatch's answer has no job id, so no shard will be submitted again");
    show_status(wrap(fmt::format("Slurm: {} {} shard{} {} of {}; the logs are in {}",
                                 job ? "job " + *job : "the job", again ? "reruns" : "runs",
                                 tasks.size() > 1 ? "s" : "", cli::join(numbers, ", "),
                                 options_.slurm_shards, folder_.string()),
                     0, 2));
    return job.has_value();
  }

  /// Asks less often as time goes on, to spare the controller.
  void wait() const {
    constexpr double longest_pause = 15;
    std::string shown;
    int silences = 0;
    for (double waited = 0;;) {
      const double pause = std::clamp(std::max(waited / 10, 1.5 * silences), 0.25, longest_pause);
      sleep_unless_interrupted(pause);
      waited += pause;
      try {
        const auto [waiting, running, reason] = jobs_.unfinished();
        if (waiting + running == 0) return jobs_.forget();
        silences = 0;
        const std::string line = fmt::format("Slurm: {} running, {} waiting{}\n", running, waiting,
                                             reason.empty() ? "" : " (" + printable(reason) + ")");
        if (line != std::exchange(shown, line)) show_status(line);
      } catch (const Error& error) {
        if (shards_to_run().empty()) return jobs_.forget();
        if (++silences == 1) show_warning(error.what());
        if (silences < most_silences_in_a_row) continue;
        fail(ErrorKind::runtime,
             "{}\nThe job may still be running. To pick it up, run the same command with --resume.",
             error.what());
      }
    }
  }

  std::string end_of_log(int shard) const {
    constexpr std::size_t shown = 4;
    std::ifstream log(file_of(shard, "log"));
    if (!log) return "It left no log. Do the nodes see this folder?";
    std::vector<std::string> lines;
    for (std::string line; std::getline(log, line);) {
      if (lines.size() == shown) lines.erase(lines.begin());
      lines.push_back("  " + line);
    }
    return fmt::format("{} ends:\n{}", file_of(shard, "log").string(), cli::join(lines, "\n"));
  }

  Run collect() const {
    std::vector<RunPart> parts;
    std::vector<std::string> missing;
    std::string evidence;
    for (int shard = 1; shard <= options_.slurm_shards; ++shard) {
      if (std::optional<Run> run = saved(shard); run && is_whole(*run)) {
        parts.push_back({file_of(shard, "json"), std::move(*run)});
        continue;
      }
      if (missing.empty()) evidence = end_of_log(shard);
      missing.push_back(std::to_string(shard));
    }
    if (missing.empty()) return merge_runs(parts);
    fail(ErrorKind::runtime,
         "shard{} {} of {} did not finish. {}\nTo run only what is missing, give the same command "
         "--resume.",
         missing.size() > 1 ? "s" : "", cli::join(missing, ", "), options_.slurm_shards, evidence);
  }

  const RunOptions& options_;
  fs::path folder_;
  SlurmJobs jobs_;
  Descriptor lock_;
};

}  // namespace

Run run_on_slurm(const RunOptions& options, const Selection& selection) {
  for (const std::string& suite : options.cases.suites) {
    std::error_code error;
    if (fs::is_other(suite, error) || suite.starts_with("/dev/")) {
      reject("--slurm needs a suite that the nodes can read, and {} is a stream", suite);
    }
  }
  const std::vector<Shard> shards = split_selection(selection, options.slurm_shards);
  // The empty shards are the last, and fewer shards give the others the same cases.
  RunOptions needed = options;
  needed.slurm_shards = std::max<int>(
      1, std::ranges::count_if(shards, [](const Shard& shard) { return !shard.cases.empty(); }));
  catch_interrupts();
  // A reader that has gone must not keep the job from being cancelled.
  std::signal(SIGPIPE, SIG_IGN);
  return Campaign(needed, campaign_key(options, shards.front())).run();
}

}  // namespace kingpost::cli
