#include "history/results_file.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "history/fast_p.h"
#include "history/journal.h"
#include "history/json_reader.h"
#include "history/schema.h"
#include "suites/text.h"
#include "text/encoding.h"

namespace kingpost {
namespace {

/// Many times what 10,000 cases take.
constexpr std::size_t max_results_file_bytes = std::size_t{512} << 20;

std::string results_file_text(const std::filesystem::path& path) {
  return to_utf8(read_bytes(path, max_results_file_bytes));
}

[[noreturn]] void refuse_results(const std::string& source, const std::runtime_error& error) {
  reject("cannot read {} as a results file: {}", source, error.what());
}

}  // namespace

void ResultsText::put(const CaseRecord& record) {
  const CaseOutcome& outcome = record.outcome;
  Lines lines{{}, {}, record.workload, record.definition};
  for (const Result& result : outcome.results) {
    lines.results.push_back(compact_text(result_to_json(record, result)));
  }
  for (const Comparison& comparison : outcome.comparisons) {
    lines.comparisons.push_back(compact_text(comparison_to_json(outcome, comparison)));
  }
  const auto [place, is_new] = places_.try_emplace({outcome.suite, outcome.name}, cases_.size());
  if (is_new) cases_.emplace_back();
  cases_[place->second] = std::move(lines);
  problems_.erase(place->second);
  if (is_kernelbench_problem(record)) problems_.emplace(place->second, record);
}

void ResultsText::append_list(std::string& text, const char* key,
                              std::vector<std::string> Lines::*list) const {
  text += fmt::format(" \"{}\": [", key);
  const char* separator = "\n  ";
  for (const Lines& lines : cases_) {
    for (const std::string& line : lines.*list) {
      text += std::exchange(separator, ",\n  ");
      text += line;
    }
  }
  text += "\n ]";
}

void ResultsText::append_workloads(std::string& text) const {
  text += ",\n \"workloads\": {";
  std::set<std::string_view> seen;
  for (const Lines& lines : cases_) {
    if (lines.definition.empty() || !seen.insert(lines.workload).second) continue;
    text += fmt::format("{}\n  {}: {}", seen.size() > 1 ? "," : "", compact_text(lines.workload),
                        lines.definition);
  }
  text += "\n }";
}

std::string ResultsText::render(const RunHeader& header) const {
  std::string text = "{\n";
  Json fields = header_to_json(header);
  std::vector<CaseRecord> problems;
  for (const auto& [place, record] : problems_) problems.push_back(record);
  for (const FastP& score : fast_p(problems)) fields["fast_p"].push_back(fast_p_to_json(score));
  for (const auto& field : fields.items()) {
    text += fmt::format(" \"{}\": {},\n", field.key(), compact_text(field.value()));
  }
  append_list(text, "results", &Lines::results);
  const Settings& settings = header.settings;
  if (!settings.against.empty() || !settings.kernels.empty() || !settings.runners.empty() ||
      !problems_.empty()) {
    text += ",\n";
    append_list(text, "comparisons", &Lines::comparisons);
  }
  append_workloads(text);
  return text + "\n}\n";
}

Run read_results(const std::filesystem::path& path) {
  Run run;
  try {
    run = run_from_json(read_json(results_file_text(path)));
  } catch (const std::runtime_error& error) {
    refuse_results(path, error);
  }
  if (!run.header.complete) Journal(path).replay(run);
  return run;
}

Run parse_results(const std::string& text, const std::string& source) {
  try {
    return run_from_json(read_json(text));
  } catch (const std::runtime_error& error) {
    refuse_results(source, error);
  }
}

Json outline_of(const std::filesystem::path& path) {
  try {
    return read_json_outline(results_file_text(path));
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace kingpost
