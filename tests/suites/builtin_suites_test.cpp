#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "ops/definition.h"
#include "suites/suite_files.h"
#include "suites/text.h"
#include "support/paths.h"

namespace kingpost::testing {
namespace {

TEST(BuiltinSuites, AllTheirCasesAreSound) {
  const std::map<std::string, std::size_t> counts{
      {"conv", 26}, {"conv-transpose", 17}, {"iron", 168},   {"kernelbench", 3},
      {"llama", 6}, {"mxfp4", 130},         {"nkibench", 14}};
  EXPECT_EQ(builtin_suite_names().size(), counts.size());
  for (const auto& [name, count] : counts) {
    const Suite suite = load_suite(name);
    EXPECT_EQ(suite.name, name);
    EXPECT_EQ(suite.cases.size(), count);
    EXPECT_EQ(join(suite.warnings), "");
    for (const Case& each : suite.cases) EXPECT_EQ(problem_of(each), "none");
  }
}

TEST(BuiltinSuites, ConvTransposeKeepsItsWorkgroupSizes) {
  EXPECT_EQ(load_suite("conv-transpose").tunable_space.at("WORKGROUP_SIZE"),
            (std::vector<std::int64_t>{64, 128, 256}));
}

TEST(BuiltinSuites, EveryOperatorHasAOneLinerThatWorksInEachType) {
  const std::vector<std::string> names = builtin_operator_names();
  for (const Operator& op : all_operators()) {
    EXPECT_EQ(std::ranges::count(names, op.name), op.name == "update" || op.name == "isnan" ? 0 : 1)
        << op.name;
  }
  for (const std::string& name : names) {
    const Case usual = load_suite(name).cases.at(0);
    ASSERT_EQ(problem_of(usual), "none") << name;
    const auto is_real = [](const Workload::Input& input) { return is_float(input.type.dtype); };
    if (std::ranges::none_of(usual.workload.inputs, is_real)) continue;
    const Suite suite = load_suite(name, {.settings = {"dtype=f32,f16,bf16"}});
    EXPECT_EQ(suite.cases.size(), 3U);
    for (const Case& each : suite.cases) EXPECT_EQ(problem_of(each), "none") << name;
  }
}

TEST(BuiltinSuites, ConvIsTheOperatorOnceItIsSized) {
  EXPECT_EQ(signature(load_suite("conv", {.settings = {"C=3", "size=9", "kernel=2"}}).cases.at(0)),
            "x f32[1,3,9], const w f32[64,3,2] -> y f32[1,64,8]");
}

TEST(BuiltinSuites, ASamplesSizesTypesAndAttributesCanBeSet) {
  const auto made = [](const std::string& name, const std::vector<std::string>& settings) {
    return signature(load_suite(name, {.settings = settings}).cases.at(0));
  };
  EXPECT_EQ(made("sum", {}), "x f32[1024,1024] -> y f32[1024]");
  EXPECT_EQ(made("sum", {"N=3", "axis=0", "dtype=i8"}), "x i8[1024,3] -> y i64[3]");
  EXPECT_EQ(made("sum", {"axis=0x1", "to=bf16"}), "x f32[1024,1024] -> y bf16[]");
  EXPECT_EQ(made("norm", {"ord=inf", "keepdims=true"}), "x f32[1024,1024] -> y f32[1024,1]");
  EXPECT_EQ(made("one_hot", {"M=2", "N=5"}), "indices i64[2] -> y f32[2,5]");
  EXPECT_EQ(made("bitwise_not", {"M=2", "N=5", "dtype=u8"}), "x u8[2,5] -> y u8[2,5]");
  EXPECT_EQ(made("top_k", {"M=2", "k=3"}), "x f32[2,1024] -> y0 f32[2,3], y1 i64[2,3]");
  EXPECT_EQ(made("instance_norm", {}),
            "x f32[64,128,128], weight f32[128], bias f32[128] -> y f32[64,128,128]");
}

TEST(BuiltinSuites, ANumberMayBeANodesInput) {
  const Case made =
      load_text(R"json({"kingpost_suite": 1, "cases": [{"graph": "g"}], "graphs": {"g": {
    "values": {"D": 16, "dtype": "bf16"}, "inputs": [{"name": "x", "shape": ["D"]}], "nodes": [
      {"op": "mul", "inputs": ["x", 0.25], "outputs": ["a"]},
      {"op": "fma", "inputs": ["a", "=1 / sqrt(D)", 2], "outputs": ["b"]},
      {"op": "power", "inputs": ["b", 2], "outputs": ["y"]}]}}})json")
          .cases.at(0);
  EXPECT_EQ(signature(made), "x bf16[16] -> y bf16[16]");
  EXPECT_EQ(node_list(made), "full() mul(x,=0.25) full() fma(a,=0.25,=2.0) full() power(b,=2)");
}

