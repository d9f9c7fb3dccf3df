// What did not pass, and the count that ends a report.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "cli/report/sections.h"
#include "cli/report/verdicts.h"
#include "cli/terminal/text.h"

namespace kingpost::cli {
namespace {

/// Results of one implementation with the same status and message. A kernel that does not compile
/// fails every case alike, and its compiler's words are wanted once.
struct AlikeResults {
  const CaseOutcome* first_case;
  const Result* first;
  int count = 0;
};

std::vector<AlikeResults> group_alike(Records records, bool (*wanted)(const Result&)) {
  std::vector<AlikeResults> groups;
  std::map<std::string, std::size_t> places;
  for (const CaseRecord& record : records) {
    for (const Result& result : record.outcome.results) {
      if (!wanted(result)) continue;
      // A failure that belongs to its case needs a command of its own.
      const bool shared =
          result.status == Status::compile_error || result.status == Status::unsupported;
      const std::string key = join({result.implementation, std::string(status_name(result.status)),
                                    result.message, shared ? "" : record.outcome.name},
                                   "\n");
      const auto [place, is_new] = places.try_emplace(key, groups.size());
      if (is_new) groups.push_back({&record.outcome, &result});
      ++groups[place->second].count;
    }
  }
  return groups;
}

std::string cases_of(const AlikeResults& group) {
  const std::string first = printable(group.first_case->name);
  return group.count == 1 ? first : first + " and " + counted(group.count - 1, "other case");
}

/// Prose is wrapped. Lines that are indented, and a compiler's, keep their layout.
std::string message_lines(const Result& result) {
  const bool laid_out =
      result.status == Status::compile_error || result.message.find("\n ") != std::string::npos;
  return laid_out ? indent_lines(result.message, 2) : wrap(result.message, 2, 2);
}

std::string tally_of(const Run& run, const std::string& implementation, const Palette& palette) {
  int passed = 0;
  int failed = 0;
  int unsupported = 0;
  int slower = 0;
  for (const CaseRecord& record : run.cases) {
    const Result* result = find_result(record.outcome, implementation);
    if (result == nullptr) continue;
    ++(has_failed(*result) ? failed : result->status == Status::passed ? passed : unsupported);
    const auto regressed = [&](const Comparison& comparison) {
      return comparison.subject == implementation && is_regression(comparison);
    };
    if (std::ranges::any_of(record.outcome.comparisons, regressed)) ++slower;
  }
  const auto part = [&palette](int count, std::string_view word, Ink ink) {
    return count == 0 ? "" : palette(ink, fmt::format("{} {}", count, word));
  };
  return join({part(passed, "passed", Ink::good), part(failed, "failed", Ink::bad),
               part(unsupported, "unsupported", Ink::plain), part(slower, "regressed", Ink::bad)},
              ", ");
}

}  // namespace

std::string failure_details(Records records, const Reproduce& reproduce, const Palette& palette) {
  std::vector<std::string> blocks;
  for (const AlikeResults& group : group_alike(records, has_failed)) {
    const Result& result = *group.first;
    const bool counts = fails_the_run(result);
    const std::string headline =
        fmt::format("{} {} on {}: {}{}", counts ? "FAILED" : "Failed",
                    printable(result.implementation), cases_of(group), status_name(result.status),
                    counts ? "" : " (not counted in the exit status)");
    blocks.push_back(palette(counts ? Ink::bad : Ink::doubtful, wrap(headline, 0, 4)) +
                     message_lines(result) + "  To reproduce:\n    " +
                     reproduce(*group.first_case, result) + "\n");
  }
  return join(blocks, "\n");
}

std::string printed_text(Records records, const Palette& palette) {
  std::string text;
  std::set<std::string> shown;
  for (const CaseRecord& record : records) {
    for (const Result& result : record.outcome.results) {
      if (result.printed.empty() || !shown.insert(result.implementation).second) continue;
      const std::string heading =
          fmt::format("{} printed, up to the end of its first call on {}:", result.implementation,
                      record.outcome.name);
      text += palette(Ink::faint, wrap(printable(heading))) + indent_lines(result.printed, 2);
    }
  }
  return text;
}

std::string unsupported_reasons(Records records, const Palette& palette) {
  const auto is_unsupported = [](const Result& result) {
    return result.status == Status::unsupported;
  };
  const std::vector<AlikeResults> groups = group_alike(records, is_unsupported);
  if (groups.empty()) return "";
  constexpr std::ptrdiff_t most = 10;
  const std::ptrdiff_t shown = std::min(most, std::ssize(groups));
  std::string text = "Unsupported:\n";
  for (const AlikeResults& group : std::span(groups).first(shown)) {
    const std::string who = printable(group.first->implementation) + " on " + cases_of(group);
    text += wrap(join({who, group.first->message}, ": "), 2, 2);
  }
  if (shown < std::ssize(groups)) {
    text += fmt::format("  and {}; --json has them all\n",
                        counted(std::ssize(groups) - shown, "other reason"));
  }
  return palette(Ink::faint, text);
}

std::string final_tally(const Run& run, const Palette& palette) {
  const std::vector<const Result*> all = implementations_in(run.cases);
  std::string text;
  for (const Result* each : all) {
    const std::string name = all.size() > 1 ? printable(each->implementation) + ": " : "";
    text += name + tally_of(run, each->implementation, palette) + "\n";
  }
  if (const auto invalid = std::ssize(run.header.invalid_cases); invalid > 0) {
    text += palette(Ink::bad, counted(invalid, "invalid case") + " could not run") + "\n";
  }
  return text;
}

}  // namespace kingpost::cli
