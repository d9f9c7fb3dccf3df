// `kingpost compare`.
#include <algorithm>

#include "base/error.h"
#include "cli/arguments/base_and_head.h"
#include "cli/arguments/shared_flags.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/formats/formats.h"
#include "cli/output/json_kinds.h"
#include "cli/output/path_clashes.h"
#include "cli/terminal/text.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view compare_examples = R"(Examples:
  kingpost compare before.json after.json
  kingpost compare main my-branch
  kingpost compare HEAD latest                     the last commit against what you ran since

Exit status: 0 no new failure or regression, 1 a new failure or a regression,
             2 bad usage, unreadable input or runs that are not comparable.)";

struct CompareOptions {
  ComparisonOptions runs;
  std::string json;
};

int compare_command(const CompareOptions& options) {
  reject_clashing_paths({json_path(options.json)}, input_paths(options.runs));
  std::optional<OutputFile> json;
  if (!options.json.empty()) json.emplace(options.json, comparison_kind());
  const Sides sides = find_both_sides(options.runs);
  const Review review = review_sides(sides.base, sides.head, sides.history.get(),
                                     {.threshold_percent = options.runs.threshold_percent});
  if (json) json->write(render_json(review));
  std::FILE* tables = json && json->is_standard_output() ? stderr : stdout;
  show(tables, render_plain(review, palette_for(tables)));
  if (review.fails()) return exit_failed;

  const auto is_ranked = [](const Change& change) { return change.ranking.has_value(); };
  if (!review.differences.empty() && std::ranges::none_of(review.changes, is_ranked)) {
    reject("the two runs are not comparable, so their times were not ranked: {}",
           join(review.differences, "; "));
  }
  return exit_ok;
}

}  // namespace

void add_compare_command(Flags& program) {
  Flags flags = program.command("compare", "Find new failures and regressions between two runs");
  CompareOptions& options = flags.runs(compare_command);
  flags.argument("BASE", "A results file, a commit, a branch or 'latest'", options.runs.base, true);
  flags.argument("HEAD", "The same", options.runs.head, true);
  add_comparison_flags(flags, options.runs);
  add_json_flag(flags, options.json);
  flags.footer(compare_examples);
}

}  // namespace kingpost::cli
