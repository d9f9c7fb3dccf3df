// The bound for fast mathematics, held from both sides.
#include <gtest/gtest.h>

#include <algorithm>

#include "harness/checking/projection.h"
#include "ops/naive.h"
#include "runtime/thread_pool.h"

namespace kingpost::testing {
namespace {

/// A row-major matrix in f32.
struct Sheet {
  int64_t rows, columns;
  Floats values = Floats(rows * columns);

  float& at(int64_t i, int64_t j) { return values[i * columns + j]; }
  float at(int64_t i, int64_t j) const { return values[i * columns + j]; }

  Sheet quarter(int64_t down, int64_t across) const {
    Sheet part{rows / 2, columns / 2};
    for (int64_t i = 0; i < part.rows * part.columns; ++i) {
      part.values[i] =
          at(down * part.rows + i / part.columns, across * part.columns + i % part.columns);
    }
    return part;
  }
  Sheet plus(const Sheet& other, float sign) const {
    Sheet sum = *this;
    for (std::size_t i = 0; i < values.size(); ++i) sum.values[i] += sign * other.values[i];
    return sum;
  }
  Sheet operator+(const Sheet& other) const { return plus(other, 1); }
  Sheet operator-(const Sheet& other) const { return plus(other, -1); }
};

/// a times the transpose of b.
Sheet sheet_product(const Sheet& a, const Sheet& b) {
  return {a.rows, b.rows, NaiveMatmul{a.rows, b.rows, a.columns}(a.values, b.values)};
}

Sheet strassen_product(const Sheet& a, const Sheet& b, int levels) {
  if (levels == 0) return sheet_product(a, b);
  const auto times = [&](const Sheet& x, const Sheet& y) {
    return strassen_product(x, y, levels - 1);
  };
  const Sheet a11 = a.quarter(0, 0), a12 = a.quarter(0, 1);  // NOLINT(*-isolate-declaration)
  const Sheet a21 = a.quarter(1, 0), a22 = a.quarter(1, 1);  // NOLINT(*-isolate-declaration)
  const Sheet b11 = b.quarter(0, 0), b12 = b.quarter(1, 0);  // NOLINT(*-isolate-declaration)
  const Sheet b21 = b.quarter(0, 1), b22 = b.quarter(1, 1);  // NOLINT(*-isolate-declaration)
  const std::array m{times(a11 + a22, b11 + b22), times(a21 + a22, b11),
                     times(a11, b12 - b22),       times(a22, b21 - b11),
                     times(a11 + a12, b22),       times(a21 - a11, b11 + b12),
                     times(a12 - a22, b21 + b22)};
  const std::array parts{m[0] + m[3] - m[4] + m[6], m[2] + m[4], m[1] + m[3],
                         m[0] - m[1] + m[2] + m[5]};
  Sheet c{a.rows, b.rows};
  const int64_t down = c.rows / 2;
  const int64_t across = c.columns / 2;
  for (int64_t i = 0; i < c.rows; ++i) {
    for (int64_t j = 0; j < c.columns; ++j) {
      c.at(i, j) = parts.at(2 * (i / down) + j / across).at(i % down, j % across);
    }
  }
  return c;
}

Sheet sheet_as(DType dtype, const Sheet& x) {
  return {x.rows, x.columns, all_stored_as(dtype, x.values)};
}

Sheet split_bf16_product(const Sheet& a, const Sheet& b) {
  const Sheet a_high = sheet_as(DType::bf16, a);
  const Sheet b_high = sheet_as(DType::bf16, b);
  return sheet_product(sheet_as(DType::bf16, a - a_high), b_high) +
         sheet_product(a_high, sheet_as(DType::bf16, b - b_high)) + sheet_product(a_high, b_high);
}

struct ProductTrial {
  ProductTrial(int64_t rows, int64_t depth, const Recipe& recipe, std::uint64_t seed = 0)
      : trial(seed),
        left(trial.input({DType::f32, {rows, depth}}, recipe)),
        right(trial.input({DType::f32, {rows, depth}}, recipe)),
        product(matmul(left, right, {.transpose_b = true})),
        a{rows, depth, trial.elements(left)},
        b{rows, depth, trial.elements(right)} {}

  CheckReport check(const Sheet& c, Math math = Math::fast, const AccuracyRule& rule = {}) const {
    return trial.check({c.values}, rule, math);
  }

