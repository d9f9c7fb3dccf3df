#include "cli/arguments/base_and_head.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "base/error.h"
#include "cli/output/git.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/text.h"
#include "history/identity.h"
#include "history/results_file.h"

namespace kingpost::cli {
namespace {

using Summaries = std::vector<RunSummary>;

/// A clean commit says what the code was. Anywhere else, only the digests do.
bool ran_same_code(const RunSummary& a, const RunSummary& b) {
  const Revision& revision = a.revision;
  if (revision.commit != b.revision.commit || revision.dirty != b.revision.dirty) return false;
  return (!revision.commit.empty() && !revision.dirty) || a.code == b.code;
}

/// Keeps those that pass the test, unless none does.
template <class Test>
void prefer(Summaries& runs, const Test& test) {
  if (std::ranges::any_of(runs, test)) std::erase_if(runs, std::not_fn(test));
}

void keep_code_of_newest(Summaries& runs) {
  if (runs.empty()) return;
  prefer(runs,
         [newest = runs.front()](const RunSummary& run) { return ran_same_code(run, newest); });
}

bool looks_like_commit(const std::string& name) {
  return name.size() >= 4 && name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::string describe(const Revision& revision) {
  if (revision.commit.empty()) return "";
  return revision.commit.substr(0, 7) + (revision.dirty ? " with uncommitted changes" : "");
}

/// What a name may mean, before a setup is chosen.
struct Candidates {
  std::string name{};
  std::optional<Run> file{};
  Summaries runs{};

  bool empty() const { return !file && runs.empty(); }
  bool has_setup(const std::string& setup) const {
    return file ? setup_digest(file->header) == setup
                : std::ranges::count(runs, setup, &RunSummary::setup) > 0;
  }
};

class Finder {
 public:
  explicit Finder(const HistoryOptions& options) : file_(options.path()) {
    std::error_code error;
    if (options.disabled || (options.file.empty() && !std::filesystem::exists(file_, error))) {
      return;
    }
    history_ = std::make_unique<History>(file_, History::Open::existing);
  }

  Candidates find(const std::string& name) {
    std::error_code error;
    if (std::filesystem::exists(name, error) && !std::filesystem::is_directory(name, error)) {
      return {.name = name, .file = read_results(name)};
    }
    if (!history_) return {.name = name};
    if (name == "latest") {
      Summaries runs = history_->runs();
      if (!runs.empty()) {
        prefer(runs,
               [setup = runs.front().setup](const RunSummary& run) { return run.setup == setup; });
      }
      keep_code_of_newest(runs);
      return {.runs = std::move(runs)};
    }
    Summaries runs = runs_named(name);
    prefer(runs, [](const RunSummary& run) { return !run.revision.dirty; });
    return {.name = name, .runs = std::move(runs)};
  }

  Candidates require(const std::string& name) {
    Candidates found = find(name);
    if (found.empty()) reject("{}", why_missing(name));
    return found;
  }

  /// The main branch, unless head is on it; otherwise whatever ran before head on its branch.
  Candidates usual_base(const Candidates& head) {
    if (!history_) return {};
    const RunSummary newest = head.file ? summary_of(head.file->header) : head.runs.front();
    for (const char* trunk : {"main", "master"}) {
      if (newest.revision.branch == trunk || newest.revision.commit.empty()) break;
      Summaries runs = history_->runs_on_branch(trunk);
      prefer(runs, [](const RunSummary& run) { return !run.revision.dirty; });
      if (!runs.empty()) return {.name = trunk, .runs = std::move(runs)};
    }
    Summaries runs = history_->runs_on_branch(newest.revision.branch);
    std::erase_if(runs, [&newest](const RunSummary& run) {
      return run.number > newest.number || ran_same_code(run, newest);
    });
    prefer(runs, [](const RunSummary& run) { return !run.revision.dirty; });
    return {.runs = std::move(runs)};
  }

  /// Both sides take a setup that the other has, if there is one.
  Sides settle(Candidates base, Candidates head) {
    keep_code_of_newest(head.runs);
    prefer(head.runs, [&base](const RunSummary& run) { return base.has_setup(run.setup); });
    Sides sides;
    sides.head = load(std::move(head));
    const std::string setup = setup_digest(sides.head.header());
    prefer(base.runs, [&setup](const RunSummary& run) { return run.setup == setup; });
    sides.base = load(std::move(base));
    sides.history = std::move(history_);
    return sides;
  }

  std::string why_missing(const std::string& name) {
    if (file_.empty()) {
      return fmt::format(
          "{} is not a results file, and with --no-history there is no history to look it up in",
          name);
    }
    if (name == "latest") {
      return fmt::format("{} has no runs; `kingpost bench` records one, or name a results file",
                         file_);
    }
    if (!history_) {
      return fmt::format("{} is not a results file, and there is no history to look it up in ({})",
                         name, file_);
    }
    const Summaries runs = history_->runs();
    const std::string last = runs.empty() ? "" : describe(runs.front().revision);
    return fmt::format("{} is neither a results file nor a commit or branch with a run in {}{}",
                       name, file_, last.empty() ? "" : "; the latest run is of " + last);
  }

 private:
  RunSummary summary_of(const RunHeader& header) {
    const Summaries runs = history_->runs();
    const auto stored = std::ranges::find(runs, header.run_id, &RunSummary::run_id);
    return {
        .number = stored == runs.end() ? std::numeric_limits<std::int64_t>::max() : stored->number,
        .code = code_digest(header),
        .revision = header.revision};
  }

  /// The history may be of another repository than the current folder's, so git has no veto.
  Summaries runs_named(const std::string& name) {
    const std::string commit = resolve_commit(name);
    Summaries runs = commit.empty() ? Summaries() : history_->runs_of_commit(commit);
    if (!runs.empty()) return runs;

    runs = history_->runs_on_branch(name.starts_with("origin/") ? name.substr(7) : name);
    if (!runs.empty() && !commit.empty()) {
      show_warning(fmt::format("the tip of {} has no run, so an earlier run on it stands in",
                               printable(name)));
    }
    if (!runs.empty() || !looks_like_commit(name)) return runs;

    runs = history_->runs_of_commit(name);
    for (const RunSummary& run : runs) {
      if (run.revision.commit == runs.front().revision.commit) continue;
      reject("{} is the start of both {} and {}", name, runs.front().revision.commit,
             run.revision.commit);
    }
    return runs;
  }

  Side load(Candidates found) {
    Side side{.label = found.name};
    if (found.file) {
      const std::string revision = describe(found.file->header.revision);
      if (!revision.empty()) side.label += " (" + revision + ")";
      if (found.file->cases.empty()) reject("{} holds no results", found.name);
      side.runs.push_back(std::move(*found.file));
    }
    if (found.runs.empty()) return side;

    const RunSummary newest = found.runs.front();
    prefer(found.runs, [&newest](const RunSummary& run) {
      return run.setup == newest.setup && ran_same_code(run, newest);
    });
    for (const RunSummary& run : found.runs) side.numbers.insert(run.number);
    side.runs = history_->load(found.runs);
    if (side.runs.empty()) reject("run {} of {} holds no results", newest.number, file_);

    const std::string revision = describe(newest.revision);
    const bool is_spelled_out =
        found.name.empty() || newest.revision.commit.starts_with(found.name);
    const std::string& name = is_spelled_out ? newest.revision.branch : found.name;
    side.label = revision.empty() ? fmt::format("run {}", newest.number)
                 : name.empty()   ? revision
                                  : fmt::format("{} ({})", name, revision);
    return side;
  }

  std::string file_;
  std::unique_ptr<History> history_;
};

}  // namespace

Sides find_both_sides(const ComparisonOptions& options) {
  Finder finder(options.history);
  Candidates base = finder.require(options.base);
  return finder.settle(std::move(base), finder.require(options.head));
}

Sides find_report_sides(const ComparisonOptions& options) {
  Finder finder(options.history);
  Candidates head = finder.require(options.head.empty() ? "latest" : options.head);
  Candidates base = options.base.empty() ? finder.usual_base(head) : finder.find(options.base);
  // The first pull request of a repository has no history of its base yet, and needs its report.
  if (base.empty() && !options.base.empty()) {
    if (options.base.ends_with(".json")) reject("{}", finder.why_missing(options.base));
    show_warning(finder.why_missing(options.base));
  }
  return finder.settle(std::move(base), std::move(head));
}

}  // namespace kingpost::cli
