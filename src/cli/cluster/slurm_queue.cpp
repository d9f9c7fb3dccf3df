#include "cli/cluster/slurm_queue.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "cli/terminal/text.h"
#include "harness/process/descriptor.h"
#include "harness/process/tool.h"
#include "suites/text.h"

namespace kingpost::cli {
namespace {

/// Each would narrow squeue or scancel to other jobs, or send it to another cluster.
std::vector<std::string> selecting_variables() {
  return {"SQUEUE_", "SCANCEL_", "SLURM_CLUSTERS="};
}

/// Those among which sbatch will choose.
std::vector<std::string> requested_clusters() {
  std::vector<std::string> names;
  for (const char* variable : {"SBATCH_CLUSTERS", "SLURM_CLUSTERS"}) {
    const char* list = std::getenv(variable);
    for (const std::string_view name : split(list != nullptr ? list : "", ",")) {
      if (!name.empty() && std::ranges::count(names, name) == 0) names.emplace_back(name);
    }
  }
  return names.empty() ? std::vector<std::string>{""} : names;
}

std::string words_of(const ToolReply& reply) {
  return std::string(trim(reply.output + reply.errors));
}

/// "1-3,7". Slurm limits the length of the list.
std::string task_ranges(const std::vector<int>& tasks) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < tasks.size(); first = ++last) {
    while (last + 1 < tasks.size() && tasks[last + 1] == tasks[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(tasks[first])
                                   : fmt::format("{}-{}", tasks[first], tasks[last]));
  }
  return cli::join(ranges, ",");
}

}  // namespace

SlurmJobs::SlurmJobs(std::string name, std::filesystem::path record)
    : name_(std::move(name)), record_(std::move(record)) {
  for (const std::string program : {"sbatch", "squeue", "scancel"}) {
    if (!is_in_path(program)) {
      reject(
          "--slurm needs Slurm's {}, which is not in PATH. Without Slurm, run each --shard K/N "
          "yourself, then 'kingpost merge'",
          program);
    }
  }
}

std::vector<std::string> SlurmJobs::clusters() const {
  std::vector<std::string> names;
  std::ifstream file(record_);
  for (std::string name; std::getline(file, name);) names.push_back(name);
  return names.empty() ? requested_clusters() : names;
}

void SlurmJobs::remember(const std::vector<std::string>& clusters) const {
  if (!(std::ofstream(record_) << kingpost::join(clusters, "\n") << std::endl)) {
    fail_to("write " + record_.string());
  }
}

void SlurmJobs::forget() const { std::filesystem::remove(record_); }

std::vector<std::string> SlurmJobs::selecting(std::vector<std::string> words,
                                              const std::string& cluster) const {
  words.insert(words.end(), {fmt::format("--user={}", getuid()), "--name=" + name_});
  if (!cluster.empty()) words.push_back("--clusters=" + cluster);
  return words;
}

std::optional<std::string> SlurmJobs::submit(const std::filesystem::path& script,
                                             const std::vector<int>& tasks) const {
  // First, since we may be killed between the job's start and sbatch's answer.
  remember(requested_clusters());
  const ToolReply reply = run_tool(
      {{"sbatch", "--parsable", "--job-name=" + name_, "--array=" + task_ranges(tasks), script},
       {"SBATCH_WAIT="}});
  if (!reply.succeeded) {
    cancel();  // After a time-out, the controller may have the job all the same.
    forget();
    fail(ErrorKind::runtime, "Slurm refused the job: {}", words_of(reply));
  }
  // The answer is "41" or "41;far", among any lines that the site adds.
  std::optional<std::string> job;
  for (const std::string_view line : split(reply.output, "\n")) {
    const std::vector<std::string_view> parts = split(trim(line), ";");
    if (parts.size() > 2 || parts[0].empty() ||
        parts[0].find_first_not_of("0123456789") != std::string_view::npos) {
      continue;
    }
    job = parts[0];
    if (parts.size() == 1 || parts[1].empty()) continue;
    remember({std::string(parts[1])});
    return fmt::format("{} on {}", parts[0], parts[1]);
  }
  return job;
}

SlurmJobs::Tasks SlurmJobs::unfinished() const {
  Tasks tasks;
  for (const std::string& cluster : clusters()) {
    const ToolReply reply = run_tool(
        {selecting({"squeue", "--all", "--array", "--noheader", "--format=task|%T|%r"}, cluster),
         selecting_variables()});
    bool has_tasks = false;
    bool is_doubtful = reply.errors.find("error") != std::string::npos;
    for (const std::string_view line : split(reply.output, "\n")) {
      const std::vector<std::string_view> words = split(trim(line), "|");
      if (words.size() < 3 || words[0] != "task") {
        is_doubtful = is_doubtful || !(trim(line).empty() || line.starts_with("CLUSTER: "));
        continue;
      }
      has_tasks = true;
      ++(words[1] == "PENDING" ? tasks.waiting : tasks.running);
      if (words[1] == "PENDING" && words[2] != "None") tasks.reason = words[2];
    }
    if (!reply.succeeded) fail(ErrorKind::runtime, "squeue failed: {}", words_of(reply));
    // To take such an answer for an empty queue would be to submit a running job again.
    if (is_doubtful && !has_tasks && exists(record_)) {
      fail(ErrorKind::runtime, "squeue's answer cannot be read: {}\nIf the job is over, delete {}.",
           words_of(reply), record_.string());
    }
  }
  return tasks;
}

bool SlurmJobs::cancel() const {
  constexpr double patience_seconds = 10;
  bool all = true;
  // scancel takes one cluster at a time.
  for (const std::string& cluster : clusters()) {
    all &= run_tool({selecting({"scancel"}, cluster), selecting_variables(), patience_seconds})
               .succeeded;
  }
  return all;
}

}  // namespace kingpost::cli
