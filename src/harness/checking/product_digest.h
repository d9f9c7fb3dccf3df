// What one pass over the factors of a large product keeps: enough to check all of its elements.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ops/reference/product.h"

namespace kingpost {

/// Lines that are summed together. A bf16 block of 16 x 16 has so little rounding noise that one
/// wrong element stands out, and its checksum costs 1/256 of the block.
inline constexpr int64_t projected_lines = 16;
/// Rows, and also columns, that are recomputed whole.
inline constexpr int64_t recomputed_lines = 8;

/// A matrix whose lines are the product's rows, or its columns.
struct ProductFactor {
  ReferenceOperand operand;
  int64_t lines = 0;
  int64_t depth = 0;
  bool depth_is_last = true;

  LineBlock block(Range line_range, Range depth_range) const;
  int64_t groups() const { return ceil_div(lines, projected_lines); }
  Range group(int64_t index) const {
    return {index * projected_lines, std::min(lines, (index + 1) * projected_lines)};
  }
};

struct FactorDigest {
  std::vector<double> weights;  ///< For each line, its weight in the sum of its group.
  std::vector<int64_t> chosen;  ///< The lines that are recomputed, in order.
  std::vector<LineNorms> norms;
  /// [lines, recomputed_lines]: each line's products with the other factor's chosen lines.
  std::vector<double> products;
};

struct ProductDigest {
  std::array<FactorDigest, 2> factors;
  /// For each pair of groups, the sum of its block's elements times their lines' weights.
  std::vector<double> checksums;
  std::array<int64_t, 2> checksum_strides{};
};

/// `seed` decides the weights and the chosen lines. The first and last lines are always chosen.
ProductDigest digest_product(const std::array<ProductFactor, 2>& factors, std::uint64_t seed,
                             Parallel& parallel);

/// The most memory that takes.
double product_digest_bytes(int64_t rows, int64_t columns, int threads);

}  // namespace kingpost
