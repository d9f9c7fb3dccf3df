#include "history/results_file.h"

#include <gtest/gtest.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "history/resume.h"
#include "kingpost/error.h"
#include "support/paths.h"

namespace kingpost {
namespace {

RunHeader full_header() {
  return {.environment =
              {"Some CPU", "avx2", 2, "cpu", "Some CPU", 1, true, {1, 2, 3}, "Linux", "0.1.0"},
          .settings = {.cold = true,
                       .seed = 18446744073709551615U,
                       .timeout_seconds = 1.5,
                       .memory_limit_bytes = int64_t{1} << 40,
                       .budget_seconds = 0.1,
                       .threshold_percent = 3,
                       .against = {"torch"},
                       .kernels = {"mine.c"},
                       .baseline = "old.c",
                       .kernel_flags = "-O2",
                       .runners = {"python3 runner.py"}},
          .identities = {{"kingpost", "abc"}, {"mine.c", "def"}},
          .ceilings = {{"f32_flops", 1.25e11}},
          .invalid_cases = {{"suite", "bad", "f.json: bad: inputs.x: unknown type"}},
          .started = "2026-01-02T03:04:05Z",
          .complete = true};
}

CaseRecord full_record(const std::string& name) {
  const Timing timing{1000.4, {990.6, 1010.2}, {990.6, 1000.4, 1010.2}, {}, 8, true, true, "clock",
                      0.5,    "compute"};
  const Result ours{.implementation = "kingpost",
                    .backend = "cpu",
                    .device = "Some CPU",
                    .software = true,
                    .version = "0.1.0",
                    .route = "tiles",
                    .message = "",
                    .inexact = true,
                    .tuned = true,
                    .check_method = "whole",
                    .relative_error = 1e-7,
                    .worst_share = 0.25,
                    .setup_ns = 5000,
                    .peak_bytes = 4096,
                    .kingpost_share = 0.75,
                    .timing = timing,
                    .same_as = "earlier"};
  Result wrong;
  wrong.implementation = "mine.c";
  wrong.role = Role::kernel;
  wrong.status = Status::incorrect_numerical;
  wrong.message = "3 elements\n\"wrong\"";
  wrong.relative_error = std::nan("");
  const Comparison comparison{"kingpost", "torch", 2.5,  {2.4, 2.6}, Verdict::faster,
                              0.02,       12,      true, true};
  return {.outcome = {"suite", name, int64_t{1} << 55, 64, {ours, wrong}, {comparison}},
          .workload = "digest",
          .parameters = {{"causal", true},
                         {"tile", int64_t{64}},
                         {"scale", 2.0},
                         {"mode", std::string("x")},
                         {"pads", std::vector<int64_t>{1, 2}}},
          .labels = {{"provenance.source", "a model"}},
          .metrics = {{"gflops", 2000}},
          .published = PublishedTime{"H100", "torch", "mean", 11e6},
          .primary = true};
}

std::string text_of(const Run& run) {
  ResultsText text;
  for (const CaseRecord& record : run.cases) text.put(record);
  return text.render(run.header);
}

Run read_back(const std::string& text) {
  const testing::TemporaryFolder folder;
  return read_results(folder.write("results.json", text));
}

std::string refusal_of(const std::string& text) {
  try {
    read_back(text);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

bool mentions(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

TEST(ResultsFile, ReadsBackAllThatItWrote) {
  const std::string text = text_of({full_header(), {full_record("a"), full_record("b")}});
  const kingpost::Run run = read_back(text);
  EXPECT_EQ(text_of(run), text);
  EXPECT_EQ(run.header.settings.seed, full_header().settings.seed);
  ASSERT_EQ(run.cases.size(), 2);
  const CaseRecord& record = run.cases[1];
  EXPECT_EQ(record.parameters, full_record("b").parameters);
  EXPECT_EQ(record.outcome.flops, int64_t{1} << 55);
  ASSERT_EQ(record.outcome.results.size(), 2);
  EXPECT_EQ(record.outcome.results[0].timing.value_or(Timing{}).samples_ns,
            (std::vector{990.6, 1000.4, 1010.2}));
  EXPECT_TRUE(std::isnan(record.outcome.results[1].relative_error.value_or(0)));
}

TEST(ResultsFile, HasWholeNanosecondsAndAnIntervalRoundedOutwards) {
  const Json file = Json::parse(text_of({full_header(), {full_record("a")}}));
  const Json& row = file["results"][0];
  EXPECT_EQ(row["median_ns"].dump(), "1000");
  EXPECT_EQ(row["interval_ns"].dump(), "[990,1011]");
  EXPECT_EQ(row["samples"], 3);
  EXPECT_EQ(row["metrics"][0]["value"], 2.0);
  EXPECT_FALSE(file["results"][1].contains("median_ns"));
  EXPECT_EQ(file["comparisons"][0]["verdict"], "faster");
}

TEST(ResultsFile, ReplacesACaseWhereItStood) {
  CaseRecord again = full_record("a");
  again.workload = "changed";
  const kingpost::Run run =
      read_back(text_of({full_header(), {full_record("a"), full_record("b"), again}}));
  ASSERT_EQ(run.cases.size(), 2);
  EXPECT_EQ(run.cases[0].workload, "changed");
}

TEST(ResultsFile, StaysValidWhenAKernelPrintsBytesThatAreNotText) {
  CaseRecord record = full_record("a");
  record.outcome.results[1].message = "bad \xff byte";
  EXPECT_EQ(read_back(text_of({full_header(), {record}})).cases[0].outcome.results[1].message,
            "bad \uFFFD byte");
}

TEST(ResultsFile, ReadsAFileWithOnlyTheFixedFieldsAndUnknownOnes) {
  const kingpost::Run run = read_back(R"({"schema": 1, "environment": {"cpu": "x"}, "later": 1,
      "results": [{"suite": "s", "case": "c", "implementation": "kingpost", "status": "passed",
                   "median_ns": 5, "interval_ns": [4, 6], "later": 2}]})");
  EXPECT_EQ(run.cases.at(0).outcome.results.at(0).timing.value_or(Timing{}).median_ns, 5);
}

TEST(ResultsFile, RefusesWhatItCannotRead) {
  const std::string start = R"({"schema": 1, "environment": {}, "results": )";
  const std::string row = R"([{"suite": "s", "case": "c", "implementation": "k", "status": )";
  EXPECT_PRED2(mentions, refusal_of(R"({"schema": 2})"), "use a newer kingpost");
  EXPECT_PRED2(mentions, refusal_of(start), "results.json as a results file: it is not JSON");
  EXPECT_PRED2(mentions, refusal_of("[]"), "not an object");
  EXPECT_PRED2(mentions, refusal_of(R"({"schema": 1, "cases": []})"), "results is missing");
  EXPECT_PRED2(mentions, refusal_of(start + row + "7}]}"), "results[0].status has the wrong type");
  EXPECT_PRED2(mentions, refusal_of(start + row + R"("fine"}]})"), "unknown value 'fine'");
  EXPECT_PRED2(mentions, refusal_of(std::string(100000, '[')), "deeper than the limit of 64");
}

TEST(Resume, FindsNoObstacleInTheSavedFormOfTheSameRun) {
  RunHeader now = full_header();
  now.started = "later";
  now.ceilings["f32_flops"] = 1;
  now.settings.dump_folder = "elsewhere";
  EXPECT_TRUE(resume_obstacles(read_back(text_of({full_header(), {}})).header, now).empty());
}

TEST(Resume, NamesEachThingThatChanged) {
  RunHeader now = full_header();
  now.environment.threads = 4;
  now.settings.cold = false;
  now.identities = {{"kingpost", "new"}, {"mine.c", "new"}};
  const std::vector<std::string> wanted = {"the machine changed: threads was 2 and is now 4",
                                           "the settings changed: cold was true and is now false",
                                           "the build of kingpost changed",
                                           "the code or version of mine.c changed"};
  EXPECT_EQ(resume_obstacles(full_header(), now), wanted);
}

TEST(Resume, KnowsAWorkloadByItsComputationAndNotItsLabels) {
  Case original{.suite = "s", .name = "c"};
  original.workload.inputs = {{"x", {DType::f32, {4}}}};
  const auto changes = [&original](void (*edit)(Case&)) {
    Case edited = original;
    edit(edited);
    return describe_case(edited).workload != describe_case(original).workload;
  };
  EXPECT_FALSE(changes([](Case& c) { c.labels["tag"] = "new"; }));
  EXPECT_TRUE(changes([](Case& c) { c.workload.inputs[0].type.shape = {5}; }));
  EXPECT_TRUE(changes([](Case& c) { c.workload.inputs[0].recipe.seed = 1; }));
  EXPECT_TRUE(changes([](Case& c) { c.parameters["tile"] = int64_t{8}; }));
  EXPECT_TRUE(changes([](Case& c) { c.rule.relative_l2 = 1e-5; }));
}

}  // namespace
}  // namespace kingpost
