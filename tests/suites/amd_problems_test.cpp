#include "suites/suite_files.h"
#include "suites/text.h"

namespace kingpost::testing {
namespace {

const char* const amd_entry = R"({"_id": "7", "name": "g", "kernelType": "gemm", "tag": "wave",
  "machines": ["mi325", "mi355"], "workflow": "none",
  "problem": {"M": 3, "N": 5, "K": 64, "tA": "N", "tB": "T", "dtype": "mxfp4"}})";

Suite amd_list(const std::string& entries) { return load_text("[" + entries + "]"); }

std::string amd_problem(std::string_view from, std::string_view to) {
  return problem_of(amd_list(replaced(amd_entry, from, to)).cases.at(0));
}

TEST(AmdProblems, AnMxfp4ProblemHasCodesScalesAndLabels) {
  const Case only = amd_list(amd_entry).cases.at(0);
  EXPECT_EQ(signature(only),
            "a u8[3,32], a_scales u8[3,2], b u8[5,32], b_scales u8[5,2] -> y bf16[3,5]");
  const std::map<std::string, std::string> labels{
      {"_id", "7"}, {"tag", "wave"}, {"machines", "mi325, mi355"}, {"workflow", "none"}};
  EXPECT_EQ(only.labels, labels);
}

TEST(AmdProblems, AFloatProblemTakesEachPairOfTransposes) {
  const auto read = [](const std::string& problem) {
    const std::string entry = replaced(amd_entry, R"("N", "tB": "T", "dtype": "mxfp4")", problem);
    return signature(amd_list(entry).cases.at(0));
  };
  EXPECT_EQ(read(R"("N", "tB": "N", "dtype": "f16")"), "a f16[3,64], b f16[64,5] -> y f16[3,5]");
  EXPECT_EQ(read(R"("N", "tB": "T", "dtype": "f32")"), "a f32[3,64], b f32[5,64] -> y f32[3,5]");
  EXPECT_EQ(read(R"("T", "tB": "N", "dtype": "f32")"), "a f32[64,3], b f32[64,5] -> y f32[3,5]");
  EXPECT_EQ(read(R"("T", "tB": "T", "dtype": "bf16")"),
            "a bf16[64,3], b bf16[5,64] -> y bf16[3,5]");
}

TEST(AmdProblems, OtherTransposesOfMxfp4AreUnsupported) {
  EXPECT_TRUE(contains(amd_problem(R"("tA": "N")", R"("tA": "T")"), "unsupported: problem.tA: "));
  EXPECT_TRUE(contains(amd_problem(R"("tB": "T")", R"("tB": "N")"), "unsupported: problem.tB: "));
}

TEST(AmdProblems, AnUnknownFieldThatMayChangeTheProductIsUnsupported) {
  EXPECT_TRUE(
      contains(amd_problem(R"("M")", R"("splits": 4, "M")"), "unsupported: problem.splits"));
  EXPECT_TRUE(contains(amd_problem(R"("tag")", R"("batch": 4, "tag")"), "unsupported: batch"));
  EXPECT_EQ(amd_problem(R"("tag")", R"("owner": "me", "tag")"), "none");
}

TEST(AmdProblems, OtherKernelsAndTypesAreUnsupported) {
  EXPECT_TRUE(contains(amd_problem("gemm", "scan"), "unsupported: "));
  EXPECT_TRUE(contains(amd_problem("mxfp4", "f6e3m2"), "unsupported: "));
  EXPECT_TRUE(contains(amd_problem("mxfp4", "u8"), "unsupported: "));
}

TEST(AmdProblems, AFaultNamesItsField) {
  EXPECT_TRUE(contains(amd_problem("64", "48"), "case g: problem.K: MXFP4 needs a multiple of 32"));
  EXPECT_TRUE(contains(amd_problem(R"("M": 3)", R"("M": -3)"), "problem.M: a size cannot be"));
  EXPECT_TRUE(contains(amd_problem(R"("M": 3)", R"("M": 2.5)"), "problem.M: "));
  EXPECT_TRUE(contains(amd_problem(R"("M": 3)", R"("M": 4611686018427387904)"), "wrong: "));
  EXPECT_TRUE(contains(amd_problem(R"("T")", R"("C")"), "problem.tB: expected N or T"));
}

TEST(AmdProblems, TheSmallestComeFirstAndAFaultStopsNoOther) {
  const std::string small = replaced(replaced(amd_entry, "64", "32"), R"("g")", R"("small")");
  const Suite suite = amd_list(amd_entry + (", " + small + ", 7"));
  EXPECT_EQ(names_of(suite.cases), "[2] small g");
  EXPECT_TRUE(contains(problem_of(suite.cases[0]), "wrong: "));
}

TEST(AmdProblems, AListIsCalledMxfp4OnlyIfItIs) {
  EXPECT_EQ(amd_list(amd_entry).name, "mxfp4");
  EXPECT_EQ(amd_list(replaced(amd_entry, "mxfp4", "bf16")).name, "suite");
}

