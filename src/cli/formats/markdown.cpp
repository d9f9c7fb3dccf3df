#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <functional>

#include "cli/formats/formats.h"
#include "cli/formats/wording.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"

namespace kingpost::cli {
namespace {

/// GitHub takes 65,536 characters. This is in bytes, and leaves room for a workflow's own lines.
constexpr std::size_t comment_bytes = 60'000;
/// The rows of one table that stay in view.
constexpr std::size_t rows_in_view = 10;
constexpr std::size_t most_notes = 5;

/// As code, where GitHub links no address, mention or issue number. A code span cannot safely hold
/// every character inside a table, so awkward text is spelled with character references.
std::string as_code(std::string_view text) {
  constexpr int widest = 160;
  constexpr std::size_t most_bytes = 4 * widest;  // Combining marks have no width.
  const std::string shown = clip(printable(text.substr(0, most_bytes)), widest);
  if (shown.empty()) return "";
  if (shown.find_first_of("`|\\<>&") == std::string::npos) return "`" + shown + "`";
  std::string spelled;
  for (const char c : shown) {
    if (std::ispunct(static_cast<unsigned char>(c)) != 0) {
      spelled += fmt::format("&#{};", static_cast<int>(c));
    } else {
      spelled += c;
    }
  }
  return "<code>" + spelled + "</code>";
}

std::string table_line(const std::vector<std::string>& cells) {
  return fmt::format("| {} |\n", fmt::join(cells, " | "));
}

struct MarkdownTable {
  std::vector<std::string> headings;
  std::string alignment;  ///< 'l' or 'r' for each column.
  std::vector<std::vector<std::string>> rows{};
};

/// Tables take room in the order in which they are added, and none takes over half of what is left.
class Comment {
 public:
  void paragraph(const std::string& text) { text_ += text + "\n\n"; }

  /// The first rows stay in view, and the rest are folded.
  void open(const std::string& title, MarkdownTable table) {
    if (table.rows.empty()) return;
    MarkdownTable rest{table.headings, table.alignment};
    if (table.rows.size() > rows_in_view) {
      rest.rows.assign(table.rows.begin() + rows_in_view, table.rows.end());
      table.rows.resize(rows_in_view);
    }
    paragraph("#### " + title);
    write(table);
    fold(fmt::format("{} more", rest.rows.size()), rest);
  }

  void fold(const std::string& summary, const MarkdownTable& table) {
    if (table.rows.empty()) return;
    paragraph("<details><summary>" + summary + "</summary>");
    write(table);
    paragraph("</details>");
  }

  std::string finish(const std::string& footer) const { return text_ + footer; }

 private:
  void write(const MarkdownTable& table) {
    std::vector<std::size_t> columns;
    for (std::size_t column = 0; column < table.headings.size(); ++column) {
      const auto is_filled = [column](const auto& row) { return !row[column].empty(); };
      if (std::ranges::any_of(table.rows, is_filled)) columns.push_back(column);
    }
    const auto line = [&columns](const std::function<std::string(std::size_t)>& cell) {
      std::vector<std::string> cells;
      std::ranges::transform(columns, std::back_inserter(cells), cell);
      return table_line(cells);
    };
    const std::size_t end = (std::min(text_.size(), comment_bytes) + comment_bytes) / 2;
    text_ += line([&](std::size_t column) { return table.headings[column]; });
    text_ +=
        line([&](std::size_t column) { return table.alignment[column] == 'r' ? "--:" : ":--"; });
    std::size_t written = 0;
    for (const auto& row : table.rows) {
      const std::string next = line([&row](std::size_t column) { return row[column]; });
      if (text_.size() + next.size() > end) break;
      text_ += next;
      ++written;
    }
    text_ += "\n";
    if (written < table.rows.size()) {
      paragraph(fmt::format("{} left out for length. The HTML and CSV reports have them all.",
                            counted(std::ssize(table.rows) - written, "row")));
    }
  }

  std::string text_;
};

class Tables {
 public:
  explicit Tables(const Review& review) : review_(review), naming_(review) {}

  MarkdownTable failures() const {
    MarkdownTable table{{"Case", "Of", "Status", "Cause"}, "llll"};
    for (const Change* change : review_.with({Finding::new_failure, Finding::still_failing})) {
      const Result& result = *change->head.result;
      const char* age = change->finding == Finding::still_failing ? ", as in base"
                        : review_.has_base()                      ? ", **new**"
                                                                  : "";
      table.rows.push_back({name(*change), owner(*change),
                            as_code(status_name(result.status)) + age, as_code(cause_of(result))});
    }
    return table;
  }

  MarkdownTable moves(Finding finding) const {
    MarkdownTable table{{"Case", "Of", "Base", "Head", "Change", "Interval", "Trend"}, "llrrrrl"};
    for (const Change* change : review_.with({finding})) {
      const Ranking ranking = change->ranking.value_or(Ranking{});
      table.rows.push_back({name(*change), owner(*change), format_time(ranking.base_ns),
                            format_time(ranking.head_ns),
                            "**" + time_change(ranking.speedup) + "**", time_change_range(ranking),
                            sparkline(change->trend)});
    }
    return table;
  }

