#include <fmt/format.h>

#include <cmath>

#include "cli/formats/formats.h"
#include "cli/terminal/text.h"
#include "history/identity.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view csv_headings =
    "suite,case,implementation,role,status,median_ns,low_ns,high_ns,samples,flops,bytes,"
    "roofline_fraction,finding,base_median_ns,speedup,speedup_low,speedup_high,evidence,"
    "commit,workload,message\r\n";

/// A spreadsheet runs what starts like a formula, even in quotes. An apostrophe makes it text.
std::string csv_text(std::string_view raw, std::string_view kept = "") {
  const std::string text = printable(raw, kept);
  const std::size_t first = text.find_first_not_of(" \t\n");
  const bool is_formula =
      first != std::string::npos &&
      (std::string_view("=+-@").find(text[first]) != std::string_view::npos || text[0] == '\t');
  std::string field = is_formula ? "'" : "";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return field.find_first_of("\",;\t\r\n") == std::string::npos ? field : '"' + field + '"';
}

std::string csv_number(std::optional<double> value, int decimals = 0) {
  return value && std::isfinite(*value) ? fmt::format("{:.{}f}", *value, decimals) : "";
}

/// `change` is null for a result that was not judged.
std::string csv_line(const Entry& entry, const Change* change) {
  const CaseOutcome& outcome = entry.record->outcome;
  const Result& result = *entry.result;
  const bool ran = change == nullptr || change->head;
  std::vector<std::string> fields{csv_text(outcome.suite), csv_text(outcome.name),
                                  csv_text(tracked_name(*entry.header, result)),
                                  std::string(role_name(result.role)),
                                  std::string(ran ? status_name(result.status) : "")};
  const Timing* timing = ran && result.timing ? &*result.timing : nullptr;
  if (timing != nullptr) {
    fields.insert(fields.end(),
                  {csv_number(timing->median_ns), csv_number(timing->interval_ns[0]),
                   csv_number(timing->interval_ns[1]), std::to_string(timing->samples_ns.size())});
  } else {
    fields.insert(fields.end(), 4, "");
  }
  fields.insert(fields.end(),
                {std::to_string(outcome.flops), std::to_string(outcome.bytes),
                 timing != nullptr ? csv_number(timing->roofline_fraction, 4) : "",
                 std::string(change != nullptr ? finding_name(change->finding) : "")});
  if (change != nullptr && change->ranking) {
    const Ranking& ranking = *change->ranking;
    fields.insert(fields.end(),
                  {csv_number(ranking.base_ns), csv_number(ranking.speedup, 4),
                   csv_number(ranking.interval[0], 4), csv_number(ranking.interval[1], 4),
                   std::string(evidence_name(ranking.evidence))});
  } else {
    fields.insert(fields.end(), 5, "");
  }
  fields.insert(fields.end(),
                {csv_text(revision_of(*entry.header, result.implementation).commit),
                 csv_text(entry.record->workload), ran ? csv_text(result.message, "\t\n") : ""});
  return fmt::format("{}\r\n", fmt::join(fields, ","));
}

}  // namespace

std::string render_csv(const Review& review) {
  std::string text(csv_headings);
  for (const Change& change : review.changes) text += csv_line(change.entry(), &change);
  for (const Entry& entry : review.others) text += csv_line(entry, nullptr);
  return text;
}

bool is_csv_report(std::string_view text) {
  return text.substr(0, text.find_first_of("\r\n")) ==
         csv_headings.substr(0, csv_headings.find('\r'));
}

}  // namespace kingpost::cli
