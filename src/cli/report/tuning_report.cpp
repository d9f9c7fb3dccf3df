#include "cli/report/tuning_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/formats/wording.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"

namespace kingpost::cli {
namespace {

std::int64_t trials_in(const TunedCase& tuned) {
  std::int64_t count = 0;
  for (const TunedProblem& problem : tuned.problems) count += std::ssize(problem.trials);
  return count;
}

bool ran_out_of_time(const TunedCase& tuned) {
  return !std::ranges::all_of(tuned.problems, &TunedProblem::complete);
}

std::string choice_words(const Choice& choice) {
  return join({choice.kernel, knobs_text(choice.knobs)}, " with ");
}

/// "rows 6 -> 8, depth 256 -> 128", or the two kernels.
std::string change_words(const Choice& usual, const Choice& winner) {
  if (usual.kernel != winner.kernel) return usual.kernel + " -> " + choice_words(winner);
  std::vector<std::string> changes;
  for (const auto& [name, value] : winner.knobs) {
    const auto before = usual.knobs.find(name);
    if (before == usual.knobs.end() || usual == winner) {
      changes.push_back(fmt::format("{}={}", name, value));
    } else if (before->second != value) {
      changes.push_back(fmt::format("{} {} -> {}", name, before->second, value));
    }
  }
  return winner.kernel + ": " + join(changes, ", ");
}

Cell time_cell(const Result& result) {
  return {result.timing ? format_time(result.timing->median_ns) : ""};
}

Row tuned_row(const TunedCase& tuned, Math math) {
  if (tuned.untuned.status != Status::passed) return {{tuned.name}, status_word(tuned.untuned)};
  const Result& best = tuned.tuned ? *tuned.tuned : tuned.untuned;
  Row row{{tuned.name}, time_cell(tuned.untuned), time_cell(best), {"-", Ink::faint}, {}};
  if (const auto& comparison = tuned.comparison) {
    const auto [low, high] = comparison->interval;
    row[3] = {three_digits(comparison->speedup) + "x", Ink::bold};
    row[4] = {three_digits(low) + "-" + three_digits(high), Ink::faint};
  }
  row.push_back({tuned.same_as.empty()
                     ? fmt::format("{}{}", trials_in(tuned), ran_out_of_time(tuned) ? "+" : "")
                     : "="});
  row.push_back(
      {math == Math::fast && best.relative_error ? format_error(*best.relative_error) : ""});
  row.push_back({best.inexact ? "inexact" : "", Ink::faint});
  return row;
}

std::string tuning_table(std::span<const TunedCase> cases, Math math, const Palette& palette) {
  std::vector<Row> rows;
  for (const TunedCase& tuned : cases) {
    rows.push_back(tuned_row(tuned, math));
    for (const TunedProblem& problem : tuned.problems) {
      if (!problem.winner || !tuned.same_as.empty()) continue;
      const std::string step = tuned.problems.size() > 1 ? problem.label : "";
      const std::string lines =
          wrap(printable(join({step, change_words(problem.usual, *problem.winner)}, ": ")), 2, 2);
      for (std::size_t start = 0; start < lines.size(); start = lines.find('\n', start) + 1) {
        rows.push_back({{lines.substr(start, lines.find('\n', start) - start), Ink::good, true}});
      }
    }
  }
  return render_table({{.heading = "case", .yields = true},
                       {"default", Align::right},
                       {"tuned", Align::right},
                       {"speed-up", Align::right},
                       {"95%", Align::right, 1},
                       {"trials", Align::right},
                       {"error", Align::right},
                       {"", Align::left, 1}},
                      std::move(rows), palette);
}

std::string marks_of_tuning(std::span<const TunedCase> cases) {
  const auto kept = [](const TunedCase& each) { return each.untuned.timing && !each.tuned; };
  const auto repeats = [](const TunedCase& each) { return !each.same_as.empty(); };
  return join(
      {std::ranges::any_of(cases, kept) ? "- nothing was confirmed faster than the default.\n" : "",
       std::ranges::any_of(cases, ran_out_of_time)
           ? "+ the budget ran out before the search had ended.\n"
           : "",
       std::ranges::any_of(cases, repeats) ? "= the same computation as an earlier case.\n" : ""},
      "");
}

std::string first_line_of(const std::string& message) {
  constexpr int longest = 160;
  return clip(printable(message.substr(0, message.find('\n'))), longest);
}

/// One that declined its case has not failed.
std::vector<std::string> failed_candidates(const TunedCase& tuned) {
  std::vector<std::string> lines;
  const auto add = [&lines](const Choice& choice, const Result& result) {
    if (!has_failed(result)) return;
    lines.push_back(fmt::format("{}: {}: {}", printable(choice_words(choice)),
                                status_name(result.status), first_line_of(result.message)));
  };
  for (const TunedProblem& problem : tuned.problems) {
    for (const TuningTrial& trial : problem.trials) add(trial.choice, trial.result);
    for (const Confirmation& again : problem.confirmations) add(again.choice, again.result);
  }
  return lines;
}

std::string faults_of_tuning(const TunedCase& tuned, const Palette& palette) {
  const std::string name = printable(tuned.name);
  const Result& untuned = tuned.untuned;
  if (untuned.status != Status::passed) {
    return palette(has_failed(untuned) ? Ink::bad : Ink::faint,
                   fmt::format("{}: {}\n", name, status_name(untuned.status))) +
           indent_lines(untuned.message, 2);
  }
  std::string text;
  if (!tuned.default_fault.empty() && tuned.same_as.empty()) {
    text += wrap(name +
                     ": the kernel does not run without the parameters, so their first values "
                     "are its default.",
                 0, 2);
  }
  const std::vector<std::string> failed = failed_candidates(tuned);
  if (failed.empty()) return text;
  constexpr std::size_t shown = 4;
  text += palette(Ink::doubtful,
                  fmt::format("{}: {} failed{}\n", name, counted(std::ssize(failed), "candidate"),
                              failed.size() > shown ? "; --json has them all" : ""));
  for (const std::string& line : std::span(failed).first(std::min(shown, failed.size()))) {
    text += wrap(line, 2, 2);
  }
  return text;
}

}  // namespace

RatioSummary tuning_gains(std::span<const TunedCase> cases) {
  RatioSummary gains;
  for (const TunedCase& tuned : cases) {
    if (tuned.untuned.status != Status::passed || !tuned.same_as.empty()) continue;
    gains.add(tuned.comparison ? tuned.comparison->speedup : 1, tuned.name);
  }
  return gains;
}

std::string tuning_summary(const TunedCase& tuned) {
  if (tuned.untuned.status != Status::passed) return std::string(status_name(tuned.untuned.status));
  return fmt::format("{}, {}", counted(trials_in(tuned), "trial"),
                     tuned.comparison ? three_digits(tuned.comparison->speedup) + "x" : "no gain");
}

std::string render_tuning(std::span<const TunedCase> cases, const RunHeader& header,
                          const Palette& palette) {
  const std::string heading =
      fmt::format("{} tuned for {} on {}", cases.front().untuned.implementation,
                  cases.front().suite, machine_of(header));
  std::string notes;
  if (const RatioSummary gains = tuning_gains(cases); gains.count() > 0) {
    notes = fmt::format("Untuned takes {:.3f}x the time of tuned, in geomean over {}.\n",
                        gains.geomean(), counted(gains.count(), "case"));
  }
  if (const std::string marks = marks_of_tuning(cases); !marks.empty()) {
    notes += palette(Ink::faint, marks);
  }
  std::string faults;
  for (const TunedCase& tuned : cases) faults += faults_of_tuning(tuned, palette);
  return join({palette(Ink::bold, wrap(printable(heading), 0, 2)),
               tuning_table(cases, header.settings.math, palette), notes, faults},
              "\n");
}

}  // namespace kingpost::cli
