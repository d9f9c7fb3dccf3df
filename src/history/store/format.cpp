// The file keeps SQLite's rollback journal. A write-ahead log needs memory that all writers share,
// which the nodes of a cluster do not have, and its results sit in a second file that a copy
// misses.
#include "history/store/format.h"

#include <array>

#include "base/error.h"

namespace kingpost {
namespace {

constexpr std::int64_t application_id = 0x4b504f53;  // "KPOS"

constexpr std::int64_t first_released_version = 2;

constexpr const char* first_released_tables = R"(
CREATE TABLE runs (
  id INTEGER PRIMARY KEY,
  run_id TEXT NOT NULL UNIQUE,
  started TEXT NOT NULL,
  setup TEXT NOT NULL,
  code TEXT NOT NULL,
  commit_id TEXT NOT NULL,
  branch TEXT NOT NULL,
  dirty INTEGER NOT NULL,
  header TEXT NOT NULL);
CREATE TABLE revisions (
  run INTEGER NOT NULL REFERENCES runs,
  implementation TEXT NOT NULL,
  commit_id TEXT NOT NULL,
  branch TEXT NOT NULL,
  dirty INTEGER NOT NULL,
  code TEXT NOT NULL,
  PRIMARY KEY (run, implementation)) WITHOUT ROWID;
CREATE INDEX revisions_by_commit ON revisions (commit_id, run);
CREATE INDEX revisions_by_branch ON revisions (branch, run);
CREATE TABLE series (
  id INTEGER PRIMARY KEY,
  workload TEXT NOT NULL,
  implementation TEXT NOT NULL,
  setup TEXT NOT NULL,
  branch TEXT NOT NULL,
  UNIQUE (workload, implementation, setup, branch));
CREATE TABLE results (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  series INTEGER NOT NULL REFERENCES series,
  suite TEXT NOT NULL,
  name TEXT NOT NULL,
  implementation TEXT NOT NULL,
  status TEXT NOT NULL,
  median_ns INTEGER,
  document TEXT NOT NULL,
  comparisons TEXT NOT NULL,
  UNIQUE (run, suite, name, implementation));
CREATE INDEX results_by_series ON results (series, run, median_ns);
CREATE TABLE published (
  digest TEXT NOT NULL,
  workload TEXT NOT NULL,
  hardware TEXT NOT NULL,
  implementation TEXT NOT NULL,
  statistic TEXT NOT NULL,
  ns INTEGER NOT NULL,
  document TEXT NOT NULL,
  PRIMARY KEY (workload, digest));
)";

/// Each takes a file to the next version. A released step never changes: add another.
constexpr std::array migrations{// Kernel flags become part of the setup, and so of the series.
                                R"(
UPDATE runs SET setup = setup || ' ' || json_extract(header, '$.protocol.kernel_flags')
  WHERE CASE WHEN json_valid(header) THEN json_extract(header, '$.protocol.kernel_flags') != '' END
  AND NOT instr(setup, ' ');
INSERT OR IGNORE INTO series (workload, implementation, setup, branch)
  SELECT workload, old.implementation, runs.setup, old.branch
  FROM runs CROSS JOIN results ON run = runs.id CROSS JOIN series old ON old.id = results.series
  WHERE instr(runs.setup, ' ');
UPDATE results SET series = (
    SELECT fresh.id FROM runs, series old, series fresh
    WHERE runs.id = results.run AND old.id = results.series
    AND (fresh.workload, fresh.implementation, fresh.setup, fresh.branch) =
        (old.workload, old.implementation, runs.setup, old.branch))
  WHERE run IN (SELECT id FROM runs WHERE instr(setup, ' '));
DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM results WHERE results.series = series.id);
)"};

constexpr std::int64_t latest_version = first_released_version + std::ssize(migrations);

/// 0 for an empty file.
std::int64_t checked_version(const SQLite::Database& database, const std::string& name) {
  const std::int64_t owner = sql::integer(database, "PRAGMA application_id");
  const std::int64_t version = sql::integer(database, "PRAGMA user_version");
  if (owner == 0 && version == 0 &&
      sql::integer(database, "SELECT count(*) FROM sqlite_master") == 0) {
    return 0;
  }
  if (owner != application_id) {
    reject("{} is not a history: it is another program's database", name);
  }
  if (version < first_released_version || version > latest_version) {
    reject("the history {} has version {}, and this kingpost reads {} to {}{}", name, version,
           first_released_version, latest_version,
           version > latest_version ? "; use a newer kingpost" : "");
  }
  return version;
}

}  // namespace

void upgrade_history(SQLite::Database& database, const std::string& name) {
  {
    const SQLite::Transaction reading(database);
    if (checked_version(database, name) == latest_version) return;
  }
  const bool is_copy = sql::copy_if_read_only(database);
  SQLite::Transaction writing(database, SQLite::TransactionBehavior::IMMEDIATE);
  // Another writer may have come first.
  std::int64_t version = checked_version(database, name);
  if (version == 0) {
    database.exec(first_released_tables);
    version = first_released_version;
  }
  for (; version < latest_version; ++version) {
    database.exec(migrations.at(version - first_released_version));
  }
  database.exec(
      fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", application_id, version));
  writing.commit();
  if (is_copy) database.exec("PRAGMA query_only = ON");
}

}  // namespace kingpost