TEST(BuiltinSuites, TheMlpsArePyTorchsLinearLayers) {
  const Case small = load_suite("mlp", {.settings = {"batch=2", "widths=4x3x5"}}).cases.at(0);
  ASSERT_EQ(signature(small),
            "x f32[2,4], const w1 f32[3,4], const b1 f32[3], const w2 f32[5,3], const b2 f32[5] -> "
            "y f32[2,5]");
  EXPECT_EQ(node_list(small),
            "matmul(x,w1) add(product1,b1) relu(sum1) matmul(hidden1,w2) add(product2,b2)");
  EXPECT_TRUE(small.workload.inputs[0].recipe == (Recipe{Distribution::uniform, 1, 0, 1}));
  EXPECT_TRUE(small.workload.inputs[2].recipe == (Recipe{Distribution::uniform, 1, -0.5, 3}));

  const Case deep = load_suite("kernelbench").cases.at(2);
  EXPECT_EQ(deep.workload.inputs.size(), 1U + 2 * 17);
  EXPECT_EQ(deep.rule.allclose.value_or(AccuracyRule::Allclose()).atol, 1e-4);
  EXPECT_EQ(deep.rule.draws, 5);
}

/// The other projects' own files, which are kept beside the checkout and not in it.
class UpstreamFiles : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(path(""))) GTEST_SKIP() << path("") << " is absent";
  }

  static std::string path(const std::string& name) {
    return (source_folder() / "../shared/suites" / name).string();
  }
  static Suite load(const std::string& name) { return load_suite(path(name)); }
};

TEST_F(UpstreamFiles, GiveTheBuiltinSuites) {
  const Suite convolutions = load("ai.onnx.ConvTranspose.bench.json");
  EXPECT_EQ(join(convolutions.warnings), "");
  expect_same_cases(convolutions, load_suite("conv-transpose"));
  expect_same_cases(load("nkibench.summary.json"), load_suite("nkibench"));
  const Suite iron = load_suite("iron");
  for (const Case& each : load("iron.names.txt").cases) {
    expect_same_case(each, case_named(iron, each.name));
  }
  expect_same_case(load("shallow-wide-mlp.record.json").cases.at(0),
                   case_named(load_suite("kernelbench"), "level3/2_ShallowWideMLP"));
}

TEST_F(UpstreamFiles, GiveTheSameAsPasted) {
  expect_same_cases(load("as-pasted/conv-transpose.txt"), load_suite("conv-transpose"));
  expect_same_cases(load("as-pasted/nkibench.txt"), load_suite("nkibench"));

  const Suite record = load("as-pasted/record.txt");
  expect_same_cases(record, load("shallow-wide-mlp.record.json"));
  EXPECT_EQ(record.warnings.size(), 1U);
  const PublishedTime time = record.cases.at(0).published.value_or(PublishedTime());
  EXPECT_EQ(time.hardware, "NVIDIA H100");
  EXPECT_EQ(time.ns, 11e6);
}

TEST_F(UpstreamFiles, TheIronPageHas108OperatorNamesAnd3OfLlama) {
  const Suite page = load("as-pasted/iron.txt");
  const Suite builtin = load_suite("iron");
  EXPECT_EQ(page.cases.size(), 111U);
  EXPECT_EQ(page.warnings.size(), 1U);
  int llama_names = 0;
  for (const Case& each : page.cases) {
    if (each.name.starts_with("llama")) {
      ++llama_names;
      EXPECT_EQ(problem_of(each), "none");
      EXPECT_TRUE(each.workload.is_llama());
    } else {
      expect_same_case(each, case_named(builtin, each.name));
    }
  }
  EXPECT_EQ(llama_names, 3);
}

TEST_F(UpstreamFiles, TheMxfp4ListIsTheBuiltinSuiteCleanOrPasted) {
  for (const char* name : {"mxfp4.problems.json", "as-pasted/mxfp4.txt"}) {
    expect_same_cases(load(name), load_suite("mxfp4"));
    EXPECT_EQ(names_of(load(name).cases), names_of(load_suite("mxfp4").cases));
  }
}

}  // namespace
}  // namespace kingpost::testing
