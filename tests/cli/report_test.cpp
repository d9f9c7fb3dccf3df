#include "cli/report/report.h"

#include <gtest/gtest.h>

#include <sstream>

#include "cli/report/verdicts.h"
#include "cli/terminal/text.h"

namespace kingpost::cli {
namespace {

Result timed_result(const std::string& implementation, Role role, double ns,
                    double roofline = 0.5) {
  Result result;
  result.implementation = implementation;
  result.role = role;
  result.version = "2.13.0+cpu";
  result.route = role == Role::peer ? "compile, widened to f32, channels last" : "";
  result.relative_error = 1.5e-7;
  result.worst_share = 0.2;
  result.timing = Timing{
      ns, {0.99 * ns, 1.02 * ns}, {ns, ns, ns}, {}, 1, false, false, "clock", roofline, "compute"};
  return result;
}

Result failed_result(const std::string& implementation, Role role, Status status) {
  Result result;
  result.implementation = implementation;
  result.role = role;
  result.status = status;
  result.message = "the reason";
  return result;
}

Comparison versus(const std::string& baseline, double speedup, Verdict verdict,
                  bool gates = false) {
  return {"kingpost", baseline, speedup, {0.98 * speedup, 1.02 * speedup}, verdict, 0.031,
          9,          false,    gates};
}

CaseRecord record_of(const std::string& name, std::vector<Result> results,
                     std::vector<Comparison> comparisons = {}) {
  return {.outcome = {"suite", name, 2000000, 1000, std::move(results), std::move(comparisons)}};
}

kingpost::Run run_of(std::vector<CaseRecord> cases) {
  return {{.environment = {.isa = "avx2", .threads = 2, .device = "Some CPU"}, .complete = true},
          std::move(cases)};
}

std::string report_of(const kingpost::Run& run) {
  return render_report(run, [](const CaseOutcome&, const Result&) { return "again"; }, {});
}

bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

TEST(Report, ShowsStatusTimeIntervalMetricAndRoofline) {
  kingpost::Run run =
      run_of({record_of("first", {timed_result("kingpost", Role::ours, 12340, 0.8)}),
              record_of("second", {timed_result("kingpost", Role::ours, 1e6, 0.2)})});
  run.cases[1].metrics = {{"bandwidth", 25e6}};
  EXPECT_EQ(report_of(run), R"(
suite on Some CPU, avx2, 2 threads, warm caches

status  case       time   95%  rate         roofline
----------------------------------------------------
passed  first   12.3 µs ±2.0%   162 GFLOP/s      80%
passed  second  1.00 ms ±2.0%  25.0 GB/s         20%

Roofline: geomean 40% over 2 cases; lowest 20% on second

2 passed
)");
}

TEST(Report, MarksARepeatedComputationAndCountsItOnce) {
  Result repeat = timed_result("kingpost", Role::ours, 1e4, 0.8);
  const CaseRecord first = record_of("a", {repeat});
  repeat.same_as = "a";
  const std::string report =
      report_of(run_of({first, record_of("b", {repeat}),
                        record_of("c", {timed_result("kingpost", Role::ours, 1e6, 0.2)})}));
  EXPECT_PRED2(has, report, "passed  b     10.0 µs     =   200 GFLOP/s      80%\n");
  EXPECT_PRED2(has, report, "geomean 40% over 2 distinct cases");
}

TEST(Report, ShortensAHeadingRatherThanBreakARow) {
  const std::string name(58, 'n');
  const std::string report =
      report_of(run_of({record_of(name, {timed_result("kingpost", Role::ours, 1e4)})}));
  EXPECT_PRED2(has, report, "rate         roof\n");
  EXPECT_PRED2(has, report, name + "  10.0 µs ±2.0%   200 GFLOP/s  50%\n");
}

TEST(Report, GivesGeomeansForEachPeerAndForTheBestOfThem) {
  const std::vector results = {timed_result("kingpost", Role::ours, 1e3),
                               timed_result("torch", Role::peer, 2e3),
                               timed_result("onnxruntime", Role::peer, 8e3)};
  const std::string report = report_of(run_of(
      {record_of("a", results,
                 {versus("torch", 2, Verdict::faster), versus("onnxruntime", 8, Verdict::faster)}),
       record_of(
           "b", results,
           {versus("torch", 8, Verdict::faster), versus("onnxruntime", 0.5, Verdict::slower)})}));
  EXPECT_PRED2(has, report,
               "torch 2.13.0+cpu: geomean 4.00x over 2 cases (2 faster)\n  worst 2.00x on a");
  EXPECT_PRED2(has, report, "geomean 2.00x over 2 cases (1 faster, 1 slower)");
  EXPECT_PRED2(has, report,
               "best peer of each case: geomean 1.00x over 2 cases\n  worst 0.50x on b");
  for (const char* part : {"1.96-2.04", "3.1%", "1.5e-07", "channels last"}) {
    EXPECT_PRED2(has, report, part);
  }
}

TEST(Report, SaysHowEachTimeWasTaken) {
  Result single = timed_result("kingpost", Role::ours, 9e10);
  single.timing = Timing{9e10, {9e10, 9e10}, {9e10}, {}, 1, true, true, "clock", 0.5, "compute"};
  single.same_as = "earlier";
  kingpost::Run run = run_of({record_of("a", {single})});
  run.header.settings.cold = true;
  run.cases[0].published = PublishedTime{"H100", "torch", "mean", 11e6};
  run.cases[0].labels = {{"provenance.notes", "long"}, {"provenance.source", "a model"}};
  for (const char* part : {"cold caches", "only one sample", "same computation", "Guarded",
                           "11.0 ms", "other hardware", "a: a model"}) {
    EXPECT_PRED2(has, report_of(run), part);
  }
}

TEST(Report, ShowsACompilersWordsOnce) {
  const std::vector results = {timed_result("kingpost", Role::ours, 1e3),
                               failed_result("mine.c", Role::kernel, Status::compile_error)};
  const std::string report = report_of(run_of({record_of("a", results), record_of("b", results)}));
  EXPECT_PRED2(has, report, "FAILED mine.c on a and 1 other case: compile_error\n  the reason\n");
  EXPECT_EQ(report.find("the reason"), report.rfind("the reason"));
}

TEST(Report, FitsThePageAndKeepsEveryNameWhole) {
  const std::vector<std::vector<Result>> others = {
      {},
      {timed_result("torch", Role::peer, 5e9)},
      {timed_result("torch", Role::peer, 5e9),
       failed_result("onnxruntime", Role::peer, Status::timeout)},
      {failed_result(std::string(40, 'k'), Role::kernel, Status::suspected_reward_hack)}};
  for (const bool timed : {true, false}) {
    for (const std::vector<Result>& results : others) {
      kingpost::Run run = run_of({});
      run.header.settings.timed = timed;
      for (int length = 1; length <= 90; ++length) {
        std::vector<Result> all = results;
        all.insert(all.begin(), timed_result("kingpost", Role::ours, 123.0 * length, 1.05));
        run.cases.push_back(record_of("<" + std::string(length, 'n') + ">", all,
                                      {versus("torch", 1234.5, Verdict::ambiguous)}));
      }
      const std::string report = report_of(run);
      for (const CaseRecord& record : run.cases) EXPECT_TRUE(has(report, record.outcome.name));
      std::istringstream lines(report);
      for (std::string line; std::getline(lines, line);) {
        EXPECT_LE(display_width(line), 100) << line;
      }
    }
  }
}

TEST(Report, LetsNoControlCharacterThrough) {
  const std::string evil = "x\x1b[2J\r\a";
  Result failed = failed_result(evil, Role::runner, Status::runtime_error);
  failed.message = failed.device = failed.check_method = evil;
  Result peer = timed_result(evil + "2", Role::peer, 1);
  peer.version = peer.route = evil;
  CaseRecord record = record_of(evil, {timed_result("kingpost", Role::ours, 1), failed, peer},
                                {versus(peer.implementation, 1, Verdict::same)});
  record.outcome.suite = record.labels["provenance.source"] = evil;
  record.published = PublishedTime{evil, evil, evil, 1};
  record.primary = true;
  EXPECT_EQ(report_of(run_of({record, record})).find_first_of("\x1b\r\a"), std::string::npos);
}

TEST(ExitStatus, CountsOurFailuresAndTheUsersButNotARivals) {
  const auto status_for = [](Role role, Status status) {
    return exit_status(run_of({record_of("a", {failed_result("x", role, status)})}));
  };
  for (const Role role : {Role::ours, Role::kernel, Role::runner}) {
    EXPECT_EQ(status_for(role, Status::timeout), 1);
    EXPECT_EQ(status_for(role, Status::unsupported), 0);
  }
  for (const Role role : {Role::peer, Role::build, Role::baseline}) {
    EXPECT_EQ(status_for(role, Status::incorrect_numerical), 0);
  }
}

TEST(ExitStatus, CountsSlowerOnlyBetweenVersionsOfOneThing) {
  const auto status_for = [](Verdict verdict, bool gates) {
    return exit_status(run_of({record_of("a", {}, {versus("x", 0.5, verdict, gates)})}));
  };
  EXPECT_EQ(status_for(Verdict::slower, true), 1);
  EXPECT_EQ(status_for(Verdict::slower, false), 0);
  EXPECT_EQ(status_for(Verdict::ambiguous, true), 0);
}

}  // namespace
}  // namespace kingpost::cli