  MarkdownTable rest(std::initializer_list<Finding> findings) const {
    MarkdownTable table{{"Case", "Of", "Finding", "Time", "Change", "Roofline", "Trend"},
                        "lllrrrl"};
    for (const Change* change : review_.with(findings)) {
      const auto& timing = change->entry().result->timing;
      const bool is_timed = change->head && timing;
      const double roofline = is_timed ? timing->roofline_fraction.value_or(0) : 0;
      table.rows.push_back({name(*change), owner(*change), finding_words(change->finding),
                            is_timed ? format_time(timing->median_ns) : "",
                            change->ranking ? time_change(change->ranking->speedup) : "",
                            roofline > 0 ? format_share(roofline) : "", sparkline(change->trend)});
    }
    return table;
  }

  MarkdownTable rivals() const {
    MarkdownTable table{{"Of", "Against", "Cases", "Geomean speed-up", "Worst", "On"}, "llrrrl"};
    for (const Matchup& matchup : matchups_of(review_)) {
      const auto [outcome, worst] = std::ranges::min(
          matchup.cases, {}, [](const auto& each) { return each.second->speedup; });
      table.rows.push_back({as_code(matchup.subject), as_code(matchup.rival),
                            std::to_string(matchup.cases.size()),
                            three_digits(matchup.geomean()) + "×",
                            three_digits(worst->speedup) + "×", as_code(outcome->name)});
    }
    return table;
  }

  MarkdownTable generations() const {
    MarkdownTable table{{"Case", "Of", "Types", "First token", "Tokens/s"}, "lllrr"};
    for (const Entry& entry : review_.head->entries()) {
      const Result& result = *entry.result;
      if (!result.generation || !result.timing || !result.timing->phases) continue;
      const auto& [weights, activations, cache] = result.generation->types;
      const auto& [prefill, decode] = *result.timing->phases;
      table.rows.push_back({as_code(entry.record->outcome.name), as_code(result.implementation),
                            as_code(join({weights, activations, cache}, "/")),
                            format_time(prefill.median_ns),
                            three_digits(result.generation->tokens_per_second(decode))});
    }
    return table;
  }

  MarkdownTable published() const {
    MarkdownTable table{{"Case", "Of", "Here", "Published", "On other hardware", "By"}, "llrrll"};
    for (const Change& change : review_.changes) {
      for (const PublishedTime& time : change.published) {
        const auto& timing = change.head.result->timing;
        table.rows.push_back({name(change), owner(change),
                              timing ? format_time(timing->median_ns) : "", format_time(time.ns),
                              as_code(time.hardware),
                              as_code(time.implementation + ", " + time.statistic)});
      }
    }
    return table;
  }

 private:
  std::string name(const Change& change) const {
    const bool is_new = change.appeared && change.finding != Finding::appeared;
    return as_code(naming_(change)) + (is_new ? " (appeared)" : "") +
           (change.former_name.empty() ? "" : " (was " + as_code(change.former_name) + ")");
  }

  std::string owner(const Change& change) const {
    return naming_.with_implementation ? as_code(change.implementation) : "";
  }

  const Review& review_;
  Naming naming_;
};

void add_caveats(Comment& comment, const std::string& title,
                 const std::vector<std::string>& lines) {
  if (lines.empty()) return;
  std::string text = "> " + title;
  for (std::size_t i = 0; i < std::min(lines.size(), most_notes); ++i) {
    text += "\n> - " + as_code(lines[i]);
  }
  if (lines.size() > most_notes) {
    text += fmt::format("\n> - and {} more", lines.size() - most_notes);
  }
  comment.paragraph(text);
}

}  // namespace

std::string render_markdown(const Review& review) {
  const bool has_caveats = review.count(Finding::still_failing) > 0 || !review.notes.empty();
  Comment comment;
  comment.paragraph(fmt::format("### {} kingpost: {}",
                                review.fails() ? "❌"
                                : has_caveats  ? "⚠️"
                                               : "✅",
                                verdict_of(review)));
  comment.paragraph(fmt::format("{}{}: {}.", as_code(review.head->label),
                                review.has_base() ? " against " + as_code(base_label(review)) : "",
                                tally_of(review)));
  add_caveats(comment, "The base's recorded times are not comparable, and are not ranked:",
              review.differences);
  add_caveats(comment, "Notes:", review.notes);

  const Tables tables(review);
  comment.open("Failures", tables.failures());
  comment.open("Slower", tables.moves(Finding::slower));
  comment.open("Faster", tables.moves(Finding::faster));
  comment.open("Fixed", tables.rest({Finding::fixed}));
  comment.fold("Cases that appeared or vanished",
               tables.rest({Finding::vanished, Finding::appeared}));
  comment.fold("Against other implementations", tables.rivals());
  comment.fold("Llama, with the types of its weights, activations and cache", tables.generations());
  comment.fold("Published on other hardware (not comparable)", tables.published());
  const MarkdownTable rest =
      tables.rest({Finding::ambiguous, Finding::same, Finding::passed, Finding::unsupported});
  comment.fold(counted(std::ssize(rest.rows),
                       rest.rows.size() == review.changes.size() ? "result" : "other result"),
               rest);
  return comment.finish(fmt::format("<sub>{} {}</sub>\n",
                                    as_code(machine_of(review.head->header())), method_of(review)));
}

bool is_markdown_report(std::string_view text) {
  const std::string_view title = text.substr(0, text.find(" kingpost: "));
  return (title == "### ❌" || title == "### ⚠️" || title == "### ✅") &&
         (text.ends_with("</sub>\n") || text.ends_with("</sub>\r\n"));
}

}  // namespace kingpost::cli
