#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "cli/report/sections.h"
#include "cli/report/verdicts.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"

namespace kingpost::cli {
namespace {

/// One implementation, and those that it was measured against.
struct Lineup {
  std::string subject;
  std::vector<const Result*> baselines;
};

const Comparison* find_comparison(const CaseOutcome& outcome, const std::string& subject,
                                  const std::string& baseline) {
  const auto found = std::ranges::find_if(outcome.comparisons, [&](const Comparison& each) {
    return each.subject == subject && each.baseline == baseline;
  });
  return found == outcome.comparisons.end() ? nullptr : &*found;
}

std::vector<Lineup> contests_in(Records records) {
  const std::vector<const Result*> all = implementations_in(records);
  std::vector<Lineup> contests;
  for (const Result* subject : all) {
    Lineup contest{subject->implementation, {}};
    for (const Result* baseline : all) {
      const auto compares = [&](const CaseRecord& record) {
        return find_comparison(record.outcome, contest.subject, baseline->implementation) !=
               nullptr;
      };
      // No other table has these, so they are shown even if they never passed.
      const bool only_here = subject->role == Role::ours &&
                             (baseline->role == Role::peer || baseline->role == Role::build);
      if (only_here || std::ranges::any_of(records, compares)) {
        contest.baselines.push_back(baseline);
      }
    }
    if (!contest.baselines.empty()) contests.push_back(std::move(contest));
  }
  return contests;
}

std::string ratio_text(double ratio) {
  return ratio < 0.095 ? fmt::format("{:.2g}", ratio) : three_digits(ratio);
}

std::string with_version(const Result& result) {
  const bool versioned = result.role == Role::peer || result.role == Role::build;
  return printable(join({result.implementation, versioned ? result.version : ""}, " "));
}

Cell verdict_cell(const Comparison& comparison) {
  if (is_regression(comparison)) return {"SLOWER", Ink::bad};
  const Ink ink = comparison.verdict == Verdict::faster ? Ink::good
                  : comparison.verdict == Verdict::same ? Ink::plain
                                                        : Ink::doubtful;
  return {std::string(verdict_name(comparison.verdict)), ink};
}

Cell error_cell(const Result* result) {
  return {result != nullptr && result->relative_error ? format_error(*result->relative_error) : ""};
}

Row comparison_row(const CaseOutcome& outcome, const std::string& subject, const Result& baseline,
                   std::string label) {
  Row row{{std::move(label)}};
  if (baseline.status != Status::passed) {
    row.push_back(status_word(baseline));
    return row;
  }
  row.push_back({baseline.timing ? format_time(baseline.timing->reported_ns()) : ""});
  if (const Comparison* found = find_comparison(outcome, subject, baseline.implementation)) {
    const auto [low, high] = found->interval;
    // One round gives no interval.
    const bool bounded = low > 0 && std::isfinite(high);
    row.push_back({ratio_text(found->speedup) + "x", Ink::bold});
    row.push_back({bounded ? ratio_text(low) + "-" + ratio_text(high) : "-", Ink::faint});
    row.push_back(verdict_cell(*found));
    row.push_back({std::isfinite(found->resolution) ? format_share(found->resolution) : "-"});
  }
  constexpr std::size_t before_errors = 6;
  row.resize(before_errors);
  row.push_back(error_cell(find_result(outcome, subject)));
  row.push_back(error_cell(&baseline));
  row.push_back({baseline.route});
  return row;
}

std::string contest_table(Records records, const Lineup& contest, const Palette& palette) {
  const bool grouped = contest.baselines.size() > 1;
  std::vector<Row> rows;
  for (const CaseRecord& record : records) {
    const CaseOutcome& outcome = record.outcome;
    bool named = false;
    for (const Result* each : contest.baselines) {
      const Result* baseline = find_result(outcome, each->implementation);
      if (baseline == nullptr) continue;
      if (grouped && !std::exchange(named, true)) {
        rows.push_back({{outcome.name, Ink::plain, true}});
      }
      rows.push_back(comparison_row(outcome, contest.subject, *baseline,
                                    grouped ? "  " + baseline->implementation : outcome.name));
    }
  }
  return render_table({{.heading = "case", .yields = true},
                       {"its time", Align::right},
                       {"speed-up", Align::right},
                       {"95%", Align::right, 1},
                       {"verdict"},
                       {"sees", Align::right, 1},
                       {"error", Align::right},
                       {"its error", Align::right, 1},
                       {.heading = "its route", .yields = true}},
                      std::move(rows), palette);
}

std::string summary_lines(const std::string& against, const RatioSummary& speedups,
                          const std::string& verdicts, const Palette& palette) {
  if (speedups.count() == 0) return "";
  const std::string headline =
      fmt::format("Against {}: geomean {}x over {}{}", against, ratio_text(speedups.geomean()),
                  counted(speedups.count(), "case"), verdicts.empty() ? "" : " (" + verdicts + ")");
  const std::string worst =
      fmt::format("worst {}x on {}", ratio_text(speedups.worst()), speedups.worst_case());
  return palette(Ink::bold, wrap(headline, 0, 2)) + (speedups.count() > 1 ? wrap(worst, 2, 2) : "");
}

std::string baseline_summary(Records records, const std::string& subject, const Result& baseline,
                             const Palette& palette) {
  RatioSummary speedups;
  std::array<int, 4> tally{};
  for (const CaseRecord& record : records) {
    if (const auto* found = find_comparison(record.outcome, subject, baseline.implementation)) {
      speedups.add(found->speedup, record.outcome.name);
      ++tally.at(static_cast<int>(found->verdict));
    }
  }
  std::vector<std::string> verdicts;
  for (std::size_t i = 0; i < tally.size(); ++i) {
    if (tally[i] == 0) continue;
    verdicts.push_back(fmt::format("{} {}", tally[i], verdict_name(static_cast<Verdict>(i))));
  }
  return summary_lines(with_version(baseline), speedups, join(verdicts, ", "), palette);
}

/// Against whichever peer is fastest on each case.
std::string best_peer_summary(Records records, const Lineup& contest, const Palette& palette) {
  std::vector<const Result*> peers = contest.baselines;
  std::erase_if(peers, [](const Result* baseline) { return baseline->role != Role::peer; });
  if (peers.size() < 2) return "";
  RatioSummary speedups;
  for (const CaseRecord& record : records) {
    double least = std::numeric_limits<double>::infinity();
    for (const Result* peer : peers) {
      const auto* found = find_comparison(record.outcome, contest.subject, peer->implementation);
      if (found != nullptr) least = std::min(least, found->speedup);
    }
    speedups.add(least, record.outcome.name);
  }
  return summary_lines("the best peer of each case", speedups, "", palette);
}

std::string contest_section(Records records, const Lineup& contest, const Palette& palette) {
  std::vector<std::string> names;
  std::string summaries;
  for (const Result* baseline : contest.baselines) {
    names.push_back(with_version(*baseline));
    summaries += baseline_summary(records, contest.subject, *baseline, palette);
  }
  const std::string subject = printable(contest.subject);
  const std::string legend = fmt::format(
      "The speed-up and verdict are {}'s. sees: the smallest change that this run could have seen.",
      subject);
  return palette(Ink::bold, wrap(subject + " against " + join(names, ", "), 0, 2)) + "\n" +
         contest_table(records, contest, palette) + "\n" + summaries +
         best_peer_summary(records, contest, palette) + palette(Ink::faint, wrap(legend, 0, 2));
}

}  // namespace

std::string comparison_tables(Records records, const Palette& palette) {
  std::vector<std::string> sections;
  for (const Lineup& contest : contests_in(records)) {
    sections.push_back(contest_section(records, contest, palette));
  }
  return join(sections, "\n");
}

}  // namespace kingpost::cli
