#include "suites/suite_files.h"

namespace kingpost::testing {
namespace {

Case nki_case(const std::string& op, const std::string& values) {
  return load_text(R"({")" + op + R"(": {"cases": {"7": {"values": {)" + values +
                   R"(}, "impls": [{"task": "t.py", "kernel": "k.py"}]}}}})")
      .cases.at(0);
}

TEST(NkibenchSummary, TheTopLevelFollowsTheRulesForUnknownFields) {
  const std::string silu = R"("silu": {"cases": {"0": {"values": {"M": 8, "N": 8}}}}})";
  EXPECT_TRUE(
      contains(problem_of(load_text(R"({"dtype": "bf16", )" + silu).cases.at(0)), "unsupported"));
  EXPECT_EQ(names_of(load_text(R"({"metadata": {"a": 1}, )" + silu).cases), "silu/0");
}

TEST(NkibenchSummary, InputsHaveTheSuitesOrderAndShapes) {
  const std::string mnk = R"("M": 2, "N": 3, "K": 5)";
  EXPECT_EQ(signature(nki_case("matmul", mnk)), "a f32[2,5], b f32[5,3] -> y f32[2,3]");
  EXPECT_EQ(signature(nki_case("transpose_matmul", mnk)), "a f32[5,2], b f32[5,3] -> y f32[2,3]");
  EXPECT_EQ(signature(nki_case("lora", mnk + R"(, "R": 7)")),
            "x f32[2,5], w f32[5,3], a f32[5,7], b f32[7,3] -> y f32[2,3]");
  EXPECT_EQ(signature(nki_case("swiglu", mnk)),
            "x f32[2,5], up f32[5,3], down f32[3,5], gate f32[5,3] -> y f32[2,5]");
  EXPECT_EQ(signature(nki_case("add_rmsnorm_matmul", mnk)),
            "x f32[2,5], w f32[5,3], z f32[2,5], g f32[5] -> y f32[2,3]");
  EXPECT_EQ(signature(nki_case("matmul_add_rmsnorm", mnk)),
            "x f32[2,5], w f32[5,3], z f32[2,3], g f32[3] -> y f32[2,3]");
  EXPECT_EQ(signature(nki_case("gqa_full", R"("B": 1, "N": 5, "QH": 4, "KH": 2, "D": 8)")),
            "q f32[1,5,4,8], k f32[1,5,2,8], v f32[1,5,2,8] -> y f32[1,4,5,8]");
  EXPECT_EQ(signature(nki_case("rope_single_freq_apply", R"("B": 2, "H": 3, "N": 5, "D": 8)")),
            "x f32[8,30], cos f32[4,30], sin f32[4,30] -> y f32[8,30]");
  EXPECT_EQ(signature(nki_case("mamba", R"("C": 2, "M": 3, "S": 5)")),
            "delta f32[2,3], u f32[2,3], a f32[2,5], b f32[5,3], c f32[5,3] -> y f32[2,3]");
}

TEST(NkibenchSummary, KeepsTheSuitesRuleRecipesAndLabels) {
  const Case mamba = nki_case("mamba", R"("C": 2, "M": 3, "S": 5)");
  EXPECT_EQ(mamba.name, "mamba/7");
  EXPECT_EQ(mamba.rule.relative_l2, 3e-5);
  EXPECT_EQ(mamba.workload.inputs.at(4).recipe.scale, 0.05);
  EXPECT_EQ(mamba.labels.at("task"), "t.py");
  const Case adamw = nki_case("adamw", R"("M": 2, "N": 3)");
  EXPECT_EQ(adamw.rule.relative_l2, 2e-5);
  EXPECT_EQ(adamw.workload.inputs.at(3).recipe.distribution, Distribution::abs_normal);
}

TEST(NkibenchSummary, NoSizeFallsBackOnADefault) {
  EXPECT_TRUE(contains(problem_of(nki_case("silu", R"("M": 2)")), "silu/7: values.N: missing"));
  EXPECT_TRUE(contains(problem_of(nki_case("silu", R"("M": 2, "N": "3")")), "values.N: expected"));
  EXPECT_TRUE(contains(problem_of(nki_case("silu", R"("M": 2, "N": -3)")), "values.N: "));
  EXPECT_TRUE(contains(problem_of(nki_case("silu", R"("M": 2, "N": 3, "B": 4)")), "values.B: "));
}

TEST(NkibenchSummary, WorkThatOverflowsIsAProblemOfItsCase) {
  const Case huge = nki_case("matmul", R"("M": 1e9, "N": 1e9, "K": 1e9)");
  EXPECT_TRUE(contains(problem_of(huge), "wrong: "));
  EXPECT_TRUE(contains(problem_of(huge), "overflows"));
}

TEST(NkibenchSummary, AFieldThatMayChangeTheComputationIsUnsupported) {
  for (const char* text :
       {R"({"silu": {"dtype": "bf16", "cases": {"1": {"values": {"M": 2, "N": 3}}}}})",
        R"({"silu": {"cases": {"1": {"dtype": "bf16", "values": {"M": 2, "N": 3}}}}})"}) {
    EXPECT_TRUE(contains(problem_of(load_text(text).cases.at(0)), "unsupported: dtype: "));
  }
}

TEST(NkibenchSummary, AnUnknownOperatorIsUnsupported) {
  EXPECT_TRUE(contains(problem_of(nki_case("fft", R"("N": 8)")), "unsupported: "));
}

}  // namespace
}  // namespace kingpost::testing
