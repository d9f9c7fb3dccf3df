#include "suites/suite_files.h"
#include "suites/text.h"

namespace kingpost::testing {
namespace {

Case iron_case(const std::string& name) { return load_text(name).cases.at(0); }

TEST(IronNames, SizesComeFromTheName) {
  const std::vector<std::pair<std::string, std::string>> meanings{
      {"eltwise_mul_3_cols_2_channels_999_tile_333", "a bf16[999], b bf16[999] -> y bf16[999]"},
      {"mem_copy_4_cores_2_chans_96_tile_24_True", "x bf16[96] -> y bf16[96]"},
      {"softmax_1_cols_2_channels_96_tile_24", "x bf16[4,24] -> y bf16[4,24]"},
      {"weighted_rms_norm_1_cols_2_channels_96_weights_24",
       "x bf16[4,24], weight bf16[24] -> y bf16[4,24]"},
      {"dequant_1_cols_1_channels_96_tile_32", "codes u8[48], scales bf16[3] -> y bf16[96]"},
      {"rope_1_cols_2_channels_96_tile_24_1", "x bf16[4,24], cos bf16[4,24] -> y bf16[4,24]"},
      {"gemm_2x3x5_1x1x1_8_cols_0_bcolmaj_0_ccolmaj_0", "a bf16[2,3], b bf16[3,5] -> y bf16[2,5]"},
      {"gemm_2x3x5_1x1x1_8_cols_1_bcolmaj_0_ccolmaj_0", "a bf16[2,3], b bf16[5,3] -> y bf16[2,5]"},
      {"gemm_2x3x5_1x1x1_8_cols_0_bcolmaj_1_ccolmaj_0", "a bf16[2,3], b bf16[3,5] -> y bf16[5,2]"},
      {"matrix_vector_mul_7x9_1_2col", "a bf16[7,9], b bf16[9] -> y bf16[7]"},
      {"transpose_7_M_9_N_1_cols_1_channels_4_m_4_n_8_s", "x bf16[7,9] -> y bf16[9,7]"},
      {"swiglu_decode_1x4x6",
       "x bf16[4], const w1 bf16[6,4], const w2 bf16[6,4], const w3 bf16[4,6] -> y bf16[4]"},
      {"swiglu",
       "x bf16[2048], const w1 bf16[2048,2048], const w2 bf16[2048,2048] -> y bf16[2048]"},
  };
  for (const auto& [name, wanted] : meanings) EXPECT_EQ(signature(iron_case(name)), wanted) << name;
}

TEST(IronNames, AttributesComeFromTheName) {
  const auto attributes = [](const std::string& name) {
    return describe(iron_case(name).workload.nodes.at(0).attributes);
  };
  EXPECT_EQ(attributes("axpy_1_cols_2_channels_64_tile_64_-0.25_0"), "alpha=-0.25");
  EXPECT_EQ(attributes("rope_1_cols_2_channels_64_tile_64_0_0"), "method=halves");
  EXPECT_EQ(attributes("rope_1_cols_2_channels_64_tile_64_1"), "method=neighbours");
  EXPECT_EQ(attributes("mha"), "causal=true causal_offset=0");
}

TEST(IronNames, PlacementIsInTheParametersAndNotInTheWorkload) {
  const Case one = iron_case("gelu_1_cols_1_channels_512_tile_512");
  const Case four = iron_case("gelu_4_cols_2_channels_512_tile_64_0");
  EXPECT_TRUE(one.workload == four.workload);
  EXPECT_EQ(describe(four.parameters), "channels=2 cols=4 tile=64");
  EXPECT_EQ(describe(iron_case("mem_copy_4_cores_2_chans_96_tile_24_False0").parameters),
            "bypass=false channels=2 cores=4 tile=24");
}

TEST(IronNames, NamesAreTakenFromAPageAndProseIsNot) {
  const Suite suite = load_text(R"(Results for the suite, in results_2025_01.json
Main Trendsrelu_1_cols_1_channels_64_tile_64
relu_1_cols_1_channels_64_tile_64
swigluNo metrics available. swiglu_decode_1x8x8No metrics available. |
mha is slow, and so is tanh_1_cols_1_channels_64_tile_64
{"a snippet":
- `silu_1_cols_1_channels_64_tile_64` PASSED
| mha0 | 5/5 | 43.1 |
test.py::test_gelu[gelu_1_cols_1_channels_64_tile_64]
Benchmarkssigmoid_1_cols_1_channels_64_tile_64
)");
  EXPECT_EQ(names_of(suite.cases),
            "relu_1_cols_1_channels_64_tile_64 swiglu swiglu_decode_1x8x8 "
            "silu_1_cols_1_channels_64_tile_64 mha0 gelu_1_cols_1_channels_64_tile_64 "
            "sigmoid_1_cols_1_channels_64_tile_64");
  EXPECT_EQ(suite.warnings.size(), 1U);
}

TEST(IronNames, OtherOperatorsAreUnsupportedAndNeverMistakenForOurs) {
  const Suite suite = load_text(R"(leaky_relu_1_cols_1_channels_64_tile_64
Trendsprelu_1_cols_1_channels_64_tile_64
PRelu_1_cols_1_channels_64_tile_64
log_softmax_1_cols_1_channels_64_tile_64
mha_4096_64_8
)");
  EXPECT_EQ(suite.cases.size(), 5U);
  for (const Case& each : suite.cases) EXPECT_TRUE(contains(problem_of(each), "unsupported: "));
}

TEST(IronNames, ASuffixThatChangesTheWorkIsNeverDropped) {
  for (const std::string name : {"relu_1_cols_1_channels_64_tile_64FP8", "swiglu_decode_1x8x8K",
                                 "mha_8", "llama_3.2_1b_int8"}) {
    const Suite suite = load_text("gelu_1_cols_1_channels_64_tile_64\n" + name);
    ASSERT_EQ(suite.cases.size(), 2U) << name;
    EXPECT_EQ(suite.cases[1].name, name);
    EXPECT_NE(problem_of(suite.cases[1]), "none") << name;
  }
}

TEST(IronNames, PairsAreReadFromIdsAndFromTheTable) {
  const std::string test = "iron/operators/gemv/test.py::test_gemv_batched";
  const std::string pairs = "M_4-K_6-num_aie_columns_2-num_batches_3";
  const Suite ids = load_text(test + "[iter0-" + pairs + "] PASSED");
  EXPECT_EQ(signature(ids.cases.at(0)), "a bf16[3,4,6], b bf16[3,6,1] -> y bf16[3,4,1]");
  expect_same_cases(ids, load_text("test path;test\n" + test + ";" + pairs));
  EXPECT_TRUE(contains(problem_of(iron_case(test + "[" + pairs + "-stride_2]")), "unsupported: "));
  EXPECT_EQ(
      describe(
          iron_case("test_leaky_relu[input_length_8-alpha_1e-05]").workload.nodes.at(0).attributes),
      "negative_slope=1e-05");
}

TEST(IronNames, ABadNameIsReportedWithItsLine) {
  const Suite suite = load_text(R"(mha
softmax_1_cols_1_channels_100_tile_64
softmax_1_cols_1_channels_100_tile_0
relu_1_cols_1_channels_99999999999999999999_tile_1
rope_1_cols_1_channels_64_tile_64_7
gelu_1_cols_1_chan)");
  ASSERT_EQ(suite.cases.size(), 6U);
  EXPECT_TRUE(contains(problem_of(suite.cases[1]), "line 2: L / tile in "));
  EXPECT_TRUE(contains(problem_of(suite.cases[2]), "division by zero"));
  EXPECT_TRUE(contains(problem_of(suite.cases[3]), "overflows"));
  EXPECT_TRUE(contains(problem_of(suite.cases[4]), "line 5: the name is cut short or misspelt"));
  EXPECT_TRUE(contains(problem_of(suite.cases[5]), "expected gelu_<cols>_cols_"));
}

}  // namespace
}  // namespace kingpost::testing
