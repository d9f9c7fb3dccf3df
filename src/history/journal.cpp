#include "history/journal.h"

#include <fcntl.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "harness/files.h"
#include "history/json_reader.h"
#include "history/output_file.h"
#include "history/schema.h"

namespace kingpost {
namespace {

std::filesystem::path journal_path(const std::filesystem::path& results_file) {
  constexpr std::size_t longest_name = 200;
  const std::filesystem::path target = link_target(results_file);
  const std::string name = target.filename();
  return target.parent_path() / fmt::format(".{}.kingpost-journal", name.size() > longest_name
                                                                        ? content_digest(name)
                                                                        : name);
}

/// A line is a results file of one case, whose header has only what may change during a run.
Json journal_entry(const RunHeader& header, const CaseRecord& record) {
  Json entry = {{"schema", results_schema},
                {"environment", Json::object()},
                {"run_id", header.run_id},
                {"ceilings", header.ceilings}};
  for (const Result& result : record.outcome.results) {
    entry["results"].push_back(result_to_json(record, result));
  }
  for (const Comparison& comparison : record.outcome.comparisons) {
    entry["comparisons"].push_back(comparison_to_json(record.outcome, comparison));
  }
  if (!record.definition.empty()) {
    entry["workloads"][record.workload] = Json::parse(record.definition);
  }
  return entry;
}

/// Empty for a line that a kill or a full disk cut short.
Run read_journal_entry(const std::string& line) {
  try {
    return run_from_json(read_json(line));
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Journal::Journal(const std::filesystem::path& results_file) : path_(journal_path(results_file)) {}

void Journal::append(const RunHeader& header, const CaseRecord& record) {
  if (file_.get() < 0) {
    file_ = Descriptor(
        open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
  }
  // The line end comes first, so that a line which was cut short does not spoil the next.
  if (file_.get() < 0 ||
      !write_fully(file_.get(), "\n" + compact_text(journal_entry(header, record))) ||
      fdatasync(file_.get()) != 0) {
    fail_to("write " + path_.string());
  }
}

void Journal::remove() {
  file_ = Descriptor();
  unlink(path_.c_str());
}

void Journal::replay(Run& run) const {
  std::ifstream stream(path_);
  if (!stream) return;
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  for (std::size_t i = 0; i < run.cases.size(); ++i) {
    places[{run.cases[i].outcome.suite, run.cases[i].outcome.name}] = i;
  }
  for (std::string line; std::getline(stream, line);) {
    Run entry = read_journal_entry(line);
    if (entry.header.run_id != run.header.run_id) continue;
    for (CaseRecord& record : entry.cases) {
      const auto [place, is_new] =
          places.try_emplace({record.outcome.suite, record.outcome.name}, run.cases.size());
      if (is_new) run.cases.emplace_back();
      run.cases[place->second] = std::move(record);
      run.header.ceilings = entry.header.ceilings;
    }
  }
}

}  // namespace kingpost
