#include <fmt/core.h>

#include <algorithm>

#include "cli/report/sections.h"
#include "cli/report/verdicts.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"

namespace kingpost::cli {
namespace {

std::vector<Column> result_columns(bool timed) {
  const Column name{.heading = "case", .yields = true};
  if (!timed) {
    return {{"status"},
            name,
            {"error", Align::right},
            {"of bound", Align::right},
            {"", Align::left, 1},
            {"", Align::left, 1}};
  }
  return {{"status"},
          name,
          {"time", Align::right},
          {"95%", Align::right, 1},
          {"rate"},
          {.heading = "roofline", .align = Align::right, .gap = 1, .short_heading = "roof"},
          {"error", Align::right},
          {"", Align::left, 1}};
}

Cell status_cell(const Result& result) {
  if (result.status == Status::passed) return {"passed", Ink::good};
  if (result.status == Status::unsupported) return {"-", Ink::faint};
  return fails_the_run(result) ? Cell{"FAILED", Ink::bad} : Cell{"failed", Ink::doubtful};
}

Cell spread_cell(const Timing& timing) {
  if (timing.samples_ns.size() == 1) return {"once", Ink::doubtful};
  return {format_spread(timing.reported_ns(), timing.reported_interval_ns()), Ink::faint};
}

std::string rate_text(const Metric& metric, const Timing& timing) {
  if (timing.reported_ns() <= 0) return "";
  const double rate = metric.work / timing.reported_ns();
  const bool tera = rate >= 9999.5;
  return fmt::format("{:>4} {}{}/s", three_digits(tera ? rate / 1000 : rate), tera ? 'T' : 'G',
                     metric.type == "bandwidth" ? "B" : "FLOP");
}

/// The file's own metrics, or else the rate of whichever resource limits the case.
std::vector<Metric> metrics_to_show(const CaseRecord& record, const Timing& timing) {
  // A Llama case's metrics have a table of their own.
  if (!record.metrics.empty() && record.metrics.back().type != token_rate_metric) {
    return record.metrics;
  }
  const auto flops = static_cast<double>(record.outcome.flops);
  const auto bytes = static_cast<double>(record.outcome.bytes);
  // Where the ceilings are not known, a few flops for each byte is about where they cross.
  const bool computes =
      timing.roofline_limit.empty() ? flops > 4 * bytes : timing.roofline_limit == "compute";
  return {computes ? Metric{"gflops", flops} : Metric{"bandwidth", bytes}};
}

Cell methods_cell(const Result& result) {
  return {join({result.inexact ? "inexact" : "", result.tuned ? "tuned" : "",
                result.only_pytorch == true ? "only PyTorch" : ""},
               ", "),
          Ink::faint};
}

void add_result_rows(std::vector<Row>& rows, const CaseRecord& record, const Result& result,
                     Cell name, const Settings& settings) {
  Row& row = rows.emplace_back(Row{status_cell(result), std::move(name)});
  const bool repeated = !result.same_as.empty();
  const Ink ink = repeated ? Ink::faint : Ink::plain;
  if (result.status != Status::passed) {
    row.push_back(status_word(result));
  } else if (!settings.timed) {
    row.push_back({result.relative_error ? format_error(*result.relative_error) : "", ink});
    row.push_back({result.worst_share ? format_share(*result.worst_share) : "", ink});
    row.push_back({repeated ? "=" : "", ink});
    row.push_back(methods_cell(result));
  } else if (const auto& timing = result.timing) {
    const std::vector<Metric> metrics = metrics_to_show(record, *timing);
    row.push_back({format_time(timing->reported_ns()), ink});
    row.push_back(repeated ? Cell{"=", ink} : spread_cell(*timing));
    row.push_back({rate_text(metrics.front(), *timing), ink});
    row.push_back({timing->roofline_fraction ? format_share(*timing->roofline_fraction) : "", ink});
    const bool shows_error = settings.math == Math::fast && result.relative_error;
    row.push_back({shows_error ? format_error(*result.relative_error) : "", ink});
    row.push_back(methods_cell(result));
    for (const Metric& metric : std::span(metrics).subspan(1)) {
      rows.push_back({{}, {}, {}, {}, {rate_text(metric, *timing), ink}});
    }
  }
}

Row published_row(const PublishedTime& published) {
  const std::string where = fmt::format("  published on {}", published.hardware);
  return {{},
          {where, Ink::faint},
          {format_time(published.ns), Ink::faint},
          {" other hardware: not comparable", Ink::faint, true}};
}

}  // namespace

std::string results_table(Records records, const std::vector<InvalidCase>& invalid_cases,
                          const Settings& settings, const Palette& palette) {
  const bool timed = settings.timed;
  // The times of peers and other builds are in the table of comparisons.
  const auto is_shown = [timed](const Result& result) {
    return !timed || (result.role != Role::peer && result.role != Role::build);
  };
  const bool grouped =
      std::ranges::count_if(implementations_in(records),
                            [&](const Result* result) { return is_shown(*result); }) > 1;

  std::vector<Row> rows;
  for (const CaseRecord& record : records) {
    const Cell name{record.outcome.name, record.primary ? Ink::bold : Ink::plain, grouped};
    if (grouped) rows.push_back({{}, name});
    for (const Result& result : record.outcome.results) {
      if (!is_shown(result)) continue;
      add_result_rows(rows, record, result, grouped ? Cell{"  " + result.implementation} : name,
                      settings);
    }
    if (timed && record.published) rows.push_back(published_row(*record.published));
  }
  for (const InvalidCase& invalid : invalid_cases) {
    rows.push_back({{"ERROR", Ink::bad}, {invalid.name}, {"invalid in its file", Ink::bad, true}});
  }
  return render_table(result_columns(timed), std::move(rows), palette);
}

}  // namespace kingpost::cli
