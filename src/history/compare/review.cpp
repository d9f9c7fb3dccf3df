#include "history/compare/review.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/timing/pairing.h"
#include "history/compare/trend.h"
#include "history/identity.h"
#include "history/published.h"

namespace kingpost {
namespace {

using Points = std::vector<TrendPoint>;

/// For each branch.
constexpr std::int64_t remembered_runs = 60;

/// The earlier version of the entry's code that ran beside it, if one did.
Entry baseline_beside(const Entry& entry) {
  const Role role = entry.result->role;
  for (const Result& other : entry.record->outcome.results) {
    if ((role == Role::ours && other.role == Role::build) ||
        (role == Role::kernel && other.role == Role::baseline)) {
      return {entry.header, entry.record, &other};
    }
  }
  return {};
}

/// Beside a user's code, kingpost's own kernels are a yardstick and not what changed.
bool is_yardstick(const Entry& entry) {
  const auto is_users = [](const Result& r) {
    return r.role == Role::kernel || r.role == Role::runner;
  };
  return entry.result->role == Role::ours && !has_failed(*entry.result) &&
         !baseline_beside(entry) && std::ranges::any_of(entry.record->outcome.results, is_users);
}

std::string code_of(const Entry& entry) {
  return identity_of(*entry.header, entry.result->implementation);
}

const Revision& origin_of(const Entry& entry) {
  return revision_of(*entry.header, entry.result->implementation);
}

bool is_same_code(const Entry& a, const Entry& b) {
  return !code_of(a).empty() && code_of(a) == code_of(b);
}

/// Another build of the base's commit will do, since builds are seldom the same to the bit.
bool stands_for(const Entry& baseline, const Entry& base) {
  const Revision& theirs = origin_of(baseline);
  const Revision& ours = origin_of(base);
  const bool has_own_revision = &theirs != &baseline.header->revision;
  const bool is_clean = !theirs.dirty && !ours.dirty;
  return is_same_code(baseline, base) ||
         (has_own_revision && is_clean && theirs.commit == ours.commit &&
          theirs.commit != baseline.header->revision.commit);
}

/// Null unless the entry has a time that a ratio can be taken of.
const Timing* timing_of(const Entry& entry) {
  if (!entry || entry.result->status != Status::passed) return nullptr;
  const std::optional<Timing>& timing = entry.result->timing;
  return timing && timing->median_ns > 0 ? &*timing : nullptr;
}

double half_width_of(const Timing& timing) {
  const double width = std::log(timing.interval_ns[1] / timing.interval_ns[0]) / 2;
  return std::isfinite(width) ? width : 0;
}

Finding finding_for(Verdict verdict) {
  constexpr std::array findings{Finding::faster, Finding::slower, Finding::same,
                                Finding::ambiguous};
  return findings.at(static_cast<int>(verdict));
}

/// Empty where both passed, so that their times decide.
std::optional<Finding> finding_by_status(const Change& change) {
  const bool base_failed = change.base && has_failed(*change.base.result);
  const bool base_ran = change.base && change.base.result->status != Status::unsupported;
  if (has_failed(*change.head.result)) {
    return base_failed ? Finding::still_failing : Finding::new_failure;
  }
  if (change.head.result->status == Status::unsupported) {
    return base_ran ? Finding::vanished : Finding::unsupported;
  }
  if (base_failed) return Finding::fixed;
  if (base_ran) return std::nullopt;
  return change.base || change.appeared ? Finding::appeared : Finding::passed;
}

/// The median of a side's runs, which may be several of one commit. One commit may still give other
/// code, as when a kernel is generated, and only the newest code counts.
double centre_of(const Side& side, const Points& points, const Entry& newest) {
  const std::string code = code_of(newest);
  std::vector<double> times;
  for (const TrendPoint& point : points) {
    if (side.numbers.contains(point.run) && point.code == code) times.push_back(point.median_ns);
  }
  return times.size() > 1 ? median(times) : timing_of(newest)->median_ns;
}

class Reviewer {
 public:
  Reviewer(const Side& base, const Side& head, History* history, const ReviewOptions& options)
      : review_{.base = &base, .head = &head},
        history_(history),
        options_(options),
        setup_(setup_digest(head.header())),
        threshold_(std::log1p(
            options.threshold_percent.value_or(head.header().settings.threshold_percent) / 100)) {
    if (!base.runs.empty()) review_.differences = setup_differences(base.header(), head.header());
    for (const Entry& entry : base.entries()) {
      if (is_rival(entry.result->role)) continue;
      const CaseOutcome& outcome = entry.record->outcome;
      Namesakes& known = before_.try_emplace(key_of(entry), Namesakes{entry}).first->second;
      known.by_name[outcome.name].try_emplace(outcome.suite, entry);
    }
  }

