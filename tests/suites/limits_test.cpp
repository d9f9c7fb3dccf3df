// A small file must not stand for a vast amount of memory or work.
#include <fmt/core.h>

#include "suites/suite_files.h"
#include "suites/text.h"

namespace kingpost::testing {
namespace {

std::string repeated(std::string_view piece, std::size_t count) {
  std::string text;
  for (std::size_t i = 0; i < count; ++i) text += piece;
  return text;
}

/// 100 x 100 cases, with more fields for the case and for the suite.
std::string square_sweep(const std::string& fields, const std::string& graph = "relu",
                         const std::string& top = "") {
  std::vector<std::string> sizes;
  for (int size = 1; size <= 100; ++size) sizes.push_back(std::to_string(size));
  return fmt::format(
      R"({{"kingpost_suite": 1, {0} "cases": [{{{1} "graph": "{2}", "sweep": {{"M": [{3}], "N": [{3}]}}}}]}})",
      top, fields, graph, join(sizes));
}

TEST(ReaderLimits, TheLargestSweepIsRead) {
  const std::string label = R"("labels": {"note": ")" + std::string(1000, 'a') + "\"},";
  EXPECT_EQ(load_text(square_sweep(label)).cases.size(), 10'000U);
}

TEST(ReaderLimits, WhatEachCaseWouldCopyIsCounted) {
  const std::string text = '"' + std::string(100'000, 'a') + '"';
  const std::string graph = R"("graphs": {"g": {"values": {"M": 1, "N": 1}, "inputs": [{"name": )" +
                            text +
                            R"(, "shape": ["M", "N"]}], "nodes": [{"op": "relu", "inputs": [)" +
                            text + R"(], "outputs": ["y"]}]}},)";
  for (const std::string& suite : {
           square_sweep(R"("labels": {"note": )" + text + "},"),
           square_sweep(R"("labels": {)" + text + R"(: "a"},)"),
           square_sweep(R"("name": )" + text + ","),
           square_sweep(R"("preset": )" + text + ","),
           square_sweep("", "relu", R"("name": )" + text + ","),
           square_sweep("", "relu", R"("defaults": {"labels": {"note": )" + text + "}},"),
           square_sweep("", "g", graph),
       }) {
    EXPECT_TRUE(contains(text_error(suite), "over the limit of 64.0 MiB"));
  }
}

TEST(ReaderLimits, EachLimitIsNamed) {
  const std::vector<std::pair<std::string, std::string>> files{
      {repeated("{ ", 4'000'000), "100000 brackets"},
      {repeated("[]", 200'000), "100000 brackets"},
      {"[" + repeated("0,", 1'000'000) + "0]", "1000000 values"},
      {std::string(2'000'001, '\n'), "2000000 lines"},
      {R"({"cases": [)" + repeated("{},", 10'000) + "{}]}", "10000 cases"},
      {repeated("mha\n", 100'001), "100000 names"},
      {"mha\n" + std::string(2 << 20, 'a'), "a line is over the limit"},
  };
  for (const auto& [text, limit] : files) EXPECT_TRUE(contains(text_error(text), limit));
}

TEST(ReaderLimits, AValueCannotMultiplyItself) {
  const auto problem = [](const std::string& sizes, const std::string& shape) {
    const Suite suite = load_text(
        R"({"kingpost_suite": 1, "cases": [{"graph": "g"}], "graphs": {"g": {"values": {"a": [)" +
        sizes + R"(1]}, "inputs": [{"name": "x", "shape": [)" + shape +
        R"(1]}], "nodes": [{"op": "relu", "inputs": ["x"], "outputs": ["y"]}]}}})");
    return problem_of(suite.cases.at(0));
  };
  EXPECT_EQ(problem("1,", R"("a",)"), "none");
  EXPECT_TRUE(contains(problem(repeated("1,", 1024), ""), "limit of 1024 numbers"));
  EXPECT_TRUE(contains(problem("1,", repeated(R"("a",)", 100)), "limit of 64 numbers"));
  EXPECT_TRUE(contains(problem("", "\"max(" + repeated("1,", 64) + "1)\","), "64 arguments"));
}

}  // namespace
}  // namespace kingpost::testing
