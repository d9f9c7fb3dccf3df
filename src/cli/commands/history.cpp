// `kingpost history`.
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "cli/arguments/values.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/output/json_kinds.h"
#include "cli/output/path_clashes.h"
#include "cli/terminal/table.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"
#include "history/schema.h"
#include "history/store/history.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view history_examples = R"(Examples:
  kingpost history                        the latest runs
  kingpost history --filter 'silu*'       each time of those cases
)";

struct ListingOptions {
  HistoryOptions history;
  std::string filter;
  int64_t last = 20;
  std::string json;
};

Row start_of_row(const StoredRun& run) {
  constexpr std::size_t commit_digits = 8;
  constexpr std::size_t to_the_minute = 16;
  std::string started = printable(run.started.substr(0, to_the_minute));
  std::ranges::replace(started, 'T', ' ');
  return {
      {std::to_string(run.number)},
      {started},
      {printable(run.revision.commit.substr(0, commit_digits)) + (run.revision.dirty ? "+" : "")},
      {printable(run.revision.branch)}};
}

Row summary_row(const StoredRun& run) {
  std::vector<std::string> suites;
  std::vector<std::string> implementations;
  std::set<std::pair<std::string, std::string>> cases;
  int failed = 0;
  for (const StoredRun::Entry& entry : run.results) {
    if (std::ranges::count(suites, entry.suite) == 0) suites.push_back(entry.suite);
    if (std::ranges::count(implementations, entry.implementation) == 0) {
      implementations.push_back(entry.implementation);
    }
    cases.emplace(entry.suite, entry.name);
    failed += entry.status != "passed" && entry.status != "unsupported" ? 1 : 0;
  }
  Row row = start_of_row(run);
  row.insert(row.end(), {{printable(join(suites, ", "))},
                         {printable(join(implementations, ", "))},
                         {std::to_string(cases.size())},
                         {failed > 0 ? std::to_string(failed) : "", Ink::bad}});
  return row;
}

std::string runs_table(const std::vector<StoredRun>& runs, bool by_case, const Palette& palette) {
  std::vector<Row> rows;
  for (const StoredRun& run : runs) {
    if (!by_case) rows.push_back(summary_row(run));
    for (const StoredRun::Entry& entry : by_case ? run.results : decltype(run.results)()) {
      Row& row = rows.emplace_back(start_of_row(run));
      row.insert(row.end(),
                 {{printable(entry.name)},
                  {printable(entry.implementation)},
                  {entry.median_ns > 0 ? format_time(static_cast<double>(entry.median_ns))
                                       : printable(entry.status)}});
    }
  }
  return render_table({{"run", Align::right},
                       {"started (UTC)"},
                       {"commit"},
                       {.heading = "branch", .yields = true},
                       {.heading = by_case ? "case" : "suites", .yields = true},
                       {.heading = "implementation", .yields = true},
                       {by_case ? "time" : "cases", Align::right},
                       {"failed", Align::right}},
                      rows, palette);
}

Json runs_to_json(const std::vector<StoredRun>& runs) {
  Json list = Json::array();
  for (const StoredRun& run : runs) {
    Json& added = list.emplace_back(Json{{"number", run.number},
                                         {"started", run.started},
                                         {"commit", run.revision.commit},
                                         {"branch", run.revision.branch},
                                         {"dirty", run.revision.dirty}});
    for (const StoredRun::Entry& entry : run.results) {
      added["results"].push_back(
          {{"suite", entry.suite},
           {"case", entry.name},
           {"implementation", entry.implementation},
           {"status", entry.status},
           {"median_ns", entry.median_ns > 0 ? Json(entry.median_ns) : Json()}});
    }
  }
  return {{"schema", results_schema}, {"runs", list}};
}

int history_command(const ListingOptions& options) {
  reject_clashing_paths({json_path(options.json)}, {options.history.path()});
  std::optional<OutputFile> json;
  if (!options.json.empty()) json.emplace(options.json, listing_kind());
  History history(options.history.path(), History::Open::existing);
  const std::vector<StoredRun> runs =
      history.latest(options.last, options.filter.empty() ? "*" : options.filter);
  if (json) json->write(compact_text(runs_to_json(runs)) + "\n");
  std::FILE* tables = json && json->is_standard_output() ? stderr : stdout;
  show(tables, runs.empty()
                   ? "No run is stored" +
                         std::string(options.filter.empty() ? "" : " that has such a case") + ".\n"
                   : runs_table(runs, !options.filter.empty(), palette_for(tables)));
  return exit_ok;
}

}  // namespace

void add_history_command(Flags& program) {
  Flags flags = program.command("history", "List the runs that are stored");
  ListingOptions& options = flags.runs(history_command);
  flags.text("--filter", "GLOB", "Show each result of the cases whose name matches",
             options.filter);
  flags.value("--last", "N", "How many runs (default: 20)",
              [&options](const std::string& flag, const std::string& text) {
                options.last = static_cast<int64_t>(parse_whole(flag, text, 1, INT32_MAX));
              });
  flags.text("--history", "FILE", "The history of runs (default: .kingpost/history.db)",
             options.history.file);
  flags.text("--json", "FILE", "Write JSON too; '-' is standard output", options.json);
  flags.footer(history_examples);
}

}  // namespace kingpost::cli