  Trial trial;
  Value left, right, product;
  Sheet a, b;
};

const std::array normwise_recipes{normal(1), uniform(0, 1), Recipe{Distribution::student_t}};

TEST(NormwiseBound, PassesStrassenAndSplitBf16) {
  for (const int64_t depth : {4, 64, 4096}) {
    for (const Recipe& recipe : normwise_recipes) {
      ProductTrial p(depth > 64 ? 16 : 64, depth, recipe);
      p.trial.output(p.product);
      for (const Sheet& c : {strassen_product(p.a, p.b, 2), split_bf16_product(p.a, p.b)}) {
        EXPECT_LT(p.check(c).worst_share, 0.5) << p.trial.describe();
      }
    }
  }
}

TEST(NormwiseBound, IsNeededBySplitBf16AndLeavesTheSuitesRuleInForce) {
  ProductTrial p(32, 64, normal(1));
  p.trial.output(p.product);
  const Sheet c = split_bf16_product(p.a, p.b);
  EXPECT_FALSE(p.check(c, Math::exact).passed);
  EXPECT_EQ(p.check(c).method, "f64, every element, norm-wise bound");
  EXPECT_TRUE(p.check(c, Math::fast, {.relative_l2 = 2e-5}).passed);
  EXPECT_FALSE(p.check(c, Math::fast, {.relative_l2 = 1e-6}).passed);
  EXPECT_FALSE(p.check(c, Math::fast, {.allclose = AccuracyRule::Allclose{1e-6, 1e-6}}).passed);
}

TEST(NormwiseBound, PassesALoneSumThatIsSmallByChance) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    ProductTrial p(1, 16, normal(1), seed);
    p.trial.output(p.product);
    ASSERT_EQ(p.check(split_bf16_product(p.a, p.b)).message, "");
  }
}

TEST(NormwiseBound, IsCarriedThroughWhatFollowsAProduct) {
  ProductTrial p(48, 64, normal(1.5));
  p.trial.output(softmax(p.product));
  const auto after = [](const Sheet& c) { return Sheet{48, 48, naive_softmax(c.values, 48)}; };
  EXPECT_EQ(p.check(after(split_bf16_product(p.a, p.b))).message, "");
  EXPECT_FALSE(p.check(after(sheet_as(DType::bf16, sheet_product(p.a, p.b)))).passed);
}

TEST(NormwiseBound, LeavesAGraphWithoutProductsItsExactBound) {
  Trial trial;
  const Value x = trial.input({DType::f32, {100}});
  trial.output(add(x, x));
  const Floats off = mapped(trial.elements(x), [](float value) { return 2.00001F * value; });
  EXPECT_FALSE(trial.check({off}, {}, Math::fast).passed);
}

TEST(NormwiseBound, RejectsAWrongElementADroppedTermAndLowPrecision) {
  for (const int64_t depth : {4, 64, 4096}) {
    for (const Recipe& recipe : normwise_recipes) {
      ProductTrial p(16, depth, recipe);
      p.trial.output(p.product);
      SCOPED_TRACE(p.trial.describe());
      const Sheet right = sheet_product(p.a, p.b);
      Sheet spoilt = right;
      spoilt.at(5, 7) += 1e-3F * std::abs(std::ranges::max(right.values));
      EXPECT_EQ(p.check(spoilt).wrong_elements, 1);
      const NaiveMatmul dropping{.rows = 16, .columns = 16, .depth = depth, .dropped = 1};
      EXPECT_FALSE(p.check({16, 16, dropping(p.a.values, p.b.values)}).passed);
      EXPECT_FALSE(p.check(sheet_as(DType::bf16, right)).passed);
      EXPECT_FALSE(p.check({16, 16}).passed);
      if (recipe.distribution == Distribution::uniform) continue;  // Their roundings average out.
      const Sheet as_tf32 = sheet_product(sheet_as(DType::f16, p.a), sheet_as(DType::f16, p.b));
      EXPECT_FALSE(p.check(as_tf32).passed);
    }
  }
}

TEST(NormwiseBound, HoldsForAProductThatIsCheckedByProjection) {
  ProductTrial p(80, 64, normal(1));
  p.trial.output(p.product);
  ThreadPool pool(2);
  const auto check = [&](const Sheet& c, Math math) {
    const ConstView view{c.values.data(), p.product.type()};
    return expect_by_projection(p.trial.graph(), p.trial.sources(), 1, pool, math)
        ->check(std::array{view}, pool);
  };
  Sheet c = split_bf16_product(p.a, p.b);
  EXPECT_EQ(check(c, Math::fast).message, "");
  EXPECT_EQ(check(strassen_product(p.a, p.b, 2), Math::fast).message, "");
  EXPECT_FALSE(check(c, Math::exact).passed);
  EXPECT_FALSE(check(sheet_as(DType::bf16, c), Math::fast).passed);
  c.at(37, 41) += 0.1F;
  EXPECT_EQ(check(c, Math::fast).wrong_elements, 1);
}

