#include "history/tuning_store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "harness/files.h"
#include "history/output_file.h"

namespace kingpost {
namespace {

/// The file itself is replaced as it is written, so the lock is on its folder. Where the file
/// system has no locks, each write is still whole.
Descriptor lock_folder_of(const std::string& path) {
  const std::filesystem::path folder = link_target(path).parent_path();
  Descriptor held(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  while (flock(held.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
  return held;
}

/// Readers pass over comments, but a file of nothing else is someone's notes, or a C header.
OutputKind tuning_kind() {
  return {"a tuning file", [](const std::filesystem::path& path) {
            return read_user_file(path, "tuning file").find("kingpost-tuning") != std::string::npos;
          }};
}

/// All of the lines or none, since one that is cut short may still read as a winner.
void append_lines(const std::string& path, std::string lines) {
  const Descriptor file(open(path.c_str(), O_RDWR | O_APPEND | O_CLOEXEC));
  const off_t size = file.get() < 0 ? -1 : lseek(file.get(), 0, SEEK_END);
  if (size < 0) fail_to("write " + path);
  char last = '\n';
  if (size > 0 && pread(file.get(), &last, 1, size - 1) == 1 && last != '\n') lines.insert(0, "\n");
  if (write_fully(file.get(), lines) && fdatasync(file.get()) == 0) return;
  const int cause = errno;
  if (ftruncate(file.get(), size) == 0) errno = cause;
  fail_to("write " + path);
}

Json choice_to_json(const Choice& choice) {
  return {{"kernel", choice.kernel}, {"knobs", choice.knobs}};
}

void put_verdict_on(Json& row, const Result& result) {
  row["status"] = status_name(result.status);
  if (!result.message.empty()) row["message"] = result.message;
  if (result.inexact) row["inexact"] = true;
  if (result.relative_error) row["relative_error"] = *result.relative_error;
}

void put_speedup(Json& row, const Comparison& comparison) {
  row.update({{"speedup", comparison.speedup},
              {"interval", comparison.interval},
              {"verdict", verdict_name(comparison.verdict)},
              {"rounds", comparison.rounds}});
}

Json trial_to_json(const TuningTrial& trial) {
  Json row = choice_to_json(trial.choice);
  if (!trial.description.empty()) row["description"] = trial.description;
  put_verdict_on(row, trial.result);
  if (trial.result.status == Status::passed) {
    row.update({{"median_ns", std::llround(trial.ns)},
                {"speedup", trial.speedup},
                {"rounds", trial.rounds}});
  }
  return row;
}

Json problem_to_json(const TunedProblem& problem) {
  Json row = {{"problem", problem.key.problem},
              {"label", problem.label},
              {"default", choice_to_json(problem.usual)},
              {"winner", problem.winner ? choice_to_json(*problem.winner) : Json()},
              {"complete", problem.complete},
              {"trials", Json::array()},
              {"confirmations", Json::array()}};
  if (!problem.same_as.empty()) row["same_as"] = problem.same_as;
  if (problem.earlier_winner_lost) row["earlier_winner_lost"] = true;
  for (const TuningTrial& trial : problem.trials) row["trials"].push_back(trial_to_json(trial));
  for (const auto& [choice, result, comparison] : problem.confirmations) {
    Json entry = choice_to_json(choice);
    put_verdict_on(entry, result);
    if (comparison) put_speedup(entry, *comparison);
    row["confirmations"].push_back(std::move(entry));
  }
  return row;
}

}  // namespace

TuningStore::TuningStore(std::string path) : path_(std::move(path)) {
  const Descriptor lock = lock_folder_of(path_);
  std::error_code error;
  if (std::filesystem::is_regular_file(path_, error)) read();
  if (std::filesystem::is_other(path_, error) || OutputFile(path_, tuning_kind()).is_stream()) {
    reject("--tuning {}: winners can be kept only in a regular file", path_);
  }
}

TuningFile TuningStore::read() const {
  if (!std::filesystem::exists(path_)) return TuningFile();
  try {
    return TuningFile::read(path_);
  } catch (const Error& error) {
    reject("{}. It is left as it is: move it away, or give another --tuning FILE", error.what());
  }
}

void TuningStore::add(const TunedCase& tuned) {
  TuningFile winners;
  const std::size_t heading = winners.text().size();
  for (const TunedProblem& problem : tuned.problems) {
    if (!problem.same_as.empty() || !(problem.earlier_winner_lost || problem.winner)) continue;
    changes_.emplace_back(problem.key, problem.winner);
    if (problem.winner) winners.put({problem.key, *problem.winner});
  }
  if (!has_written_ || !std::filesystem::exists(path_)) return settle();
  if (!winners.has_entries()) return;
  const Descriptor lock = lock_folder_of(path_);
  append_lines(path_, winners.text().substr(heading));
}

void TuningStore::settle() {
  if (changes_.empty() && std::filesystem::exists(path_)) return;
  const Descriptor lock = lock_folder_of(path_);
  OutputFile file(path_, tuning_kind());
  TuningFile merged = read();
  for (const auto& [key, winner] : changes_) {
    if (winner) {
      merged.put({key, *winner});
    } else {
      merged.erase(key);
    }
  }
  file.write(merged.text());
  changes_.clear();
  has_written_ = true;
}

Json tuned_case_to_json(const TunedCase& tuned) {
  Json row = {{"suite", tuned.suite},
              {"case", tuned.name},
              {"implementation", tuned.untuned.implementation}};
  const Result& best = tuned.tuned ? *tuned.tuned : tuned.untuned;
  put_verdict_on(row, best);
  if (tuned.untuned.timing && best.timing) {
    row["default_ns"] = std::llround(tuned.untuned.timing->median_ns);
    row["tuned_ns"] = std::llround(best.timing->median_ns);
    row["speedup"] = 1.0;
  }
  if (tuned.comparison) put_speedup(row, *tuned.comparison);
  if (!tuned.same_as.empty()) row["same_as"] = tuned.same_as;
  if (!tuned.default_fault.empty()) row["default_fault"] = tuned.default_fault;
  row["problems"] = Json::array();
  for (const TunedProblem& problem : tuned.problems) {
    row["problems"].push_back(problem_to_json(problem));
  }
  return row;
}

}  // namespace kingpost
