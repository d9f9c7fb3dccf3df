#include "cli/report/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/formats/wording.h"
#include "cli/report/sections.h"
#include "cli/terminal/text.h"

namespace kingpost::cli {
namespace {

std::vector<std::string> suite_names_in(const Run& run) {
  std::vector<std::string> names;
  const auto add = [&names](const std::string& name) {
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  };
  for (const CaseRecord& record : run.cases) add(record.outcome.suite);
  for (const InvalidCase& invalid : run.header.invalid_cases) add(invalid.suite);
  return names;
}

std::string suite_heading(const std::string& suite, const RunHeader& header,
                          const Palette& palette) {
  const Environment& machine = header.environment;
  const Settings& settings = header.settings;
  const std::string caches = settings.cold ? "cold caches" : "warm caches";
  const std::string conditions = join(
      {device_words(machine), settings.timed ? caches : "", method_words(settings),
       settings.protocol.empty() ? "" : settings.protocol + " protocol (means)",
       header.shard ? fmt::format("shard {}/{}", header.shard->index, header.shard->count) : "",
       settings.seed != 0 ? fmt::format("seed {}", settings.seed) : ""},
      ", ");
  return palette(Ink::bold, wrap(printable(suite + " on " + conditions), 0, 2));
}

std::string suite_report(const Run& run, const std::string& suite, const Reproduce& reproduce,
                         const Palette& palette) {
  std::vector<CaseRecord> records;
  std::ranges::copy_if(run.cases, std::back_inserter(records), [&suite](const CaseRecord& record) {
    return record.outcome.suite == suite;
  });
  std::vector<InvalidCase> invalid_cases = run.header.invalid_cases;
  std::erase_if(invalid_cases, [&suite](const InvalidCase& each) { return each.suite != suite; });

  const bool timed = run.header.settings.timed;
  return join(
      {suite_heading(suite, run.header, palette),
       results_table(records, invalid_cases, run.header.settings, palette),
       result_notes(records, palette) + (timed ? provenance_notes(records, palette) : "") +
           unsupported_reasons(records, palette),
       timed ? comparison_tables(records, palette) : "", generation_tables(records, palette),
       timed ? fast_p_tables(records, palette) : "", sol_score_table(records, palette),
       printed_text(records, palette), failure_details(records, reproduce, palette)},
      "\n");
}

}  // namespace

std::string render_report(const Run& run, const Reproduce& reproduce, const Palette& palette) {
  std::string text;
  for (const std::string& suite : suite_names_in(run)) {
    text += "\n" + suite_report(run, suite, reproduce, palette);
  }
  return text.empty() ? "" : text + "\n" + final_tally(run, palette);
}

}  // namespace kingpost::cli
