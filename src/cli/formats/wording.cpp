#include "cli/formats/wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/terminal/text.h"
#include "cli/terminal/units.h"

namespace kingpost::cli {
namespace {

std::int64_t count_evidence(const Review& review, Evidence evidence) {
  return std::ranges::count_if(review.changes, [evidence](const Change& change) {
    return change.ranking && change.ranking->evidence == evidence;
  });
}

std::int64_t count_ranked(const Review& review) {
  return std::ranges::count_if(review.changes,
                               [](const Change& change) { return change.ranking.has_value(); });
}

void add_count(std::vector<std::string>& parts, std::int64_t count, std::string_view words) {
  if (count > 0) parts.push_back(fmt::format("{} {}", count, words));
}

}  // namespace

std::string verdict_of(const Review& review) {
  const std::int64_t failures = review.count(Finding::new_failure);
  const std::int64_t regressions = review.count(Finding::slower);
  std::vector<std::string> parts;
  if (failures > 0) {
    parts.push_back(counted(failures, review.has_base() ? "new failure" : "failure"));
  }
  if (regressions > 0) parts.push_back(counted(regressions, "regression"));
  if (!parts.empty()) return join(parts, ", ");

  const std::int64_t old_failures = review.count(Finding::still_failing);
  if (count_ranked(review) == 0) {
    return fmt::format("No {}failures{}", old_failures > 0 ? "new " : "",
                       review.differences.empty() ? "" : "; times are not comparable");
  }
  const std::int64_t faster = review.count(Finding::faster);
  return fmt::format("No {}failures or regressions{}", old_failures > 0 ? "new " : "",
                     faster > 0 ? fmt::format("; {} faster", faster) : "");
}

std::string tally_of(const Review& review) {
  std::int64_t passed = 0;
  std::int64_t appeared = 0;
  for (const Change& change : review.changes) {
    if (change.head && change.head.result->status == Status::passed) ++passed;
    if (change.appeared || change.finding == Finding::appeared) ++appeared;
  }
  std::vector<std::string> parts{fmt::format("{} passed", passed)};
  add_count(parts, review.count(Finding::new_failure) + review.count(Finding::still_failing),
            "failed");
  add_count(parts, review.count(Finding::unsupported), "unsupported");
  std::vector<std::string> moves;
  add_count(moves, review.count(Finding::slower), "slower");
  add_count(moves, review.count(Finding::faster), "faster");
  add_count(moves, review.count(Finding::same), "the same");
  add_count(moves, review.count(Finding::ambiguous), "within noise");
  add_count(moves, review.count(Finding::fixed), "fixed");
  add_count(moves, appeared, "appeared");
  add_count(moves, review.count(Finding::vanished), "vanished");
  return join(parts, ", ") + (moves.empty() ? "" : "; " + join(moves, ", "));
}

std::string method_of(const Review& review) {
  const std::int64_t ranked = count_ranked(review);
  std::vector<std::string> sentences;
  const auto add = [&](Evidence evidence, std::string_view how) {
    const std::int64_t count = count_evidence(review, evidence);
    if (count == 0) return;
    sentences.push_back(fmt::format(
        "{} {}.",
        count == ranked ? "Times were" : counted(count, "time") + (count == 1 ? " was" : " were"),
        how));
  };
  add(Evidence::paired, "measured in alternation with the base, in one run");
  add(Evidence::history, "judged against each case's own spread from run to run");
  add(Evidence::assumed,
      "judged with too few earlier runs to know their spread, so only large changes show");
  return join(sentences, " ");
}

std::string base_label(const Review& review) {
  for (const Change& change : review.changes) {
    if (!change.base || !is_rival(change.base.result->role)) continue;
    const std::string& name = change.base.result->implementation;
    const auto& revisions = change.base.header->file_revisions;
    const auto own = revisions.find(name);
    if (own == revisions.end()) return name;
    const std::string& commit = own->second.commit;
    if (!review.base->runs.empty() && review.base->header().revision.commit == commit) break;
    return fmt::format("{} ({})", name, commit.substr(0, 7));
  }
  return review.base->label;
}

std::string device_words(const Environment& environment) {
  // A results file need not state every field.
  if (environment.backend == "cpu" || environment.backend.empty() || environment.device.empty()) {
    const std::string& name = environment.cpu.empty() ? environment.device : environment.cpu;
    return join({name, environment.isa, counted(environment.threads, "thread")}, ", ");
  }
  const std::string number =
      environment.device_index == 0 ? "" : fmt::format(" device {}", environment.device_index);
  return join({environment.device + (environment.software ? " (software)" : ""),
               environment.backend + number, environment.isa},
              ", ");
}

std::string method_words(const Settings& settings) {
  return join({settings.math == Math::fast ? "fast math" : "",
               settings.context.tuning.empty() ? "" : "with tuning"},
              ", ");
}

std::string machine_of(const RunHeader& header) {
  return join({device_words(header.environment), header.settings.cold ? "cold caches" : "",
               method_words(header.settings)},
              ", ");
}

std::string finding_words(Finding finding) {
  if (finding == Finding::ambiguous) return "within noise";
  std::string words(finding_name(finding));
  std::ranges::replace(words, '_', ' ');
  return words;
}

std::string time_change(double speedup) {
  const double change = 1 / speedup - 1;
  return (change < 0 ? "-" : "+") + format_share(std::abs(change));
}

std::string time_change_range(const Ranking& ranking) {
  return fmt::format("{} to {}", time_change(ranking.interval[1]),
                     time_change(ranking.interval[0]));
}

std::string cause_of(const Result& result) {
  return result.message.substr(0, result.message.find('\n'));
}

std::string sparkline(const std::vector<TrendPoint>& trend) {
  constexpr std::array bars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::size_t most = 10;
  // Or a steady case would look as wild as one that doubled.
  constexpr double least_range = 0.2;
  if (trend.size() < 3) return "";
  const auto shown = std::span(trend).last(std::min(most, trend.size()));
  const auto [low, high] = std::ranges::minmax(shown, {}, &TrendPoint::median_ns);
  const double range = std::max(least_range, std::log(high.median_ns / low.median_ns));
  std::string line;
  for (const TrendPoint& point : shown) {
    line +=
        bars.at(std::lround(std::log(point.median_ns / low.median_ns) / range * (bars.size() - 1)));
  }
  return line;
}

Naming::Naming(const Review& review) {
  for (const Change& change : review.changes) {
    with_suite |= change.entry().record->outcome.suite !=
                  review.changes.front().entry().record->outcome.suite;
    with_implementation |= change.implementation != "kingpost";
  }
}

std::string Naming::operator()(const Change& change) const {
  const CaseOutcome& outcome = change.entry().record->outcome;
  return with_suite ? outcome.suite + ": " + outcome.name : outcome.name;
}

double Matchup::geomean() const {
  double sum = 0;
  for (const auto& [outcome, comparison] : cases) sum += std::log(comparison->speedup);
  return std::exp(sum / static_cast<double>(cases.size()));
}

std::vector<Matchup> matchups_of(const Review& review) {
  std::vector<Matchup> matchups;
  for (const Entry& entry : review.head->entries()) {
    const CaseOutcome& outcome = entry.record->outcome;
    for (const Comparison& comparison : outcome.comparisons) {
      if (comparison.baseline != entry.result->implementation || comparison.gates ||
          entry.result->role == Role::baseline || !std::isnormal(comparison.speedup)) {
        continue;
      }
      auto matchup = std::ranges::find_if(matchups, [&comparison](const Matchup& each) {
        return each.subject == comparison.subject && each.rival == comparison.baseline;
      });
      if (matchup == matchups.end()) {
        matchup = matchups.insert(matchup, {comparison.subject, comparison.baseline, {}});
      }
      matchup->cases.emplace_back(&outcome, &comparison);
    }
  }
  return matchups;
}

}  // namespace kingpost::cli