  Review finish() && {
    std::set<Key> present;
    for (const Entry& entry : review_.head->entries()) {
      if (!is_rival(entry.result->role)) present.insert(key_of(entry));
      if (is_rival(entry.result->role) || is_yardstick(entry)) {
        review_.others.push_back(entry);
      } else {
        review_.changes.push_back(examine(entry));
      }
    }
    for (const Entry& entry : review_.base->entries()) {
      if (is_rival(entry.result->role) || is_yardstick(entry) ||
          entry.result->status == Status::unsupported || present.contains(key_of(entry))) {
        continue;
      }
      review_.changes.push_back(
          {.finding = Finding::vanished, .base = entry, .implementation = key_of(entry).second});
    }
    return std::move(review_);
  }

 private:
  using Key = std::pair<std::string, std::string>;

  /// Base's entries of one key.
  struct Namesakes {
    Entry first;
    std::map<std::string, std::map<std::string, Entry>> by_name{};  ///< And then by suite.
  };

  /// The history of one case, and the part of it that is not head's own.
  struct Past {
    Points earlier;
    Points own;
  };

  static Key key_of(const Entry& entry) {
    return {tracked_workload(*entry.record), tracked_name(*entry.header, *entry.result)};
  }

  /// Several names may share a workload, so the same name is preferred.
  Entry counterpart(const Entry& head) const {
    const auto found = before_.find(key_of(head));
    if (found == before_.end()) return {};
    const auto& [first, by_name] = found->second;
    const auto named = by_name.find(head.record->outcome.name);
    if (named == by_name.end()) return first;
    const auto exact = named->second.find(head.record->outcome.suite);
    return (exact != named->second.end() ? exact : named->second.begin())->second;
  }

  Change examine(const Entry& head) {
    const Entry base = counterpart(head);
    Change change{.base = base, .head = head, .implementation = key_of(head).second};
    change.appeared = !base && !review_.base->runs.empty();
    if (base && base.record->outcome.name != head.record->outcome.name) {
      change.former_name = base.record->outcome.name;
    }
    const Entry baseline = baseline_beside(head);
    const bool paired =
        baseline && (options_.trusts_baseline || (base && stands_for(baseline, base)));
    if (paired) change.base = baseline;

    const Past past = recall(base, head);
    if (const auto finding = finding_by_status(change)) {
      change.finding = *finding;
    } else if (paired) {
      rank_paired(change);
    } else if (review_.differences.empty()) {
      rank_apart(change, past);
    }
    add_trend(change, past);
    add_published(change);
    return change;
  }

  /// Any number of names may share a series, so each is read once.
  const Points& series(const Key& key, const std::string& branch) {
    const auto [known, is_new] = series_.try_emplace({key, branch});
    if (!is_new) return known->second;
    const auto& base = review_.base->numbers;
    const auto& head = review_.head->numbers;
    const std::int64_t last = head.empty()
                                  ? std::numeric_limits<std::int64_t>::max()
                                  : std::max(*head.rbegin(), base.empty() ? 0 : *base.rbegin());
    return known->second =
               history_->trend({key.first, key.second, setup_, branch}, last, remembered_runs);
  }

  /// The runs on base's branch and on head's.
  Past recall(const Entry& base, const Entry& head) {
    if (history_ == nullptr) return {};
    const std::string& branch = origin_of(head).branch;
    Points points = series(key_of(head), branch);
    if (!review_.base->runs.empty()) {
      const std::string& other =
          base ? origin_of(base).branch : review_.base->header().revision.branch;
      const Points more = other == branch ? Points() : series(key_of(head), other);
      points.insert(points.end(), more.begin(), more.end());
    }
    std::ranges::sort(points, {}, &TrendPoint::run);

    // A results file may be a copy of a run in the history, or a join of several.
    const Timing* timing = timing_of(head);
    const auto is_copy = [&](const TrendPoint& point) {
      return review_.head->numbers.empty() && timing != nullptr &&
             point.median_ns == timing->median_ns && point.started >= head.header->started;
    };
    Past past;
    for (TrendPoint& point : points) {
      if (is_copy(point)) continue;
      (review_.head->numbers.contains(point.run) ? past.own : past.earlier)
          .push_back(std::move(point));
    }
    return past;
  }

  void rank_paired(Change& change) const {
    const Timing* base = timing_of(change.base);
    const Timing* head = timing_of(change.head);
    for (const Comparison& paired : change.head.record->outcome.comparisons) {
      if (base == nullptr || head == nullptr ||
          paired.subject != change.head.result->implementation ||
          paired.baseline != change.base.result->implementation) {
        continue;
      }
      change.ranking = {base->median_ns, head->median_ns, paired.speedup, paired.interval,
                        Evidence::paired};
      const MeanEstimate size{std::log(paired.speedup),
                              std::log(paired.interval[1] / paired.speedup)};
      change.finding =
          finding_for(options_.threshold_percent ? verdict_for(size, threshold_) : paired.verdict);
    }
  }

