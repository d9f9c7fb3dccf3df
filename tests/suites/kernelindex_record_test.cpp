#include "base/shape.h"
#include "suites/suite_files.h"

namespace kingpost::testing {
namespace {

const char* const mlp_record = R"({
  "run": {"kind": "BenchmarkRun", "spec": {"status": "passed",
    "timing": {"primaryStatistic": "median", "latencyNs": {"mean": 9, "median": 2500}},
    "sourceNative": {"source": "kernelbench", "externalId": "Host/eager/level3/1_MLP.py"}}},
  "environment": {"spec": {"hardware": {"product": "Some GPU"}}}
})";

PublishedTime published_time(const std::string& text) {
  return load_text(text).cases.at(0).published.value_or(PublishedTime());
}

TEST(KernelindexRecord, RunsTheWorkloadThatItNames) {
  const Suite suite = load_text(mlp_record);
  ASSERT_EQ(names_of(suite.cases), "level3/1_MLP");
  expect_same_case(suite.cases[0], load_suite("kernelbench").cases.at(0));
}

TEST(KernelindexRecord, KeepsThePrimaryStatisticOfARunThatPassed) {
  const PublishedTime time = published_time(mlp_record);
  EXPECT_EQ(time.hardware, "Some GPU");
  EXPECT_EQ(time.implementation, "eager");
  EXPECT_EQ(time.statistic, "median");
  EXPECT_EQ(time.ns, 2500);
  EXPECT_EQ(published_time(replaced(mlp_record, "2500", "\"1.5 ms\"")).ns, 1.5e6);
  EXPECT_FALSE(load_text(replaced(mlp_record, "passed", "revoked")).cases.at(0).published);
}

TEST(KernelindexRecord, SeveralMayBeListedOrFollowEachOther) {
  const std::string first = mlp_record;
  const std::string second = replaced(first, "1_MLP", "9_ResNet18");
  for (const std::string& text : {"[" + first + "," + second + "]", first + "\n" + second}) {
    const Suite suite = load_text(text);
    ASSERT_EQ(names_of(suite.cases), "level3/1_MLP level3/9_ResNet18");
    EXPECT_TRUE(contains(problem_of(suite.cases[1]), "unsupported: "));
  }
}

TEST(KernelindexRecord, AnotherWorkloadOfTheSameNameIsUnsupported) {
  const auto problem = [](const std::string& from, const std::string& to) {
    return problem_of(load_text(replaced(mlp_record, from, to)).cases.at(0));
  };
  const auto with_input = [&](const std::string& tensor) {
    return problem(R"("environment")",
                   R"("workload": {"spec": {"tensors": {"x": )" + tensor + R"(}}}, "environment")");
  };
  const std::string shape =
      to_string(load_text(mlp_record).cases.at(0).workload.inputs[0].type.shape);
  EXPECT_EQ(with_input(R"({"dtype": "fp32", "shape": )" + shape + "}"), "none");
  EXPECT_TRUE(
      contains(with_input(R"({"dtype": "bf16", "shape": )" + shape + "}"), "unsupported: "));
  EXPECT_TRUE(contains(with_input(R"({"dtype": "fp32", "shape": [3, 5]})"), "unsupported: "));
  EXPECT_TRUE(contains(problem("kernelbench", "another"), "unsupported: "));
}

TEST(KernelindexRecord, AFaultNamesItsField) {
  const auto problem = [](const char* from, const char* to) {
    return problem_of(load_text(replaced(mlp_record, from, to)).cases.at(0));
  };
  EXPECT_TRUE(contains(problem("externalId", "id"), "run.spec.sourceNative.externalId: missing"));
  EXPECT_TRUE(contains(problem("2500", "\"soon\""), "run.spec.timing.latencyNs.median: "));
}

}  // namespace
}  // namespace kingpost::testing
