// Weighted sums commute with the product: u'(A B')v = (u'A)(v'B)'. So each group of lines is summed
// into one, and the checksums are the product of the two summed factors. The depth is taken in
// slabs. In each, the factor with fewer lines is summed and packed whole, and then strips of the
// other are summed and multiplied by it, so each element of either is read once.
#include "harness/checking/product_digest.h"

#include <numeric>
#include <random>
#include <set>

#include "ops/reference/vectorised.h"

namespace kingpost {
namespace {

/// A group's lines of this length stay in the second-level cache.
constexpr int64_t deepest_slab = 2048;
/// The summed factor that is held whole has about this many elements at most.
constexpr int64_t most_held_sums = int64_t{4} << 20;
/// Enough groups to repay a pass over the packed factor.
constexpr int64_t most_strip_groups = 96;

/// The weights of a group differ, so that exchanged lines show, but are all near 1 in magnitude, so
/// that no element counts for little.
std::vector<double> draw_line_weights(int64_t lines, std::mt19937_64& random) {
  std::array<double, projected_lines> magnitudes{};
  for (int i = 0; i < projected_lines; ++i) magnitudes[i] = 1 + 0.5 * i / projected_lines;
  std::vector<double> weights(lines);
  for (int64_t first = 0; first < lines; first += projected_lines) {
    const std::uint64_t bits = random();
    const std::uint64_t order = bits >> projected_lines;
    for (int64_t i = 0; i < std::min(projected_lines, lines - first); ++i) {
      const double magnitude = magnitudes[(i * (order | 1) + (order >> 8)) % projected_lines];
      weights[first + i] = (bits >> i & 1) != 0 ? -magnitude : magnitude;
    }
  }
  return weights;
}

std::vector<int64_t> choose_lines(int64_t lines, std::mt19937_64& random) {
  std::set<int64_t> chosen{0, lines - 1};
  while (std::ssize(chosen) < std::min(lines, recomputed_lines)) {
    chosen.insert(static_cast<int64_t>(random() % lines));
  }
  return {chosen.begin(), chosen.end()};
}

struct StripScratch {
  Lines lines;
  std::vector<double> sums;
};

class FactorPass {
 public:
  FactorPass(const ProductFactor& factor, FactorDigest& digest, std::mt19937_64& random)
      : factor_(factor), digest_(digest), line_sums_(factor.lines) {
    digest.weights = draw_line_weights(factor.lines, random);
    digest.chosen = choose_lines(factor.lines, random);
    digest.products.resize(factor.lines * recomputed_lines);
  }

  int64_t groups() const { return factor_.groups(); }

  /// Makes the chosen lines ready for the other factor's `sum_group`.
  void pack_chosen(Range slab) {
    const auto count = std::ssize(digest_.chosen);
    chosen_values_.resize(count * slab.size());
    const RowsOf rows{chosen_values_.data(), slab.size()};
    for (int64_t i = 0; i < count; ++i) {
      const LineBlock line = factor_.block({digest_.chosen[i], digest_.chosen[i] + 1}, slab);
      factor_.operand.read({line.first, line.depth, line.depth_step}, rows.row(i), nullptr);
    }
    chosen_.pack(rows, count, slab.size());
  }

  /// Writes the weighted sum of a group's lines, and multiplies each by the other's chosen lines.
  void sum_group(int64_t index, Range slab, const FactorPass& other, Lines& lines, double* sum) {
    const Range group = factor_.group(index);
    lines.load(factor_.operand, factor_.block(group, slab), &line_sums_[group.begin]);
    other.chosen_.multiply_add(
        lines.rows(), group.size(),
        {&digest_.products[group.begin * recomputed_lines], recomputed_lines});
    std::fill_n(sum, slab.size(), 0.0);
    for (int64_t i = 0; i < group.size(); ++i) {
      vectorised([=, line = lines.rows().row(i), weight = digest_.weights[group.begin + i]] {
        for (int64_t k = 0; k < slab.size(); ++k) sum[k] += weight * line[k];
      });
    }
  }

  void finish() { digest_.norms = norms_of(line_sums_, factor_.depth); }

 private:
  const ProductFactor& factor_;
  FactorDigest& digest_;
  std::vector<LineSums> line_sums_;
  std::vector<double> chosen_values_;
  PackedColumns chosen_;
};

class DigestPass {
 public:
  DigestPass(FactorPass& held, FactorPass& streamed, RowsOf checksums, Parallel& parallel)
      : held_(held),
        streamed_(streamed),
        checksums_(checksums),
        parallel_(parallel),
        scratch_(parallel.threads()) {}

