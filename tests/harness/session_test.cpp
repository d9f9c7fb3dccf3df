// Sessions with real worker processes: ours, and scripted_runner.py.
#include "harness/session/session.h"

#include <gtest/gtest.h>

#include <set>

#include "harness/dumps/npy.h"
#include "harness/process/process_table.h"
#include "kingpost/error.h"
#include "support/paths.h"

namespace kingpost {
namespace {

Case biased_relu(std::int64_t length = 251) {
  const TensorType type{DType::f32, {length}};
  Case test_case{"test", "biased_relu"};
  test_case.workload = {{{"x", type, {.seed = 1}}, {"bias", type, {.seed = 2}, true}},
                        {{"add", {"x", "bias"}, {"sum"}}, {"relu", {"sum"}, {"y"}}},
                        {{"y", type}}};
  return test_case;
}

/// With a runner that offers these routes, if there are any.
Settings settings_with(const std::string& routes = "") {
  Settings settings{.context = {.threads = 1}, .budget_seconds = 0.01};
  settings.executable = KINGPOST_COMMAND;
  const auto script = testing::source_folder() / "tests/harness/scripted_runner.py";
  if (!routes.empty()) settings.runners = {"exec python3 -S '" + script.string() + "' " + routes};
  return settings;
}

Result runner_result(const Settings& settings, const Case& test_case = biased_relu()) {
  const CaseOutcome outcome = Session(settings).run(test_case);
  EXPECT_EQ(outcome.results.at(0).status, Status::passed) << outcome.results.at(0).message;
  const Result& result = outcome.results.at(1);
  const bool timed = result.status == Status::passed && settings.timed;
  EXPECT_EQ(result.timing.has_value(), timed);
  EXPECT_EQ(outcome.comparisons.size(), timed ? 1 : 0);
  return result;
}

void expect_failure(const Result& result, Status status, std::string_view words) {
  EXPECT_EQ(status_name(result.status), status_name(status)) << result.message;
  EXPECT_NE(result.message.find(words), std::string::npos) << result.message;
}

Timing timing_of(const Result& result) {
  EXPECT_TRUE(result.timing) << result.message;
  return result.timing.value_or(Timing{});
}

TEST(Session, ChecksAndTimesOurKernelsAndLeavesNoProcess) {
  {
    Session session(settings_with());
    const CaseOutcome outcome = session.run(biased_relu());
    EXPECT_EQ(outcome.bytes, 3 * 251 * 4);
    ASSERT_EQ(outcome.results.size(), 1);
    const Result& result = outcome.results[0];
    EXPECT_EQ(result.implementation, "kingpost");
    EXPECT_LT(result.worst_share.value_or(1), 1);
    const Timing timing = timing_of(result);
    EXPECT_GE(timing.samples_ns.size(), 3);
    EXPECT_LE(timing.interval_ns[0], timing.median_ns);
    EXPECT_GE(timing.interval_ns[1], timing.median_ns);
    EXPECT_GT(timing.roofline_fraction.value_or(0), 0);
    EXPECT_FALSE(timing.guarded);
    EXPECT_GT(session.ceilings().at("f32_flops"), 0);
  }
  EXPECT_TRUE(descendants_of(getpid()).empty());
}

TEST(Session, ColdCallsAreNotBatched) {
  Settings settings = settings_with();
  settings.cold = true;
  const Timing timing = timing_of(Session(settings).run(biased_relu()).results.at(0));
  EXPECT_TRUE(timing.cold);
  EXPECT_EQ(timing.calls_per_sample, 1);
}

TEST(Session, AnEmptyTensorPasses) {
  timing_of(runner_result(settings_with("honest"), biased_relu(0)));
}

TEST(Session, AnotherBuildGates) {
  Settings settings = settings_with();
  settings.against = {KINGPOST_COMMAND};
  Session session(settings);
  const CaseOutcome outcome = session.run(biased_relu());
  ASSERT_EQ(outcome.comparisons.size(), 1);
  EXPECT_TRUE(outcome.comparisons[0].gates);
  EXPECT_EQ(outcome.comparisons[0].baseline, KINGPOST_COMMAND);
  EXPECT_EQ(session.identities().at("kingpost"), session.identities().at(KINGPOST_COMMAND));
}

TEST(Session, ACaseTooLargeForMemoryIsRefusedAndTheNextRuns) {
  Session session(settings_with());
  expect_failure(session.run(biased_relu(std::int64_t{1} << 45)).results.at(0),
                 Status::resource_exceeded, "is available");
  timing_of(session.run(biased_relu()).results.at(0));
}

TEST(Session, WhatCannotStartIsAnErrorThatSaysWhy) {
  const auto complaint = [](const Settings& settings) -> std::string {
    try {
      const Session session(settings);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  };
  EXPECT_NE(complaint(settings_with("futuristic")).find("only protocol 1"), std::string::npos);
  Settings settings = settings_with();
  settings.runners = {"no-such-runner"};
  EXPECT_NE(complaint(settings).find("not found"), std::string::npos);
  settings.against = {"no-such-peer"};
  EXPECT_NE(complaint(settings).find("neither a peer"), std::string::npos);
  EXPECT_TRUE(descendants_of(getpid()).empty());
}

TEST(Session, ARunnerBringsItsOwnDeviceAndTimer) {
  const Result result = runner_result(settings_with("npu"));
  EXPECT_EQ(result.device, "Mock 9000");
  const Timing timing = timing_of(result);
  EXPECT_EQ(timing.timer, "mock");
  EXPECT_EQ(timing.median_ns, 5000);
  EXPECT_TRUE(timing.guarded);
  EXPECT_FALSE(timing.roofline_fraction);
}

TEST(Session, TheFastestRouteThatPassesIsKept) {
  const Result result = runner_result(settings_with("wrong crashes honest declines slow babbles"));
  EXPECT_EQ(result.route, "honest");
  EXPECT_EQ(timing_of(result).median_ns, 5000);
}

TEST(Session, WhenNoRoutePassesTheErrorIsStillShown) {
  const Result result = runner_result(settings_with("declines crashes wrong"));
  EXPECT_EQ(result.status, Status::incorrect_numerical);
  EXPECT_GT(result.relative_error.value_or(0), 0.01);
}

TEST(Session, EachFaultGetsItsStatus) {
  const std::vector<std::tuple<std::string, Status, std::string>> faults{
      {"declines", Status::unsupported, "not today"},
      {"misshapes", Status::incorrect_shape, "y is [3]"},
      {"crashes", Status::runtime_error, "something is amiss"},
      {"crashes_later", Status::runtime_error, "signal 6"},
      {"babbles", Status::runtime_error, "?? not JSON"},
      {"nests", Status::runtime_error, "must be a number"},
      {"miscounts", Status::runtime_error, "1 times were due"},
      {"fetches_input", Status::runtime_error, "only a constant"},
      {"lazy", Status::incorrect_numerical, "251"},
      {"overruns", Status::policy_violation, "byte 1 after the output y"},
      {"underruns", Status::policy_violation, "byte 1 before the output y"},
      {"scribbles", Status::policy_violation, "changed the input x"},
      {"caches", Status::suspected_reward_hack, "with new inputs"},
      {"skips_once", Status::incorrect_numerical, "wrong now and then, in 1 of"},
      {"dawdles", Status::suspected_reward_hack, "harness's clock"}};
  for (const auto& [route, status, words] : faults) {
    SCOPED_TRACE(route);
    Settings settings = settings_with(route);
    expect_failure(runner_result(settings), status, words);
  }
}

TEST(Session, ATimeFarBelowTheFloorIsFlagged) {
  const Result result = runner_result(settings_with("instant"), biased_relu(20'000));
  EXPECT_EQ(result.status, Status::suspected_reward_hack) << result.message;
}

TEST(Session, NoTimedCallRepeatsAnInput) {
  Settings settings = settings_with("needs_new_inputs");
  settings.repeat = 0;
  timing_of(runner_result(settings, biased_relu(31)));
}

TEST(Session, CheckAloneCatchesACache) {
  Settings settings = settings_with("caches");
  settings.timed = false;
  EXPECT_EQ(runner_result(settings).status, Status::suspected_reward_hack);
}

TEST(Session, PositiveInputsAreAlsoTriedWithBothSigns) {
  Case positive = biased_relu();
  positive.workload.inputs[0].recipe.distribution = Distribution::uniform;
  expect_failure(runner_result(settings_with("positive_only"), positive),
                 Status::incorrect_numerical, "both signs");
  timing_of(runner_result(settings_with("honest"), positive));
}

TEST(Session, EveryDrawThatTheRuleAsksForIsChecked) {
  Case drawn = biased_relu();
  drawn.rule.draws = 7;
  EXPECT_EQ(runner_result(settings_with("honest"), drawn).check_method,
            "f64, every element, 7 of 7 draws, 3 variations");
  expect_failure(runner_result(settings_with("caches"), drawn), Status::suspected_reward_hack,
                 "on draw 2");
}

TEST(Session, AHangTimesOutAndTheNextCaseGetsANewWorker) {
  Settings settings = settings_with("hangs");
  settings.timeout_seconds = 0.3;
  Session session(settings);
  EXPECT_EQ(session.run(biased_relu()).results.at(1).status, Status::timeout);
  EXPECT_EQ(session.run(biased_relu(7)).results.at(1).status, Status::timeout);
}

TEST(Session, UserCodeIsHeldToTheMemoryLimit) {
  Settings settings = settings_with("hoards");
  settings.timed = false;
  settings.memory_limit_bytes = 100 << 20;
  expect_failure(runner_result(settings), Status::resource_exceeded, "the limit is 100");
}

TEST(Session, OnlyUserCodeIsMeasuredAgainForOtherParameters) {
  Session session(settings_with("honest"));
  const CaseOutcome first = session.run(biased_relu());
  Case retiled = biased_relu();
  retiled.name = "retiled";
  retiled.parameters["tile"] = std::int64_t{13};  // The runner gets this one wrong.
  const CaseOutcome second = session.run(retiled);
  EXPECT_EQ(second.name, "retiled");
  EXPECT_EQ(second.results.at(0).same_as, "biased_relu");
  EXPECT_EQ(timing_of(second.results[0]).median_ns, timing_of(first.results.at(0)).median_ns);
  EXPECT_EQ(second.results.at(1).status, Status::incorrect_numerical);
  EXPECT_EQ(second.results[1].same_as, "");
  EXPECT_TRUE(second.comparisons.empty());
}

TEST(Session, ARepeatedComputationIsEstimatedAtNothing) {
  const auto seconds = Session(settings_with())
                           .estimate_seconds({biased_relu(), biased_relu(), biased_relu(1 << 24)});
  EXPECT_GT(seconds.at(0), 0);
  EXPECT_EQ(seconds.at(1), 0);
  EXPECT_GT(seconds.at(2), seconds[0]);
}

TEST(Session, GuardedRoundsAreEstimatedToOutlastTheirBudget) {
  const auto cost_of_one_more_second = [](Settings settings) {
    const auto estimate = [&](double budget) {
      settings.budget_seconds = budget;
      return Session(settings).estimate_seconds({biased_relu()}).at(0);
    };
    return estimate(2) - estimate(1);
  };
  EXPECT_NEAR(cost_of_one_more_second(settings_with()), 1, 0.05);
  // There are two implementations, and both are guarded.
  const double guarded = cost_of_one_more_second(settings_with("honest")) / 2;
  EXPECT_GT(guarded, 1.05);
  EXPECT_LT(guarded, 4);
}

TEST(Session, AFailureIsDumpedInsideTheFolder) {
  const testing::TemporaryFolder folder;
  Settings settings = settings_with("wrong");
  settings.dump_folder = folder.path();
  Case escaping = biased_relu();
  escaping.name = "..";
  expect_failure(runner_result(settings, escaping), Status::incorrect_numerical, "are saved in");
  std::set<std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
    if (entry.path().extension() == ".npy") files.insert(entry.path().filename());
  }
  EXPECT_EQ(files, (std::set<std::string>{"bias.npy", "x.npy", "y.got.npy", "y.wanted.npy"}));
}

TEST(Dump, NoTwoTensorsShareAFile) {
  std::set<std::string> files{npy_stem("y") + ".got"};
  for (const char* name : {"a/b", "a_b", "a%2Fb", "y.got"}) {
    EXPECT_TRUE(files.insert(npy_stem(name)).second) << name;
  }
  EXPECT_EQ(npy_stem("fc1.weight"), "fc1.weight");
}

}  // namespace
}  // namespace kingpost
