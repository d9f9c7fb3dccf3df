// What a suite of definitions adds to a report.
#include <fmt/core.h>

#include "cli/report/sections.h"
#include "cli/terminal/text.h"
#include "history/sol_score.h"

namespace kingpost::cli {

std::string sol_score_table(Records records, const Palette& palette) {
  std::map<std::string, std::vector<Row>> rows;
  std::map<std::string, double> sums;
  for (const CaseRecord& record : records) {
    for (const Result& result : record.outcome.results) {
      const std::optional<double> score = sol_score(record, result);
      if (!score) continue;
      sums[result.implementation] += *score;
      rows[result.implementation].push_back({{printable(record.outcome.name)},
                                             {printable(result.implementation)},
                                             {fmt::format("{:.2f}", *score)}});
    }
  }
  std::vector<Row> all;
  for (const auto& [name, own] : rows) {
    all.insert(all.end(), own.begin(), own.end());
    all.push_back(
        {{fmt::format("mean of {}", own.size()), Ink::bold},
         {printable(name)},
         {fmt::format("{:.2f}", sums[name] / static_cast<double>(own.size())), Ink::bold}});
  }
  if (all.empty()) return "";
  return render_table({{.heading = "workload", .gap = 0, .yields = true},
                       {.heading = "of"},
                       {.heading = "SOL score", .align = Align::right}},
                      std::move(all), palette) +
         palette(
             Ink::faint,
             wrap("SOL score: 1 at this machine's roofline, and 0.5 at the fastest peer.", 0, 2));
}

}  // namespace kingpost::cli