TEST(AmdProblems, Fp8IsBytesThatAreWidened) {
  const Case only = amd_list(replaced(amd_entry, "mxfp4", "f8E4M3FNUZ")).cases.at(0);
  EXPECT_TRUE(contains(signature(only), "a u8[3,64], b u8[5,64] -> y "));
  EXPECT_TRUE(contains(node_list(only), "dequantize_fp8(a)"));
}

const char* const attention_table =
    "index,tag,name,B,M,N,K1,K2,dtype,mean_microseconds,ok\n"
    "0,llm,first,2,3,4,5,6,f16,142.5,True\n"
    "1,llm,failed,2,3,4,5,7,f16,0,False\n";

TEST(AmdTables, AttentionHasItsSizesAndItsPublishedTime) {
  const Suite suite = load_text(attention_table);
  EXPECT_EQ(signature(suite.cases.at(0)),
            "q f16[1,2,3,5], k f16[1,2,6,5], v f16[1,2,6,4] -> y f16[1,2,3,4]");
  EXPECT_EQ(suite.cases.at(0).published.value().ns, 142500);
  EXPECT_FALSE(suite.cases.at(1).published);
}

TEST(AmdTables, AConvolutionStatesTheSizeOfItsOutput) {
  const Suite suite = load_text(
      "name,B,H,W,C,P,Q,F,S,input_dtype,output_dtype\n"
      "conv_2d_nchw_fchw_1x5x6,1,5,6,4,3,3,8,2,f32,f32\n"
      "conv_2d_nhwc_hwcf_q_1x5x6,1,5,6,4,3,3,8,1,i8,i32\n");
  EXPECT_EQ(signature(suite.cases.at(0)),
            "x f32[1,4,12,14], const w f32[8,4,3,3] -> y f32[1,8,5,6]");
  EXPECT_EQ(signature(suite.cases.at(1)), "x i8[1,7,8,4], const w i8[3,3,4,8] -> y i32[1,5,6,8]");
}

TEST(AmdTables, AreReadAsSpreadsheetsSaveThem) {
  const Suite saved = load_text(
      "\xEF\xBB\xBF"
      "Results;;;\r\n;;;\r\nIndex;Tag;Name;b;m;n;k1;k2;DType;Mean_Microseconds;OK\r\n"
      "0;llm;\"first\";2;3;4;5;6;F16;142,5;TRUE\r\n;;;;\r\n\r\n1;llm;failed;2;3;4;5;7;f16;0;FALSE");
  expect_same_cases(saved, load_text(attention_table));
  EXPECT_EQ(saved.cases.at(0).published.value().ns, 142500);
}

TEST(AmdTables, ABadCellNamesItsRowAndStopsNoOther) {
  for (const char* cell : {"x", "\"1,024\"", "2.5", ""}) {
    const Suite suite =
        load_text(replaced(attention_table, "first,2", std::string("first,") + cell));
    EXPECT_TRUE(contains(problem_of(suite.cases.at(0)), "row 2: B: expected a "));
    EXPECT_EQ(problem_of(suite.cases.at(1)), "none");
  }
}

TEST(OtherFormats, AreToldWhatTheyLookLike) {
  EXPECT_TRUE(contains(text_error("a,b,c\n1,[2,3\n"), "a table with the columns"));
  EXPECT_TRUE(contains(text_error("# Notes\n[a link](there)\n"), "looks like plain text"));
  EXPECT_TRUE(
      contains(text_error("```\nrun(set={\"M\": 1}, [x])\n[y](z)\n```\n"), "like Markdown"));
  EXPECT_TRUE(contains(text_error(R"({"weights": 1})"), "a JSON object with the keys"));
  EXPECT_TRUE(contains(text_error("<html></html>"), "kingpost reads its own format"));
}

TEST(Mxfp4Graphs, AreSizedAndDrawnBySet) {
  const auto read = [](const char* name, const char* setting) {
    return load_suite(name, {.settings = {"M=2", "N=3", "K=64", setting}}).cases.at(0);
  };
  EXPECT_EQ(signature(read("linear_mxfp4", "dtype=bf16")),
            "x bf16[2,64], const w u8[3,32], const w_scales u8[3,2] -> y bf16[2,3]");
  EXPECT_TRUE(read("matmul", "dtype=mxfp4").workload ==
              read("matmul_mxfp4", "dist=normal").workload);
  EXPECT_EQ(read("matmul_mxfp4", "dist=student_t").workload.inputs[3].recipe.distribution,
            Distribution::student_t);
  EXPECT_TRUE(contains(problem_of(read("matmul_mxfp4", "dist=cauchy")), "or student_t"));
  EXPECT_TRUE(contains(problem_of(load_suite("matmul_mxfp4", {.settings = {"K=48"}}).cases.at(0)),
                       "a multiple of 32"));
}

}  // namespace
}  // namespace kingpost::testing
