#include "history/store/history.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "base/error.h"
#include "harness/files.h"
#include "history/identity.h"
#include "history/output_file.h"
#include "history/results_file.h"
#include "history/schema.h"
#include "history/store/format.h"

namespace kingpost {
namespace {

const std::filesystem::path& ready_to_open(const std::filesystem::path& path, History::Open open) {
  std::error_code error;
  if (exists(path, error)) {
    if (!is_regular_file(path, error)) reject("the history {} is not a file", path.string());
    // SQLite would take it for an empty file, and write over it.
    if (file_size(path, error) == 1) {
      reject("{} is not a history: it is not an SQLite file", path.string());
    }
    return path;
  }
  if (open == History::Open::existing) {
    reject("there is no history at {}; `kingpost bench` records one", path.string());
  }
  error = make_folder_for(path);
  if (error) {
    fail(ErrorKind::runtime, "cannot create the history {}: {}", path.string(), error.message());
  }
  return path;
}

std::int64_t as_integer(bool flag) { return flag ? 1 : 0; }

std::string text_at(const SQLite::Statement& row, int column) {
  return row.getColumn(column).getString();
}

std::int64_t integer_at(const SQLite::Statement& row, int column) {
  return row.getColumn(column).getInt64();
}

std::vector<RunSummary> read_summaries(SQLite::Statement rows) {
  std::vector<RunSummary> runs;
  while (rows.executeStep()) {
    runs.push_back({.number = integer_at(rows, 0),
                    .run_id = text_at(rows, 1),
                    .setup = text_at(rows, 2),
                    .code = text_at(rows, 3),
                    .revision = {text_at(rows, 4), text_at(rows, 5), integer_at(rows, 6) != 0}});
  }
  return runs;
}

void append_items(std::string& list, const std::string& items) {
  if (!list.empty() && !items.empty()) list += ',';
  list += items;
}

/// Stored lists have their brackets, so that SQL can query them.
std::string inside_brackets(const std::string& text) {
  return text.size() < 2 ? "" : text.substr(1, text.size() - 2);
}

}  // namespace

History::History(const std::filesystem::path& path, Open open) : name_(path.string()) {
  try {
    database_ = std::make_unique<SQLite::Database>(sql::open(ready_to_open(path, open)));
    upgrade_history(*database_, name_);
  } catch (const SQLite::Exception& error) {
    sql::raise(error, name_);
  }
}

History::~History() = default;

void History::add(const RunHeader& header, std::span<const CaseRecord> cases, Header stored) try {
  SQLite::Transaction writing(*database_, SQLite::TransactionBehavior::IMMEDIATE);
  const Revision& revision = header.revision;
  const std::string setup = setup_digest(header);
  const auto fields = [&header] { return compact_text(header_to_json(header)); };
  const std::string run_id = header.run_id.empty() ? content_digest(fields()) : header.run_id;
  const auto number = [&] {
    return sql::integer(*database_, "SELECT id FROM runs WHERE run_id = ?", run_id);
  };
  if (stored == Header::replace || number() == 0) {
    sql::query(*database_,
               "INSERT INTO runs (run_id, started, setup, code, commit_id, branch, dirty, header) "
               "VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
               "ON CONFLICT (run_id) DO UPDATE SET header = excluded.header",
               run_id, header.started, setup, code_digest(header), revision.commit, revision.branch,
               as_integer(revision.dirty), fields())
        .exec();
  }
  const std::int64_t run = number();
  for (const CaseRecord& record : cases) {
    for (const Result& result : record.outcome.results) {
      add_result(run, header, setup, record, result);
    }
  }
  writing.commit();
} catch (const SQLite::Exception& error) {
  sql::raise(error, name_);
}

void History::add_result(std::int64_t run, const RunHeader& header, const std::string& setup,
                         const CaseRecord& record, const Result& result) {
  const std::string name = tracked_name(header, result);
  // A baseline's own commit is not one that this run can stand for.
  const Revision& revision =
      is_rival(result.role) ? header.revision : revision_of(header, result.implementation);
  const std::string code = identity_of(header, result.implementation);
  sql::query(*database_, "INSERT OR IGNORE INTO revisions VALUES (?, ?, ?, ?, ?, ?)", run, name,
             revision.commit, revision.branch, as_integer(revision.dirty), code)
      .exec();

  const std::string workload = tracked_workload(record);
  sql::query(
      *database_,
      "INSERT OR IGNORE INTO series (workload, implementation, setup, branch) VALUES (?, ?, ?, ?)",
      workload, name, setup, revision.branch)
      .exec();
  const std::int64_t series = sql::integer(
      *database_,
      "SELECT id FROM series WHERE (workload, implementation, setup, branch) = (?, ?, ?, ?)",
      workload, name, setup, revision.branch);

  const CaseOutcome& outcome = record.outcome;
  Json comparisons = Json::array();
  for (const Comparison& comparison : outcome.comparisons) {
    if (comparison.subject == result.implementation) {
      comparisons.push_back(comparison_to_json(outcome, comparison));
    }
  }
  const Json document = result_to_json(record, result);
  // A result with no time is stored as NULL, and is never a repeat.
  constexpr std::int64_t untimed = -1;
  const auto median = result.timing ? document.at("median_ns").get<std::int64_t>() : untimed;
  const std::string text = compact_text(document);
  // Merged shards may be here already, and a measurement counted twice would look like no noise.
  const bool is_repeat =
      sql::integer(
          *database_,
          "SELECT 1 FROM revisions r CROSS JOIN results CROSS JOIN runs "
          "WHERE (r.commit_id, r.implementation, r.code) = (?1, ?2, ?3) AND r.run != ?4 "
          "AND (results.run, suite, name, results.implementation) = (r.run, ?5, ?6, ?7) "
          "AND +series = ?8 AND median_ns = ?9 AND document = ?10 AND runs.id = r.run "
          "AND (runs.commit_id, runs.code) = (SELECT commit_id, code FROM runs WHERE id = ?4)",
          revision.commit, name, code, run, outcome.suite, outcome.name, result.implementation,
          series, median, text) != 0;
  if (is_repeat) return;
  sql::query(*database_,
             "INSERT OR REPLACE INTO results (run, series, suite, name, implementation, status, "
             "median_ns, document, comparisons) VALUES (?, ?, ?, ?, ?, ?, nullif(?, ?), ?, ?)",
             run, series, outcome.suite, outcome.name, result.implementation,
             std::string(status_name(result.status)), median, untimed, text,
             compact_text(comparisons))
      .exec();
}

bool History::add_published(const PublishedRun& run) try {
  const PublishedTime& time = run.time;
  return sql::query(*database_, "INSERT OR IGNORE INTO published VALUES (?, ?, ?, ?, ?, ?, ?)",
                    run.digest, run.workload, time.hardware, time.implementation, time.statistic,
                    static_cast<std::int64_t>(std::llround(time.ns)), run.document)
             .exec() > 0;
} catch (const SQLite::Exception& error) {
  sql::raise(error, name_);
}

std::vector<PublishedRun> History::published(const std::string& workload) try {
  SQLite::Statement rows =
      sql::query(*database_,
                 "SELECT digest, hardware, implementation, statistic, ns, document FROM published "
                 "WHERE workload = ? ORDER BY ns",
                 workload);
  std::vector<PublishedRun> found;
  while (rows.executeStep()) {
    const PublishedTime time{text_at(rows, 1), text_at(rows, 2), text_at(rows, 3),
                             static_cast<double>(integer_at(rows, 4))};
    found.push_back({text_at(rows, 0), workload, time, text_at(rows, 5)});
  }
  return found;
} catch (const SQLite::Exception& error) {
  sql::raise(error, name_);
}

std::vector<RunSummary> History::runs() try {
  return read_summaries(sql::query(
      *database_,
      "SELECT id, run_id, setup, code, commit_id, branch, dirty FROM runs ORDER BY id DESC"));
} catch (const SQLite::Exception& error) {
  sql::raise(error, name_);
}

std::vector<RunSummary> History::runs_of_commit(const std::string& prefix) try {
  return read_summaries(sql::query(
      *database_,
      "SELECT run, run_id, setup, runs.code, r.commit_id, r.branch, max(r.dirty) "
      "FROM revisions r JOIN runs ON runs.id = run "
      "WHERE r.commit_id >= ?1 AND r.commit_id < ?1 || 'g' GROUP BY run ORDER BY run DESC",
      prefix));
} catch (const SQLite::Exception& error) {
  sql::raise(error, name_);
}

std::vector<RunSummary> History::runs_on_branch(const std::string& branch) try {
  return read_summaries(
      sql::query(*database_,
                 "SELECT run, run_id, setup, runs.code, r.commit_id, r.branch, max(r.dirty) "
                 "FROM revisions r JOIN runs ON runs.id = run "
                 "WHERE r.branch = ? GROUP BY run ORDER BY run DESC",
                 branch));
} catch (const SQLite::Exception& error) {
  sql::raise(error, name_);
}

std::vector<StoredRun> History::latest(std::int64_t most, const std::string& glob) try {
  SQLite::Statement rows = sql::query(
      *database_,
      "SELECT runs.id, started, commit_id, branch, dirty, suite, name, implementation, status, "
      "median_ns FROM runs CROSS JOIN results ON run = runs.id WHERE name GLOB ? "
      "ORDER BY runs.id DESC, results.id",
      glob);
  std::vector<StoredRun> found;
  while (rows.executeStep()) {
    if (found.empty() || found.back().number != integer_at(rows, 0)) {
      if (std::ssize(found) == most) break;
      found.push_back({integer_at(rows, 0),
                       text_at(rows, 1),
                       {text_at(rows, 2), text_at(rows, 3), integer_at(rows, 4) != 0}});
    }
    found.back().results.push_back({text_at(rows, 5), text_at(rows, 6), text_at(rows, 7),
                                    text_at(rows, 8), integer_at(rows, 9)});
  }
  return found;
} catch (const SQLite::Exception& error) {
  sql::raise(error, name_);
}

std::vector<Run> History::load(const std::vector<RunSummary>& runs) try {
  const SQLite::Transaction reading(*database_);
  std::set<std::tuple<std::string, std::string, std::string>> seen;
  std::vector<Run> loaded;
  for (const RunSummary& run : runs) {
    std::set<std::pair<std::string, std::string>> wanted;
    for (SQLite::Statement rows =
             sql::query(*database_, "SELECT suite, name, implementation FROM results WHERE run = ?",
                        run.number);
         rows.executeStep();) {
      if (seen.insert({text_at(rows, 0), text_at(rows, 1), text_at(rows, 2)}).second) {
        wanted.emplace(text_at(rows, 0), text_at(rows, 1));
      }
    }
    if (wanted.empty()) continue;

    std::string results;
    std::string comparisons;
    for (SQLite::Statement rows = sql::query(
             *database_,
             "SELECT suite, name, document, comparisons FROM results WHERE run = ? ORDER BY id",
             run.number);
         rows.executeStep();) {
      if (!wanted.contains({text_at(rows, 0), text_at(rows, 1)})) continue;
      append_items(results, text_at(rows, 2));
      append_items(comparisons, inside_brackets(text_at(rows, 3)));
    }
    SQLite::Statement header =
        sql::query(*database_, "SELECT header FROM runs WHERE id = ?", run.number);
    header.executeStep();
    loaded.push_back(
        parse_results(fmt::format(R"({{{},"results":[{}],"comparisons":[{}]}})",
                                  inside_brackets(text_at(header, 0)), results, comparisons),
                      fmt::format("run {} of {}", run.number, name())));
  }
  return loaded;
} catch (const SQLite::Exception& error) {
  sql::raise(error, name_);
}

std::vector<TrendPoint> History::trend(const SeriesKey& key, std::int64_t last,
                                       std::int64_t most) try {
  SQLite::Statement rows = sql::query(
      *database_,
      "SELECT results.run, min(median_ns), started, r.commit_id, r.dirty, r.code FROM results "
      "CROSS JOIN runs ON runs.id = results.run "
      "CROSS JOIN revisions r ON r.run = results.run AND r.implementation = ?2 "
      "WHERE series = (SELECT id FROM series "
      "                WHERE (workload, implementation, setup, branch) = (?1, ?2, ?3, ?4)) "
      "AND results.run <= ?5 AND median_ns > 0 "
      "GROUP BY results.run ORDER BY results.run DESC LIMIT ?6",
      key.workload, key.implementation, key.setup, key.branch, last, most);
  std::vector<TrendPoint> points;
  while (rows.executeStep()) {
    points.push_back({integer_at(rows, 0), static_cast<double>(integer_at(rows, 1)),
                      text_at(rows, 2), text_at(rows, 3), integer_at(rows, 4) != 0,
                      text_at(rows, 5)});
  }
  std::ranges::reverse(points);
  return points;
} catch (const SQLite::Exception& error) {
  sql::raise(error, name_);
}

}  // namespace kingpost