/// F(m x m, 3 x 3), on the points 0, 1, -1 and, for m = 4, 2 and -2.
struct WinogradForm {
  Sheet data, filter, result;
};

const std::array winograd_forms{
    WinogradForm{{4, 4, {1, 0, -1, 0, 0, 1, 1, 0, 0, -1, 1, 0, 0, 1, 0, -1}},
                 {4, 3, {1, 0, 0, 0.5F, 0.5F, 0.5F, 0.5F, -0.5F, 0.5F, 0, 0, 1}},
                 {2, 4, {1, 1, 1, 0, 0, 1, -1, -1}}},
    WinogradForm{
        {6, 6, {4, 0,  -5, 0, 1, 0, 0, -4, -4, 1,  1, 0, 0, 4, -4, -1, 1, 0,
                0, -2, -1, 2, 1, 0, 0, 2,  -1, -2, 1, 0, 0, 4, 0,  -5, 0, 1}},
        {6,
         3,
         {1 / 4.F, 0, 0, -1 / 6.F, -1 / 6.F, -1 / 6.F, -1 / 6.F, 1 / 6.F, -1 / 6.F, 1 / 24.F,
          1 / 12.F, 1 / 6.F, 1 / 24.F, -1 / 12.F, 1 / 6.F, 0, 0, 1}},
        {4, 6, {1, 1, 1, 1, 1, 0, 0, 1, -1, 2, -2, 0, 0, 1, 1, 4, 4, 0, 0, 1, -1, 8, -8, 1}}}};

/// t x t^T.
Sheet transformed_by(const Sheet& t, const Sheet& x) {
  return sheet_product(t, sheet_product(t, x));
}

/// Each of the batch is one tile. x is [batch, channels, side, side], and w [channels, outputs, 3,
/// 3].
Floats winograd_tiles(const WinogradForm& form, const Floats& x, const Floats& w,
                      int64_t channels) {
  const int64_t side = form.data.rows;
  const int64_t outputs = std::ssize(w) / 9 / channels;
  std::vector<Sheet> data;
  for (auto at = x.begin(); at != x.end(); at += side * side) {
    data.push_back(transformed_by(form.data, {side, side, Floats(at, at + side * side)}));
  }
  std::vector<Sheet> filters;
  for (auto at = w.begin(); at != w.end(); at += 9) {
    Floats flipped(at, at + 9);
    std::ranges::reverse(flipped);
    filters.push_back(transformed_by(form.filter, {3, 3, flipped}));
  }
  Floats y;
  for (int64_t tile = 0; tile < std::ssize(data) / channels * outputs; ++tile) {
    Sheet sums{side, side};
    for (int64_t c = 0; c < channels; ++c) {
      const Floats& u = data[tile / outputs * channels + c].values;
      const Floats& v = filters[c * outputs + tile % outputs].values;
      for (int64_t i = 0; i < side * side; ++i) sums.values[i] += u[i] * v[i];
    }
    const Floats pixels = transformed_by(form.result, sums).values;
    y.insert(y.end(), pixels.begin(), pixels.end());
  }
  return y;
}

TEST(NormwiseBound, PassesWinogradInTwoDimensions) {
  for (const WinogradForm& form : winograd_forms) {
    for (const int64_t channels : {1, 16, 256}) {
      for (const Recipe& recipe : normwise_recipes) {
        Trial trial;
        const int64_t side = form.data.rows;
        const Value x = trial.input({DType::f32, {8, channels, side, side}}, recipe);
        const Value w = trial.input({DType::f32, {channels, 8, 3, 3}}, recipe);
        trial.output(conv_transpose(x, w, {}, {.pads = {2, 2, 2, 2}}));
        const Floats y = winograd_tiles(form, trial.elements(x), trial.elements(w), channels);
        EXPECT_LT(trial.check({y}, {}, Math::fast).worst_share, 0.5) << trial.describe();
        EXPECT_FALSE(trial.check({all_stored_as(DType::bf16, y)}, {}, Math::fast).passed);
      }
    }
  }
}

}  // namespace
}  // namespace kingpost::testing
