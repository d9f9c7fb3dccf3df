// What `compare` prints.
#include <fmt/core.h>

#include "cli/formats/formats.h"
#include "cli/formats/wording.h"
#include "cli/terminal/table.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"

namespace kingpost::cli {
namespace {

Cell finding_cell(const Change& change) {
  const Finding finding = change.finding;
  if (finding == Finding::new_failure) return {"NEW FAILURE", Ink::bad};
  if (finding == Finding::slower) return {"SLOWER", Ink::bad};
  const Ink ink = finding == Finding::faster || finding == Finding::fixed ? Ink::good
                  : finding < Finding::ambiguous                          ? Ink::doubtful
                                                                          : Ink::faint;
  return {finding_words(finding), ink};
}

std::string time_or_status(const Entry& entry) {
  if (!entry) return "";
  const Result& result = *entry.result;
  return result.timing ? format_time(result.timing->median_ns)
                       : std::string(status_name(result.status));
}

Row plain_row(const Change& change, const Naming& naming) {
  Row row{{printable(naming(change))},
          {naming.with_implementation ? printable(change.implementation) : ""},
          finding_cell(change)};
  if (const auto& ranking = change.ranking) {
    row.insert(row.end(), {{format_time(ranking->base_ns)},
                           {format_time(ranking->head_ns)},
                           {time_change(ranking->speedup)},
                           {time_change_range(*ranking), Ink::faint}});
  } else {
    row.insert(row.end(), {{time_or_status(change.base)}, {time_or_status(change.head)}});
  }
  return row;
}

std::string plain_details(const Review& review, const Naming& naming) {
  std::string text;
  for (const Change* change : review.with({Finding::new_failure})) {
    text += wrap(fmt::format("{}{} fails {}: {}", change->implementation,
                             change->appeared ? " appeared on and" : "", printable(naming(*change)),
                             cause_of(*change->head.result)),
                 0, 2);
  }
  for (const Change& change : review.changes) {
    if (change.former_name.empty()) continue;
    text += wrap(
        fmt::format("{} was called {}", printable(naming(change)), printable(change.former_name)),
        0, 2);
  }
  return text.empty() ? "" : "\n" + text;
}

}  // namespace

std::string render_plain(const Review& review, const Palette& palette) {
  const Naming naming(review);
  std::vector<Row> rows;
  for (const Change* change :
       review.with({Finding::new_failure, Finding::still_failing, Finding::slower, Finding::faster,
                    Finding::fixed, Finding::appeared, Finding::vanished, Finding::ambiguous,
                    Finding::same, Finding::passed})) {
    rows.push_back(plain_row(*change, naming));
  }
  const std::vector<Column> columns{{.heading = "case", .gap = 0, .yields = true},
                                    {.heading = "of", .yields = true},
                                    {.heading = "finding"},
                                    {.heading = "base", .align = Align::right},
                                    {.heading = "head", .align = Align::right},
                                    {.heading = "change", .align = Align::right},
                                    {.heading = "interval", .align = Align::right}};

  std::string text = fmt::format("base  {}\nhead  {}\n\n", printable(review.base->label),
                                 printable(review.head->label));
  if (!rows.empty()) text += render_table(columns, std::move(rows), palette);
  text += plain_details(review, naming) + "\n";
  for (const std::string& difference : review.differences) {
    text += wrap("Not comparable: " + difference, 0, 2);
  }
  for (const std::string& note : review.notes) text += wrap("Note: " + note, 0, 2);
  if (const std::string method = method_of(review); !method.empty()) text += wrap(method);
  return text + wrap(tally_of(review) + ".") +
         palette(review.fails() ? Ink::bad : Ink::bold, verdict_of(review) + ".") + "\n";
}

}  // namespace kingpost::cli
