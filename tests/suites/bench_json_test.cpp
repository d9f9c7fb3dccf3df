#include "suites/suite_files.h"
#include "suites/text.h"

namespace kingpost::testing {
namespace {

const char* const upsample_case = R"json({
  "name": "up", "preset": "smoke", "provenance": {"source": "a model"},
  "vars": {"taps": 3}, "attrs": {"strides": [2], "kernel_shape": [3]},
  "inputs": {
    "bias": {"shape": [6], "dtype": "float16"},
    "w": {"shape": [4, 6, 3], "dtype": "float16", "dist": "normal", "seed": 8, "scale": 0.1},
    "x": {"shape": [1, 4, 5], "dtype": "float16", "dist": "normal", "seed": 7, "scale": 0.2}
  },
  "outputs": {"y": {"shape": [1, 6, 11], "dtype": "float16"}},
  "bench": {"primary": true, "metrics": [
    {"type": "gflops", "value": "2 * numel(shapes.x) * 6 * args.taps"},
    {"type": "bandwidth", "value": "2 * numel(shapes.y)"}]}
})json";

/// Conv and ConvTranspose both give this output.
const char* const pointwise_case = R"({"name": "same", "inputs": {
    "x": {"shape": [1, 4, 5], "dtype": "float32"}, "w": {"shape": [4, 4, 1], "dtype": "float32"}},
  "outputs": {"y": {"shape": [1, 4, 5], "dtype": "float32"}}})";

std::string bench_file(const std::vector<std::string>& cases) {
  return R"({"tunableSpace": {"WORKGROUP_SIZE": [32, 64]}, "cases": [)" + join(cases) + "]}";
}

TEST(BenchJson, ReadsEveryFieldOfACase) {
  const Suite suite = load_text(bench_file({upsample_case}));
  EXPECT_EQ(suite.name, "conv-transpose");
  EXPECT_EQ(suite.tunable_space.at("WORKGROUP_SIZE"), (std::vector<std::int64_t>{32, 64}));
  const Case& up = suite.cases.at(0);
  ASSERT_EQ(signature(up), "x f16[1,4,5], const w f16[4,6,3], const bias f16[6] -> y f16[1,6,11]");
  EXPECT_TRUE(up.workload.inputs[0].recipe == (Recipe{Distribution::normal, 0.2, 0, 7}));
  EXPECT_EQ(describe(up.parameters), "kernel_shape=3 strides=2");
  EXPECT_EQ(up.metrics.at(0).work, 720);
  EXPECT_EQ(up.metrics.at(1).type, "bandwidth");
  EXPECT_EQ(up.metrics.at(1).work, 132);
  EXPECT_EQ(join(up.presets), "smoke");
  EXPECT_TRUE(up.primary);
  EXPECT_EQ(up.labels.at("provenance.source"), "a model");
}

TEST(BenchJson, TakesTheOperatorFromTheOptionThePathOrTheShapes) {
  const std::string ambiguous = bench_file({pointwise_case});
  EXPECT_TRUE(
      contains(text_error(ambiguous), "fit both Conv and ConvTranspose. Name it with --op"));
  EXPECT_EQ(load_text(ambiguous, {.op = "ConvTranspose"}).name, "conv-transpose");
  EXPECT_EQ(load_text(ambiguous, {}, "ai.onnx.ConvTranspose/bench.json").name, "conv-transpose");
  EXPECT_EQ(load_text(bench_file({pointwise_case, upsample_case})).name, "conv-transpose");

  const Suite by_path = load_text(ambiguous, {}, "ai.onnx.Conv.bench.json");
  EXPECT_EQ(node_list(by_path.cases.at(0)), "conv(x,w)");
  const Suite by_shapes =
      load_text(replaced(replaced(ambiguous, "[4, 4, 1]", "[4, 4, 3]"),
                         "\"y\": {\"shape\": [1, 4, 5]", "\"y\": {\"shape\": [1, 4, 3]"));
  EXPECT_EQ(signature(by_shapes.cases.at(0)), "x f32[1,4,5], const w f32[4,4,3] -> y f32[1,4,3]");
  EXPECT_TRUE(contains(problem_of(load_text(ambiguous, {.op = "DeformConv"}).cases.at(0)),
                       "does not have the operator DeformConv"));
}