  void run(int64_t depth) {
    const int64_t fitting = most_held_sums / held_.groups() / product_depth * product_depth;
    const int64_t step = std::clamp(fitting, product_depth, deepest_slab);
    stride_ = std::min(step, depth) + 8;  // Keeps lines out of one cache set.
    held_sums_.resize(held_.groups() * stride_);
    for (int64_t k = 0; k < depth; k += step) {
      const Range slab{k, std::min(depth, k + step)};
      parallel_.for_each(2, [&](int64_t side, int /*thread*/) {
        (side == 0 ? held_ : streamed_).pack_chosen(slab);
      });
      hold(slab);
      stream(slab);
    }
  }

 private:
  void hold(Range slab) {
    parallel_.for_each(held_.groups(), [&](int64_t group, int thread) {
      held_.sum_group(group, slab, streamed_, scratch_[thread].lines, &held_sums_[group * stride_]);
    });
    packed_.resize(ceil_div(slab.size(), product_depth));
    parallel_.for_each(std::ssize(packed_), [&](int64_t piece, int /*thread*/) {
      const int64_t k = piece * product_depth;
      packed_[piece].pack({&held_sums_[k], stride_}, held_.groups(),
                          std::min(product_depth, slab.size() - k));
    });
  }

  void stream(Range slab) {
    const int64_t groups = streamed_.groups();
    const int64_t strips = round_up(ceil_div(groups, most_strip_groups), parallel_.threads());
    parallel_.for_each(std::min(strips, groups), [&](int64_t index, int thread) {
      const Range strip = even_part(groups, strips, index);
      StripScratch& scratch = scratch_[thread];
      scratch.sums.resize(strip.size() * stride_);
      for (int64_t i = 0; i < strip.size(); ++i) {
        streamed_.sum_group(strip.begin + i, slab, held_, scratch.lines,
                            &scratch.sums[i * stride_]);
      }
      for (int64_t piece = 0; piece < std::ssize(packed_); ++piece) {
        packed_[piece].multiply_add({&scratch.sums[piece * product_depth], stride_}, strip.size(),
                                    {checksums_.row(strip.begin), checksums_.stride});
      }
    });
  }

  FactorPass& held_;
  FactorPass& streamed_;
  RowsOf checksums_;
  Parallel& parallel_;
  std::vector<StripScratch> scratch_;
  int64_t stride_ = 0;
  std::vector<double> held_sums_;
  std::vector<PackedColumns> packed_;
};

}  // namespace

LineBlock ProductFactor::block(Range line_range, Range depth_range) const {
  const int64_t line_step = depth_is_last ? depth : 1;
  const int64_t depth_step = depth_is_last ? 1 : lines;
  return {line_range.begin * line_step + depth_range.begin * depth_step, line_range.size(),
          depth_range.size(), line_step, depth_step};
}

ProductDigest digest_product(const std::array<ProductFactor, 2>& factors, std::uint64_t seed,
                             Parallel& parallel) {
  std::mt19937_64 random(seed);
  ProductDigest digest;
  const std::size_t fewer = factors[0].lines < factors[1].lines ? 0 : 1;
  FactorPass held(factors[fewer], digest.factors[fewer], random);
  FactorPass streamed(factors[1 - fewer], digest.factors[1 - fewer], random);
  digest.checksums.resize(held.groups() * streamed.groups());
  digest.checksum_strides[fewer] = 1;
  digest.checksum_strides[1 - fewer] = held.groups();
  DigestPass(held, streamed, {digest.checksums.data(), held.groups()}, parallel)
      .run(factors[0].depth);
  held.finish();
  streamed.finish();
  return digest;
}

double product_digest_bytes(int64_t rows, int64_t columns, int threads) {
  constexpr double per_line = sizeof(LineSums) + sizeof(LineNorms) + 8 * (recomputed_lines + 1);
  constexpr double per_thread = 8 * deepest_slab * (most_strip_groups + 2 * projected_lines);
  const auto fewer = static_cast<double>(std::min(rows, columns));
  const auto more = static_cast<double>(std::max(rows, columns));
  const double held = std::max<double>(most_held_sums, fewer / projected_lines * product_depth);
  return 8 * (fewer / projected_lines) * (more / projected_lines) + per_line * (fewer + more) +
         2 * 8 * held + threads * per_thread;
}

}  // namespace kingpost
