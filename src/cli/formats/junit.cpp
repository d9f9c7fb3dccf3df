#include <fmt/core.h>

#include "cli/formats/formats.h"
#include "cli/formats/wording.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"

namespace kingpost::cli {
namespace {

/// XML cannot hold most control characters even as references, nor U+FFFE and U+FFFF.
std::string xml_line(std::string_view text) {
  const std::string shown = printable(text);
  std::string escaped;
  for (std::size_t i = 0; i < shown.size(); ++i) {
    if (shown.compare(i, 3, "\xef\xbf\xbe") == 0 || shown.compare(i, 3, "\xef\xbf\xbf") == 0) {
      escaped += "\xef\xbf\xbd";
      i += 2;
    } else if (std::string_view("<>&\"'").find(shown[i]) != std::string_view::npos) {
      escaped += fmt::format("&#{};", static_cast<int>(shown[i]));
    } else {
      escaped += shown[i];
    }
  }
  return escaped;
}

std::string xml_lines(std::string_view text) {
  std::string escaped;
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
    escaped += xml_line(text.substr(0, end)) + '\n';
    text.remove_prefix(end + 1);
  }
  return escaped + xml_line(text);
}

struct JunitSuite {
  std::string cases{};
  int tests = 0;
  int failures = 0;
  int errors = 0;
  int skipped = 0;

  void add(std::string_view group, std::string_view name, double seconds, const std::string& body) {
    ++tests;
    cases += fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.9f}">{}</testcase>)"
                         "\n",
                         xml_line(group), xml_line(name), seconds, body);
  }

  std::string counts() const {
    return fmt::format(R"(tests="{}" failures="{}" errors="{}" skipped="{}")", tests, failures,
                       errors, skipped);
  }
};

void add_change(JunitSuite& suite, const Change& change) {
  const Result& result = *change.head.result;
  std::string body;
  if (has_failed(result)) {
    ++suite.failures;
    body =
        fmt::format(R"(<failure type="{}" message="{}">{}</failure>)", status_name(result.status),
                    xml_line(cause_of(result)), xml_lines(result.message));
  } else if (result.status == Status::unsupported) {
    ++suite.skipped;
    body = fmt::format(R"(<skipped message="{}"/>)", xml_line(cause_of(result)));
  } else if (change.finding == Finding::slower && change.ranking) {
    ++suite.failures;
    const Ranking& ranking = *change.ranking;
    body = fmt::format(
        R"xml(<failure type="regression" message="slower: {} in base, {} in head ({})"/>)xml",
        format_time(ranking.base_ns), format_time(ranking.head_ns), time_change(ranking.speedup));
  }
  const CaseOutcome& outcome = change.head.record->outcome;
  suite.add(outcome.suite + "." + change.implementation, outcome.name,
            result.timing ? result.timing->median_ns / 1e9 : 0, body);
}

}  // namespace

std::string render_junit(const Review& review) {
  std::map<std::string, JunitSuite> suites;
  for (const Change& change : review.changes) {
    if (change.head) add_change(suites[change.head.record->outcome.suite], change);
  }
  for (const InvalidCase& invalid : review.head->header().invalid_cases) {
    JunitSuite& suite = suites[invalid.suite];
    ++suite.errors;
    suite.add(
        invalid.suite, invalid.name, 0,
        fmt::format(R"(<error type="invalid_case" message="{}"/>)", xml_line(invalid.message)));
  }
  JunitSuite all;
  for (const auto& [name, suite] : suites) {
    all.cases += fmt::format("  <testsuite name=\"{}\" {}>\n{}  </testsuite>\n", xml_line(name),
                             suite.counts(), suite.cases);
    all.tests += suite.tests;
    all.failures += suite.failures;
    all.errors += suite.errors;
    all.skipped += suite.skipped;
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"kingpost\" "
      "{}>\n{}</testsuites>\n",
      all.counts(), all.cases);
}

bool is_junit_report(std::string_view text) {
  return text.starts_with("<?xml ") &&
         text.substr(text.find('\n') + 1).starts_with("<testsuites name=\"kingpost\" ");
}

}  // namespace kingpost::cli
