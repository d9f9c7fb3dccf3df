#include "harness/checking/checker.h"

#include <gtest/gtest.h>

#include <cmath>
#include <fstream>

#include "harness/checking/evaluation.h"
#include "harness/dumps/npy.h"
#include "runtime/thread_pool.h"
#include "support/paths.h"
#include "support/trial.h"

namespace kingpost::testing {
namespace {

/// The report on a [3,20,30] tensor of ones that has `wrong` wherever `where(slice, row, column)`.
std::string report_on_pattern(bool (*where)(int, int, int), float wrong = 2) {
  Trial trial;
  trial.output(relu(trial.literal({DType::f32, {3, 20, 30}}, Floats(1800, 1))));
  Floats got(1800);
  for (int i = 0; i < 1800; ++i) got[i] = where(i / 600, i / 30 % 20, i % 30) ? wrong : 1;
  return trial.check({got}).message;
}

void expect_says(const std::string& message, std::string_view words) {
  EXPECT_NE(message.find(words), std::string::npos) << message << "\nshould say: " << words;
}

TEST(Checker, ReportsTheCountTheWorstElementAndThePattern) {
  EXPECT_EQ(report_on_pattern([](int, int, int c) { return c == 29; }),
            "y0: 60 of 1800 elements are wrong (only in the last column). "
            "The worst is at [0,0,29]: got 2, wanted 1 within 0");
  expect_says(report_on_pattern([](int, int r, int) { return r == 4; }), "(only in one row (4))");
  expect_says(report_on_pattern([](int, int r, int) { return r == 4 || r == 9; }), "rows 4 and 9");
  expect_says(report_on_pattern([](int, int, int c) { return c >= 24; }), "columns 24 to 29");
  expect_says(report_on_pattern([](int s, int, int) { return s == 2; }), "last slice of axis 0");
  expect_says(report_on_pattern([](int s, int r, int c) { return s + r + c == 0; }), "one element");
  expect_says(report_on_pattern([](int, int r, int c) { return (r + c) % 7 == 0; }), "scattered");
  expect_says(report_on_pattern([](int, int, int) { return true; }, 0), "(everywhere; all zero)");
  expect_says(report_on_pattern([](int, int r, int) { return r == 19; }, NAN),
              "last row; NaN, as if never written");
}

TEST(Checker, NanAndInfinityMustMatch) {
  Trial trial;
  const Value x = trial.literal({DType::f16, {4}}, {NAN, -INFINITY, 60000, 1});
  trial.output(add(x, x));
  EXPECT_FALSE(trial.expectation()->finite());
  EXPECT_EQ(trial.check({{NAN, -INFINITY, INFINITY, 2}}).message, "");
  EXPECT_EQ(trial.check({{0, INFINITY, -INFINITY, INFINITY}}).wrong_elements, 4);
  EXPECT_EQ(trial.check({{INFINITY, NAN, 65504, NAN}}).wrong_elements, 4);
}

TEST(Checker, TheSuitesRuleMustHoldToo) {
  Trial trial;
  trial.output(sigmoid(trial.literal({DType::f32, {2}}, {0, 0})));
  const Floats close{0.5F, 0.5F + 0x1p-23F};
  EXPECT_TRUE(trial.check({close}, {1e-6, AccuracyRule::Allclose{1e-6, 0}}).passed);
  expect_says(trial.check({close}, {.relative_l2 = 1e-7}).message, "the suite allows 1e-07");
  expect_says(trial.check({close}, {.allclose = AccuracyRule::Allclose{1e-7, 1e-8}}).message,
              "allclose");
  EXPECT_FALSE(trial.check({{0.5F, 0.501F}}, {1, AccuracyRule::Allclose{1, 1}}).passed);
}

TEST(Checker, CountsMemoryByLifetimeAndNeverHoldsWeights) {
  Trial trial;
  Value x = trial.input({DType::f32, {4096, 32768}});
  for (int layer = 0; layer < 8; ++layer) {
    x = relu(matmul(x, trial.input({DType::f32, {32768, 32768}}, {}, true)));
  }
  trial.output(x);
  const int64_t activation = int64_t{4096} * 32768 * 12;
  EXPECT_GE(evaluation_bytes(trial.graph()), 2 * activation);
  EXPECT_LT(evaluation_bytes(trial.graph()),
            2 * activation + ThreadPool().threads() * (int64_t{32} << 20));
}

TEST(Npy, HasNumPysLayout) {
  const TemporaryFolder folder;
  const auto read = [&](const char* name) {
    std::ifstream file(folder.path() / name, std::ios::binary);
    return std::string(std::istreambuf_iterator<char>(file), {});
  };
  Trial trial;
  trial.output(trial.literal({DType::bf16, {1, 2}}, {1, -2}));
  write_npy(folder.path() / "x.npy", *trial.sources()[0]);
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2, ), }";
  header.resize(117, ' ');
  EXPECT_EQ(read("x.npy"), std::string("\x93NUMPY\1\0\x76\0", 10) + header +
                               std::string("\n\0\0\x80\x3f\0\0\0\xc0", 9));

  trial.expectation()->dump(folder.path());
  expect_says(read("y0.wanted.npy"), "'<f8'");
  EXPECT_EQ(read("y0.wanted.npy").size(), 128U + 16);
  EXPECT_THROW(write_npy(folder.path() / "absent" / "x.npy", *trial.sources()[0]), Error);
}

}  // namespace
}  // namespace kingpost::testing
