// `kingpost compare` and `kingpost report`.
#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "cli/arguments/base_and_head.h"
#include "cli/commands/commands.h"
#include "cli/formats/formats.h"
#include "cli/output/path_clashes.h"
#include "cli/terminal/text.h"

namespace kingpost::cli {
namespace {

struct ReportFormat {
  std::string_view name;
  std::string_view extension;
  std::string (*render)(const Review&);
  bool (*matches)(std::string_view);
};

constexpr std::array report_formats{
    ReportFormat{"markdown", ".md", render_markdown, is_markdown_report},
    ReportFormat{"html", ".html", render_html, is_html_report},
    ReportFormat{"csv", ".csv", render_csv, is_csv_report},
    ReportFormat{"junit", ".xml", render_junit, is_junit_report}};

const ReportFormat& choose_format(const Options& options) {
  for (const ReportFormat& format : report_formats) {
    if (options.report_format.empty() ? options.report_file.ends_with(format.extension)
                                      : options.report_format == format.name) {
      return format;
    }
  }
  if (options.report_format.empty()) return report_formats.front();
  reject("--format {}: the formats are markdown, html, csv and junit", options.report_format);
}

OutputKind report_kind() {
  return {"a report of kingpost's", [](const std::filesystem::path& path) {
            std::string text(std::size_t{1} << 20, '\0');
            std::ifstream stream(path, std::ios::binary);
            text.resize(stream.read(text.data(), std::ssize(text)).gcount());
            return std::ranges::any_of(report_formats, [&text](const ReportFormat& format) {
              return format.matches(text);
            });
          }};
}

}  // namespace

int compare_command(const Options& options) {
  std::optional<OutputFile> json;
  if (!options.json.empty()) json.emplace(options.json, json_kind(options.command));
  const Sides sides = find_both_sides(options);
  const Review review = review_sides(sides.base, sides.head, sides.history.get(),
                                     {.threshold_percent = options.threshold_percent});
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

int report_command(const Options& options) {
  const ReportFormat& format = choose_format(options);
  OutputFile output(options.report_file.empty() ? "-" : options.report_file, report_kind());
  const Sides sides = find_report_sides(options);
  const Review review =
      review_sides(sides.base, sides.head, sides.history.get(),
                   {.threshold_percent = options.threshold_percent, .trusts_baseline = true});
  output.write(format.render(review));
  return exit_ok;
}

}  // namespace kingpost::cli
