// The history: every run of `bench`, in one SQLite file.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "history/run.h"

namespace SQLite {  // NOLINT(readability-identifier-naming)
class Database;
}

namespace kingpost {

inline constexpr const char* default_history_file = ".kingpost/history.db";

/// Someone else's measurement of a case, on other hardware.
struct PublishedRun {
  std::string digest;    ///< Of the published run.
  std::string workload;  ///< `CaseRecord::workload` of the case that it measured.
  PublishedTime time;
  std::string document;  ///< The record, kept whole.
};

struct RunSummary {
  std::int64_t number = 0;  ///< Later runs have higher ones.
  std::string run_id{};
  std::string setup{};  ///< `setup_digest`.
  std::string code{};   ///< `code_digest`.
  Revision revision{};
};

/// What `kingpost history` lists.
struct StoredRun {
  struct Entry {
    std::string suite, name, implementation, status;
    std::int64_t median_ns = 0;  ///< 0 if it was not timed.
  };
  std::int64_t number = 0;
  std::string started{};
  Revision revision{};
  std::vector<Entry> results{};
};

/// The times that may be set in one line: one implementation on one workload, in one setup.
struct SeriesKey {
  std::string workload;
  std::string implementation;  ///< `tracked_name`.
  std::string setup;
  std::string branch;
};

struct TrendPoint {
  std::int64_t run = 0;
  double median_ns = 0;
  std::string started{};
  std::string commit{};
  bool dirty = false;
  std::string code{};  ///< The implementation's identity.
};

/// Any number of processes may use one file at once. Every method throws Error: of the kind
/// `invalid_argument` if the file is not a history that we may use, and otherwise `runtime`.
class History {
 public:
  enum class Open { existing, or_create };
  /// What becomes of the header of a run that is there already.
  enum class Header { replace, keep };
  History(const std::filesystem::path& path, Open open);
  ~History();

  const std::string& name() const { return name_; }

  /// Stores all of the cases or none. They replace any of the same run, suite and name.
  void add(const RunHeader& header, std::span<const CaseRecord> cases,
           Header stored = Header::replace);
  /// False if it was there already.
  bool add_published(const PublishedRun& run);

  std::vector<PublishedRun> published(const std::string& workload);
  /// The newest first, here and below.
  std::vector<RunSummary> runs();
  /// Those in which some implementation came from a commit that starts with `prefix`.
  std::vector<RunSummary> runs_of_commit(const std::string& prefix);
  std::vector<RunSummary> runs_on_branch(const std::string& branch);
  /// So many of the runs that have a case whose name matches the glob, with those results.
  std::vector<StoredRun> latest(std::int64_t most, const std::string& glob);
  /// Each run, in the order given, without the cases that add nothing to the runs before it.
  std::vector<Run> load(const std::vector<RunSummary>& runs);
  /// The last `most` times up to the run `last`, the oldest first.
  std::vector<TrendPoint> trend(const SeriesKey& key, std::int64_t last, std::int64_t most);

 private:
  void add_result(std::int64_t run, const RunHeader& header, const std::string& setup,
                  const CaseRecord& record, const Result& result);

  std::string name_;
  std::unique_ptr<SQLite::Database> database_;
};

}  // namespace kingpost
