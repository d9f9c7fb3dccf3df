// What a suite of KernelBench problems adds to a report.
#include "history/fast_p.h"

#include <fmt/core.h>

#include "cli/report/sections.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"

namespace kingpost::cli {
namespace {

std::string kingpost_share_table(Records records, const Palette& palette) {
  std::vector<Row> rows;
  for (const CaseRecord& record : records) {
    for (const Result& result : record.outcome.results) {
      if (!result.kingpost_share) continue;
      rows.push_back({{printable(record.outcome.name)}, {format_share(*result.kingpost_share)}});
    }
  }
  if (rows.empty()) return "";
  return render_table({{.heading = "problem", .gap = 0, .yields = true},
                       {.heading = "share of time in kingpost", .align = Align::right}},
                      std::move(rows), palette);
}

Row fast_p_row(const std::string& name, const FastP& score, const FastP::Shares& shares) {
  Row row{{printable(name)}, {printable(score.baseline)}};
  for (const double share : shares) row.push_back({fmt::format("{:.0f}%", 100 * share)});
  return row;
}

std::string fast_p_table(Records records, const Palette& palette) {
  const std::vector<FastP> scores = fast_p(records);
  if (scores.empty()) return "";
  std::vector<Column> columns{{.heading = "fast_p", .gap = 0, .yields = true}, {.heading = "over"}};
  for (const double p : fast_p_thresholds) {
    columns.push_back({.heading = fmt::format("fast_{:g}", p), .align = Align::right});
  }
  std::vector<Row> rows;
  for (const FastP& score : scores) {
    rows.push_back(fast_p_row(score.implementation, score, score.shares));
    if (score.own_shares) rows.push_back(fast_p_row("  own", score, *score.own_shares));
  }
  const std::string note = fmt::format(
      "fast_p: the share of the {} that passed and were more than p times faster. own: only those "
      "that spent at least {} of their time in kingpost or, of solutions, that did more than call "
      "PyTorch.",
      counted(scores.front().problems, "problem"), format_share(own_share));
  return render_table(columns, std::move(rows), palette) + palette(Ink::faint, wrap(note, 0, 2));
}

}  // namespace

std::string fast_p_tables(Records records, const Palette& palette) {
  return join({kingpost_share_table(records, palette), fast_p_table(records, palette)}, "\n");
}

}  // namespace kingpost::cli
