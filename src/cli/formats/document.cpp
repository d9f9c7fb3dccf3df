// The review as JSON: for `compare --json`, and with more beside it for the HTML page's script.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/formats/formats.h"
#include "cli/formats/wording.h"
#include "cli/terminal/text.h"
#include "history/schema.h"
#include "suites/embedded.h"

namespace kingpost {

/// The files under src/cli/formats/page.
std::span<const EmbeddedFile> embedded_page_files();

namespace cli {
namespace {

Json change_to_json(const Change& change) {
  const CaseRecord& record = *change.entry().record;
  Json row = {{"suite", record.outcome.suite},
              {"case", record.outcome.name},
              {"implementation", change.implementation},
              {"workload", record.workload},
              {"finding", finding_name(change.finding)}};
  if (change.appeared) row["appeared"] = true;
  if (!change.former_name.empty()) row["former_name"] = change.former_name;
  if (change.base) row["base_status"] = status_name(change.base.result->status);
  if (change.head) row["status"] = status_name(change.head.result->status);
  if (const auto& ranking = change.ranking) {
    row["base_ns"] = ranking->base_ns;
    row["head_ns"] = ranking->head_ns;
    row["speedup"] = ranking->speedup;
    row["interval"] = ranking->interval;
    row["evidence"] = evidence_name(ranking->evidence);
  }
  return row;
}

Json review_to_json(const Review& review, Json (*row_for)(const Change&)) {
  Json document = {{"schema", 1},
                   {"base", review.base->label},
                   {"head", review.head->label},
                   {"fails", review.fails()},
                   {"differences", review.differences},
                   {"notes", review.notes},
                   {"changes", Json::array()}};
  for (const Change& change : review.changes) document["changes"].push_back(row_for(change));
  return document;
}

void put_measurement(Json& row, const Entry& entry) {
  row["flops"] = entry.record->outcome.flops;
  row["bytes"] = entry.record->outcome.bytes;
  row["message"] = entry.result->message;
  if (const auto& timing = entry.result->timing) {
    row["ns"] = timing->median_ns;
    row["limit"] = timing->roofline_limit;
    if (timing->roofline_fraction) row["roofline"] = *timing->roofline_fraction;
  }
}

Json page_row(const Change& change) {
  Json row = change_to_json(change);
  row.erase("workload");
  if (change.head) put_measurement(row, change.head);
  row["primary"] = change.entry().record->primary;
  row["steps"] = change.change_points;
  Json trend = Json::array();
  for (const TrendPoint& point : change.trend) {
    trend.push_back(
        {point.median_ns, point.commit.substr(0, 7) + (point.dirty ? "+" : ""), point.started});
  }
  row["trend"] = std::move(trend);
  row["published"] = Json::array();
  for (const PublishedTime& time : change.published) {
    row["published"].push_back({{"ns", time.ns},
                                {"hardware", time.hardware},
                                {"implementation", time.implementation},
                                {"statistic", time.statistic}});
  }
  return row;
}

Json page_data(const Review& review) {
  Json data = review_to_json(review, page_row);
  data["base"] = review.has_base() ? base_label(review) : "";
  data["verdict"] = verdict_of(review);
  data["tally"] = tally_of(review);
  data["method"] = method_of(review);
  data["machine"] = machine_of(review.head->header());
  data["started"] = review.head->header().started;
  data["version"] = review.head->header().environment.version;
  std::map<std::string, double> ceilings;
  for (const Run& run : review.head->runs) {
    for (const auto& [name, rate] : run.header.ceilings) {
      ceilings[name] = std::max(ceilings[name], rate);
    }
  }
  data["ceilings"] = ceilings;

  data["others"] = Json::array();
  for (const Entry& entry : review.others) {
    Json row = {{"suite", entry.record->outcome.suite},
                {"case", entry.record->outcome.name},
                {"implementation", entry.result->implementation},
                {"status", status_name(entry.result->status)}};
    put_measurement(row, entry);
    data["others"].push_back(std::move(row));
  }
  data["contests"] = Json::array();
  for (const Matchup& matchup : matchups_of(review)) {
    Json cases = Json::array();
    for (const auto& [outcome, comparison] : matchup.cases) {
      cases.push_back(comparison_to_json(*outcome, *comparison));
    }
    data["contests"].push_back({{"subject", matchup.subject},
                                {"rival", matchup.rival},
                                {"geomean", matchup.geomean()},
                                {"cases", std::move(cases)}});
  }
  return data;
}

/// A browser hides control characters, and obeys those that reorder text. Messages keep their
/// lines.
Json with_printable_text(Json value, bool is_message = false) {
  if (value.is_string()) return printable(value.get<std::string>(), is_message ? "\t\n" : "");
  if (!value.is_structured()) return value;
  Json shown = value.is_array() ? Json::array() : Json::object();
  for (const auto& member : value.items()) {
    if (value.is_array()) {
      shown.push_back(with_printable_text(std::move(member.value())));
    } else {
      shown[printable(member.key())] =
          with_printable_text(std::move(member.value()), member.key() == "message");
    }
  }
  return shown;
}

/// With no "<" left in it, no name can end the script element that holds it.
std::string inside_script(const std::string& json) {
  std::string text;
  for (const char c : json) {
    if (c == '<' || c == '>' || c == '&') {
      text += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      text += c;
    }
  }
  return text;
}

}  // namespace

std::string render_json(const Review& review) {
  return review_to_json(review, change_to_json)
             .dump(1, ' ', false, Json::error_handler_t::replace) +
         "\n";
}

std::string render_html(const Review& review) {
  return render_page("page.html", page_data(review));
}

std::string render_page(std::string_view frame, const Json& data) {
  const auto file = [](std::string_view name) {
    return std::ranges::find(embedded_page_files(), name, &EmbeddedFile::name)->content;
  };
  std::string_view rest = file(frame);
  std::string page;
  for (std::size_t open = 0; (open = rest.find("{{")) != std::string_view::npos;) {
    const std::size_t close = rest.find("}}", open);
    const std::string_view name = rest.substr(open + 2, close - open - 2);
    page += rest.substr(0, open);
    page += name == "data" ? inside_script(compact_text(with_printable_text(data)))
                           : std::string(file(name));
    rest.remove_prefix(close + 2);
  }
  return page.append(rest);
}

bool is_html_report(std::string_view text) {
  return text.starts_with("<!DOCTYPE html>") &&
         text.find("<title>kingpost report</title>") != std::string_view::npos &&
         text.find(R"(<script id="data" type="application/json">{"schema":1,)") !=
             std::string_view::npos;
}

}  // namespace cli
}  // namespace kingpost
