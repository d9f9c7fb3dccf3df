// `kingpost report`.
#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "cli/arguments/base_and_head.h"
#include "cli/arguments/shared_flags.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/formats/formats.h"
#include "cli/output/path_clashes.h"
#include "history/output_file.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view report_examples = R"(Examples:
  kingpost report                                  the latest run against main, as Markdown
  kingpost report --output report.html
  kingpost report after.json --base before.json --format junit

The exit status is 0 once the report is written, whatever it says.)";

struct ReportOptions {
  ComparisonOptions runs;
  std::string format;
  std::string output;
};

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

const ReportFormat& choose_format(const ReportOptions& options) {
  for (const ReportFormat& format : report_formats) {
    if (options.format.empty() ? options.output.ends_with(format.extension)
                               : options.format == format.name) {
      return format;
    }
  }
  if (options.format.empty()) return report_formats.front();
  reject("--format {}: the formats are markdown, html, csv and junit", options.format);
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

int report_command(const ReportOptions& options) {
  reject_clashing_paths({{"--output", "the report", options.output == "-" ? "" : options.output}},
                        input_paths(options.runs));
  const ReportFormat& format = choose_format(options);
  OutputFile output(options.output.empty() ? "-" : options.output, report_kind());
  const Sides sides = find_report_sides(options.runs);
  const Review review =
      review_sides(sides.base, sides.head, sides.history.get(),
                   {.threshold_percent = options.runs.threshold_percent, .trusts_baseline = true});
  output.write(format.render(review));
  return exit_ok;
}

}  // namespace

void add_report_command(Flags& program) {
  Flags flags =
      program.command("report", "Write a pull-request comment, an HTML page, CSV or JUnit XML");
  ReportOptions& options = flags.runs(report_command);
  flags.argument("HEAD", "A results file, a commit or a branch (default: the latest run)",
                 options.runs.head, false);
  flags.text("--base", "BASE", "What to compare with (default: main, or the code before head)",
             options.runs.base);
  add_comparison_flags(flags, options.runs);
  flags.heading("Output");
  flags.text("--format", "NAME", "markdown, html, csv or junit (default: by --output, or markdown)",
             options.format);
  flags.text("--output", "FILE", "Where to write it (default: standard output)", options.output);
  flags.footer(report_examples);
}

}  // namespace kingpost::cli