TEST(BenchJson, AFaultNamesItsFieldAndSparesTheOtherCases) {
  struct Fault {
    std::string from, to, message;
  };
  const std::vector<Fault> faults{
      {"[1, 6, 11]", "[1, 6, 12]",
       "outputs.y.shape: declared as [1,6,12], but ConvTranspose gives [1,6,11]"},
      {"11], \"dtype\": \"float16", "11], \"dtype\": \"float32",
       "outputs.y.dtype: declared as f32"},
      {"float16", "float17", "inputs.bias.dtype: unknown type 'float17'"},
      {"[1, 4, 5]", "[4294967296, 4, 4294967296]", "inputs.x.shape: "},
      {"[1, 4, 5]", "[1, 4, 18446744073709551615]", "inputs.x.shape[2]: "},
      {"[1, 4, 5]", "[1, 4, -5]", "inputs.x.shape: "},
      {"[1, 4, 5]", "[1, 4, 5.5]", "inputs.x.shape[2]: expected a whole number, not '5.5'"},
      {"[1, 4, 5]", "[1, 3, 5]", "inputs and attrs: the ConvTranspose: conv_transpose"},
      {"\"kernel_shape\": [3]", "\"kernel_shape\": [2]",
       "inputs and attrs: the ConvTranspose: conv_transpose: kernel_shape"},
      {"\"seed\": 7", "\"seed\": -7", "inputs.x.seed: "},
      {"\"normal\"", "\"gauss\"", "inputs.w.dist: "},
      {"\"w\": {", "\"v\": {}, \"u\": {", "inputs.v: ConvTranspose has no such input; it has X, W"},
      {"\"bias\"", "\"offset\"", "inputs.offset: ConvTranspose has no such input"},
      {"args.taps", "args.k", "bench.metrics[0].value: unknown name 'args.k'"},
  };
  for (const Fault& fault : faults) {
    const std::string bad = replaced(replaced(upsample_case, fault.from, fault.to), "up", "bad");
    const Suite suite = load_text(bench_file({bad, upsample_case}));
    EXPECT_TRUE(contains(problem_of(suite.cases.at(0)), "suite.txt: case bad: " + fault.message));
    EXPECT_EQ(join(suite.cases.at(0).presets), "smoke");
    EXPECT_EQ(problem_of(suite.cases.at(1)), "none");
  }
}

TEST(BenchJson, CasesWithoutANameOfTheirOwnAreRefused) {
  const Suite suite = load_text(bench_file({upsample_case, upsample_case, "7", "{}"}));
  EXPECT_EQ(names_of(suite.cases), "up up (2) cases[2] cases[3]");
  EXPECT_TRUE(contains(problem_of(suite.cases[1]), "duplicate"));
  EXPECT_TRUE(contains(problem_of(suite.cases[2]), "expected an object"));
  EXPECT_TRUE(contains(problem_of(suite.cases[3]), "name: missing"));
}

TEST(BenchJson, ATypeThatWeLackIsUnsupported) {
  const Suite suite = load_text(bench_file({replaced(upsample_case, "float16", "int16")}));
  EXPECT_TRUE(contains(problem_of(suite.cases.at(0)), "unsupported: "));
}

TEST(BenchJson, AnUnknownFieldThatMayChangeTheComputationIsUnsupported) {
  const auto problem = [](const char* from, const char* to) {
    return problem_of(
        load_text(replaced(bench_file({upsample_case}), from, to), {.op = "ConvTranspose"})
            .cases.at(0));
  };
  EXPECT_TRUE(contains(problem("strides", "stride"), "does not have ConvTranspose with stride"));
  EXPECT_TRUE(contains(problem(R"("scale")", R"("std")"), "unsupported: inputs.w.std: "));
  EXPECT_TRUE(contains(problem(R"("y": {)", R"("y": {"order": "nhwc", )"),
                       "unsupported: outputs.y.order: "));
  EXPECT_TRUE(
      contains(problem(R"("vars")", R"("attributes": {}, "vars")"), "unsupported: attributes: "));
  EXPECT_TRUE(
      contains(problem(R"("cases")", R"("defaults": {}, "cases")"), "unsupported: defaults: "));
}

TEST(BenchJson, OtherUnknownFieldsAreReported) {
  const Suite suite = load_text(
      bench_file({replaced(upsample_case, R"("vars")", R"("owner": "me", "notes": "", "vars")")}));
  expect_same_cases(suite, load_text(bench_file({upsample_case})));
  ASSERT_EQ(suite.warnings.size(), 1U);
  EXPECT_TRUE(suite.warnings[0].ends_with("passed over the field 'owner'"));
}

TEST(BenchJson, ReadsOtherOnnxOperators) {
  const std::string norm = bench_file({R"({"name": "n", "attrs": {"epsilon": 0.5, "axis": 1},
    "inputs": {"X": {"shape": [2, 8], "dtype": "float32"}, "Scale": {"shape": [8], "dtype": "float32"}},
    "outputs": {"Y": {"shape": [2, 8], "dtype": "float32"}}})"});
  const LoadOptions options{.op = "ai.onnx.LayerNormalization"};
  const Case read = load_text(norm, options).cases.at(0);
  ASSERT_EQ(node_list(read), "layer_norm(X,Scale)");
  EXPECT_EQ(describe(read.workload.nodes[0].attributes), "eps=0.5");
  EXPECT_EQ(read.suite, "layer-norm");
  const Suite in_f16 = load_text(replaced(norm, "\"axis\": 1", "\"stash_type\": 10"), options);
  EXPECT_TRUE(contains(problem_of(in_f16.cases.at(0)), "unsupported: "));
}

TEST(BenchJson, AnInputThatDecidesAShapeNeedsItsValues) {
  const std::string reshape = bench_file({R"({"name": "r", "inputs": {
    "shape": {"shape": [1], "dtype": "int64", "data": [-1]},
    "data": {"shape": [2, 8], "dtype": "float32"}},
    "outputs": {"y": {"shape": [16], "dtype": "float32"}}})"});
  const LoadOptions options{.op = "Reshape"};
  EXPECT_EQ(signature(load_text(reshape, options).cases.at(0)), "data f32[2,8] -> y f32[16]");
  const Suite drawn = load_text(replaced(reshape, R"(, "data": [-1])", ""), options);
  EXPECT_TRUE(contains(problem_of(drawn.cases.at(0)), "depend on the data in shape"));
}

}  // namespace
}  // namespace kingpost::testing