  void rank_apart(Change& change, const Past& past) {
    const Timing* base = timing_of(change.base);
    const Timing* head = timing_of(change.head);
    if (base == nullptr || head == nullptr) return;
    if (base->timer != head->timer || change.base.result->device != change.head.result->device) {
      const std::string note =
          fmt::format("{} has another device or timer than in base, so its times are not ranked",
                      change.implementation);
      if (std::ranges::count(review_.notes, note) == 0) review_.notes.push_back(note);
      return;
    }
    const Spread spread =
        run_to_run_spread({past.earlier, past.own}, is_same_code(change.base, change.head));
    const double base_ns = centre_of(*review_.base, past.earlier, change.base);
    const double head_ns = centre_of(*review_.head, past.own, change.head);
    const bool is_one_run =
        !review_.head->numbers.empty() && review_.head->numbers == review_.base->numbers;
    const MeanEstimate size{
        is_one_run ? 0 : std::log(base_ns / head_ns),
        std::max(spread.half_width, std::hypot(half_width_of(*base), half_width_of(*head)))};
    change.ranking = {
        is_one_run ? head_ns : base_ns,
        head_ns,
        std::exp(size.centre),
        {std::exp(size.centre - size.half_width), std::exp(size.centre + size.half_width)},
        spread.measured ? Evidence::history : Evidence::assumed};
    change.finding = finding_for(verdict_for(size, threshold_));
  }

  void add_trend(Change& change, const Past& past) const {
    const Entry& head = change.head;
    const auto& numbers = review_.head->numbers;
    for (const TrendPoint& point : past.earlier) {
      if (numbers.empty() ? point.started <= head.header->started : point.run < *numbers.rbegin()) {
        change.trend.push_back(point);
      }
    }
    change.trend.insert(change.trend.end(), past.own.begin(), past.own.end());
    std::ranges::sort(change.trend, {}, &TrendPoint::run);
    if (const Timing* timing = timing_of(head); timing != nullptr && past.own.empty()) {
      change.trend.push_back({.median_ns = timing->median_ns,
                              .started = head.header->started,
                              .commit = origin_of(head).commit,
                              .dirty = origin_of(head).dirty});
    }
    change.change_points = change_points(change.trend, threshold_);
  }

  void add_published(Change& change) const {
    const CaseRecord& record = *change.head.record;
    std::vector<PublishedTime>& times = change.published;
    if (record.published) times.push_back(*record.published);
    times.insert(times.end(), record.also_published.begin(), record.also_published.end());
    if (history_ == nullptr) return;
    for (const PublishedRun& run : published_runs(*history_, record)) {
      const auto is_repeat = [&run](const PublishedTime& time) {
        return time.hardware == run.time.hardware && std::abs(time.ns - run.time.ns) < 1;
      };
      if (std::ranges::none_of(times, is_repeat)) times.push_back(run.time);
    }
  }

  Review review_;
  History* history_;
  ReviewOptions options_;
  std::string setup_;
  double threshold_;
  std::map<Key, Namesakes> before_;
  std::map<std::pair<Key, std::string>, Points> series_;
};

void add_notes(const Side& side, std::vector<std::string>& notes) {
  // A file that another program wrote may say neither when it started nor whether it finished.
  const auto is_unfinished = [](const Run& run) {
    return !run.header.complete && !run.header.started.empty();
  };
  if (std::ranges::any_of(side.runs, is_unfinished)) {
    notes.push_back(fmt::format("a run of {} did not finish, so cases may be missing", side.label));
  }
  std::set<std::string> invalid;
  for (const Run& run : side.runs) {
    for (const InvalidCase& each : run.header.invalid_cases) invalid.insert(each.message);
  }
  for (const std::string& message : invalid) {
    notes.push_back(fmt::format("{} could not run a case: {}", side.label, message));
  }
}

}  // namespace

std::string_view finding_name(Finding finding) {
  constexpr auto names = std::to_array<std::string_view>(
      {"new_failure", "still_failing", "slower", "faster", "fixed", "appeared", "vanished",
       "ambiguous", "same", "passed", "unsupported"});
  return names.at(static_cast<int>(finding));
}

std::string_view evidence_name(Evidence evidence) {
  constexpr auto names = std::to_array<std::string_view>({"paired", "history", "assumed"});
  return names.at(static_cast<int>(evidence));
}

std::vector<const Change*> Review::with(std::initializer_list<Finding> findings) const {
  std::vector<const Change*> found;
  for (const Finding finding : findings) {
    const auto first = std::ssize(found);
    for (const Change& change : changes) {
      if (change.finding == finding) found.push_back(&change);
    }
    if (finding != Finding::slower && finding != Finding::faster) continue;
    std::stable_sort(found.begin() + first, found.end(), [](const Change* a, const Change* b) {
      return std::abs(std::log(a->ranking.value_or(Ranking{}).speedup)) >
             std::abs(std::log(b->ranking.value_or(Ranking{}).speedup));
    });
  }
  return found;
}

bool Review::has_base() const {
  return !base->runs.empty() ||
         std::ranges::any_of(changes, [](const Change& change) { return bool(change.base); });
}

Review review_sides(const Side& base, const Side& head, History* history,
                    const ReviewOptions& options) {
  Review review = Reviewer(base, head, history, options).finish();
  add_notes(head, review.notes);
  add_notes(base, review.notes);
  return review;
}

}  // namespace kingpost
