// The lines under the table of results.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "cli/report/sections.h"
#include "cli/report/verdicts.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"

namespace kingpost::cli {
namespace {

std::string roofline_line(Records records, const Result& implementation, bool named) {
  RatioSummary shares;
  std::set<std::string> computations;
  bool repeats = false;
  for (const CaseRecord& record : records) {
    const Result* result = find_result(record.outcome, implementation.implementation);
    if (result == nullptr || !result->timing) continue;
    // A computation under many names must not outweigh the others.
    const std::string& computation =
        result->same_as.empty() ? record.outcome.name : result->same_as;
    if (!computations.insert(computation).second) {
      repeats = true;
      continue;
    }
    shares.add(result->timing->roofline_fraction.value_or(0), record.outcome.name);
  }
  if (shares.count() < 2) return "";
  return wrap(fmt::format("Roofline{}: geomean {} over {}; lowest {} on {}",
                          named ? " of " + printable(implementation.implementation) : "",
                          format_share(shares.geomean()),
                          counted(shares.count(), repeats ? "distinct case" : "case"),
                          format_share(shares.worst()), shares.worst_case()),
              0, 2);
}

std::vector<std::string> notes_on_marks(Records records) {
  bool once = false;
  bool repeated = false;
  bool only_pytorch = false;
  bool beats_floor = false;
  std::set<std::string> methods;
  for (const CaseRecord& record : records) {
    for (const Result& result : record.outcome.results) {
      once = once || (result.timing && result.timing->samples_ns.size() == 1);
      const bool is_users = result.role == Role::kernel || result.role == Role::baseline;
      if (is_users && result.timing && result.timing->roofline_fraction > 1) beats_floor = true;
      repeated = repeated || !result.same_as.empty();
      only_pytorch = only_pytorch || result.only_pytorch == true;
      if (!result.check_method.empty()) methods.insert(result.check_method);
    }
  }
  std::vector<std::string> notes;
  if (once) notes.emplace_back("once: there was time for only one sample, so it has no interval.");
  if (repeated) {
    notes.emplace_back("= the same computation as an earlier case, whose measurement it repeats.");
  }
  if (only_pytorch) {
    notes.emplace_back("only PyTorch: no kernel of the solution's own computed any of its output.");
  }
  if (beats_floor) {
    notes.emplace_back(
        "Over 100% of the roofline: the result is right, and took less than the case's customary "
        "flops and bytes allow.");
  }
  if (!methods.empty()) {
    notes.push_back(fmt::format("Checked by: {}.", join({methods.begin(), methods.end()}, "; ")));
  }
  return notes;
}

void add_implementation_notes(std::vector<std::string>& notes, Records records) {
  const bool all_on_host =
      std::ranges::all_of(implementations_in(records), [](const Result* result) {
        return result->backend == "cpu" || result->backend.empty() || result->role == Role::runner;
      });
  std::vector<std::string> guarded;
  for (const Result* result : implementations_in(records)) {
    if (result->timing && result->timing->guarded) guarded.push_back(result->implementation);
    if (result->device.empty() || (all_on_host && result->role != Role::runner)) continue;
    if (!all_on_host && result->status != Status::passed) continue;
    notes.push_back(fmt::format("{} ran on {}{}.", result->implementation, result->device,
                                result->timing && !result->timing->timer.empty()
                                    ? ", timed by " + result->timing->timer
                                    : ""));
  }
  if (guarded.empty()) return;
  notes.push_back(
      fmt::format("Guarded: inputs changed between the timed calls of {}, and their "
                  "outputs were checked.",
                  join(guarded, ", ")));
}

void add_published_notes(std::vector<std::string>& notes, const CaseRecord& record) {
  if (!record.published) return;
  std::vector<PublishedTime> times = record.also_published;
  times.insert(times.begin(), *record.published);
  constexpr std::int64_t shown = 4;
  for (const PublishedTime& time : std::span(times).first(std::min(shown, std::ssize(times)))) {
    const bool same =
        std::ranges::count(record.outcome.results, time.hardware, &Result::device) > 0;
    notes.push_back(fmt::format("Published for {}: {} ({}), {}.", record.outcome.name,
                                format_time(time.ns),
                                join({time.statistic, time.implementation, time.hardware}, ", "),
                                same ? "from another run" : "on other hardware"));
  }
  if (std::ssize(times) > shown) {
    notes.push_back(fmt::format("--json has {} for it.",
                                counted(std::ssize(times) - shown, "more published time")));
  }
}

void add_case_notes(std::vector<std::string>& notes, Records records) {
  std::vector<std::string> primary;
  for (const CaseRecord& record : records) {
    if (record.primary) primary.push_back(record.outcome.name);
    add_published_notes(notes, record);
  }
  if (!primary.empty()) notes.push_back(fmt::format("Primary: {}", join(primary, ", ")));
}

}  // namespace

std::string result_notes(Records records, const Palette& palette) {
  std::vector<const Result*> own = implementations_in(records);
  std::erase_if(own, [](const Result* result) { return is_rival(result->role); });
  std::string text;
  for (const Result* result : own) text += roofline_line(records, *result, own.size() > 1);

  std::vector<std::string> notes = notes_on_marks(records);
  add_implementation_notes(notes, records);
  add_case_notes(notes, records);
  for (const std::string& note : notes) text += palette(Ink::faint, wrap(printable(note), 0, 2));
  return text;
}

std::string provenance_notes(Records records, const Palette& palette) {
  std::string text;
  for (const CaseRecord& record : records) {
    // Where there is a source it is enough. `list` and the results file have every label.
    std::string said;
    for (const auto& [key, value] : record.labels) {
      if (key.starts_with("provenance") && (said.empty() || key.ends_with("source"))) said = value;
    }
    if (said.empty()) continue;
    constexpr int longest = 150;
    text += wrap(printable(record.outcome.name) + ": " + clip(printable(said), longest), 2, 2);
  }
  return text.empty() ? "" : palette(Ink::faint, "Provenance:\n" + text);
}

}  // namespace kingpost::cli
