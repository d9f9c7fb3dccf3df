// Some rows and columns are compared element by element. Then each block of the output is summed
// with random weights, and compared with the checksum that the factors give. A block that is off by
// more than rounding usually explains is only a suspect: it is recomputed, and its elements are
// held to the ordinary bound. So the threshold can be tight, and still fail no honest kernel.
#include "harness/checking/projection.h"

#include <atomic>
#include <numeric>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "harness/checking/normwise.h"
#include "harness/checking/product_digest.h"
#include "harness/checking/tally.h"
#include "harness/dumps/npy.h"
#include "ops/primitives/matmul.h"
#include "ops/reference/mxfp4.h"
#include "ops/reference/vectorised.h"
#include "runtime/machine.h"

namespace kingpost {
namespace {

/// A checksum this many standard deviations off makes its block a suspect.
constexpr double suspect_sigmas = 5;
/// The root mean square of a rounding error over its bound, for values spread over many binades.
constexpr double usual_rounding = 0.45;
/// Suspects are no longer recomputed once this many have proved wrong.
constexpr int most_wrong_blocks = 64;

/// The only node of a graph, if it is one product whose result is the only output.
std::optional<MatmulGeometry> plain_product_of(const GraphData& graph) {
  if (graph.nodes.size() != 1 || graph.outputs.size() != 1 ||
      graph.outputs[0].value != graph.nodes[0].outputs[0]) {
    return std::nullopt;
  }
  const Op* op = graph.nodes[0].op.get();
  if (op->flops() == 0) return std::nullopt;
  if (const auto* product = dynamic_cast<const MatmulMxfp4Op*>(op)) {
    return MatmulGeometry{{}, product->rows(), product->columns(), product->depth(), false, true};
  }
  const auto* product = dynamic_cast<const MatmulOp*>(op);
  if (product == nullptr || element_count(product->geometry().batch) != 1) return std::nullopt;
  return product->geometry();
}

MatmulGeometry required_product(const GraphData& graph) {
  const std::optional<MatmulGeometry> geometry = plain_product_of(graph);
  if (!geometry) reject("only a plain product can be checked by projection");
  return *geometry;
}

/// The norms of a group's weighted lines, as if they were one.
std::vector<LineNorms> weighted_group_norms(const FactorDigest& digest) {
  std::vector<LineNorms> groups(ceil_div(std::ssize(digest.norms), projected_lines));
  for (std::size_t line = 0; line < digest.norms.size(); ++line) {
    const double square = digest.weights[line] * digest.weights[line];
    SquareNorms& group = groups[line / projected_lines].values;
    group.level += square * digest.norms[line].values.level;
    group.spread += square * digest.norms[line].values.spread;
  }
  return groups;
}

/// That of the product's elements, from the rows and columns that were recomputed.
double sampled_mean_square(const ProductDigest& digest) {
  double sum = 0;
  std::size_t count = 0;
  for (const std::size_t side : {0, 1}) {
    const FactorDigest& factor = digest.factors[side];
    for (std::size_t line = 0; line < factor.norms.size(); ++line) {
      for (std::size_t i = 0; i < digest.factors[1 - side].chosen.size(); ++i, ++count) {
        const double value = factor.products[line * recomputed_lines + i];
        sum += std::isfinite(value) ? value * value : 0;
      }
    }
  }
  return sum / static_cast<double>(count);
}

class ProjectedExpectation final : public Expectation {
 public:
  ProjectedExpectation(const GraphData& graph, const std::vector<SourcePtr>& inputs,
                       std::uint64_t seed, Parallel& parallel, Math math)
      : math_(math),
        name_(graph.outputs[0].name),
        type_(graph.values[graph.outputs[0].value].type),
        allowance_{precision_of(type_.dtype)},
        error_(required_product(graph).depth) {
    find_factors(graph, inputs);
    digest_ = digest_product(factors_, seed, parallel);
    group_norms_ = {weighted_group_norms(digest_.factors[0]),
                    weighted_group_norms(digest_.factors[1])};
    if (math == Math::fast) normwise_ = {factors_[0].depth, sampled_mean_square(digest_)};
  }

  CheckReport check(std::span<const ConstView> outputs, Parallel& parallel) const override {
    if (outputs.size() != 1 || outputs[0].type != type_ ||
        !is_dense(type_.shape, outputs[0].strides)) {
      reject("the checker needs {} alone, as a dense {}", name_, to_string(type_));
    }
    const auto* got = static_cast<const std::byte*>(outputs[0].data);
    std::vector<Tally> tallies(parallel.threads(), Tally(type_.shape));
    check_chosen_lines(got, tallies, parallel);
    check_blocks(got, tallies, parallel);
    Tally tally(type_.shape);
    for (const Tally& part : tallies) tally.merge(part);

    const int64_t wrong = tally.mismatches.count();
    return {wrong == 0,
            method_under(
                math_, fmt::format("random projections of {0}x{0} blocks, and f64 rows and columns",
                                   projected_lines)),
            tally.relative_error(),
            tally.worst_share,
            wrong,
            wrong == 0 ? "" : fmt::format("{}: at least {}", name_, tally.mismatches.describe()),
            wrong == 0 ? std::nullopt : std::optional(tally.mismatches.fields(name_))};
  }

  bool finite() const override {
    return std::ranges::all_of(digest_.checksums, [](double sum) { return std::isfinite(sum); });
  }

  bool admits_zeros() const override {
    return std::sqrt(sampled_mean_square(digest_)) <= allowance_.by_bound(0, least_sigma);
  }

  void dump(const std::filesystem::path& folder) const override {
    const std::vector<int64_t>& rows = digest_.factors[0].chosen;
    std::vector<double> values(columns());
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      for (int64_t j = 0; j < columns(); ++j) {
        values[j] = digest_.factors[1].products[j * recomputed_lines + i];
      }
      write_npy(folder / fmt::format("{}.row{}.wanted.npy", npy_stem(name_), rows[i]), {columns()},
                values.data());
    }
  }

 private:
  /// Elements that are compared together.
  struct Batch {
    std::array<double, reference_chunk> got, wanted;
    std::array<float, reference_chunk> sigmas;
  };

  struct BlockScratch {
    std::array<double, reference_chunk> sums, squares;
    Batch batch;
    std::array<Lines, 2> lines;
    PackedColumns packed;
  };

  int64_t columns() const { return factors_[1].lines; }

  void find_factors(const GraphData& graph, const std::vector<SourcePtr>& inputs) {
    for (const GraphData::ValueInfo& value : graph.values) sources_.push_back(value.constant);
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) sources_[graph.inputs[i]] = inputs.at(i);
    for (const int value : graph.nodes[0].inputs) {
      operands_.push_back(value < 0
                              ? ReferenceOperand{}
                              : ReferenceOperand{graph.values[value].type, sources_[value].get()});
    }
    const bool has_scales = operands_.size() == 4;
    const auto operand = [&](std::size_t side) {
      if (!has_scales) return operands_[side];
      const ReferenceOperand& scales = operands_[2 * side + 1];
      return scales ? decoded_mxfp4(operands_[2 * side], scales) : operands_[2 * side];
    };
    const MatmulGeometry g = required_product(graph);
    factors_ = {{{operand(0), g.rows, g.depth, !g.transpose_a},
                 {operand(1), g.columns, g.depth, g.transpose_b}}};
    if (g.transpose_out) std::swap(factors_[0], factors_[1]);
  }

  void read_output(const std::byte* got, ElementRun run, double* values) const {
    const int64_t size = element_size(type_.dtype);
    if (run.step == 1) return widen_to_f64(got + run.first * size, type_.dtype, run.count, values);
    std::array<std::byte, reference_chunk * sizeof(float)> gathered;  // NOLINT(*-member-init)
    for (int64_t i = 0; i < run.count; ++i) {
      std::copy_n(got + (run.first + i * run.step) * size, size, &gathered[i * size]);
    }
    widen_to_f64(gathered.data(), type_.dtype, run.count, values);
  }

  /// Compares `batch.wanted` with the elements where one line meets a range of the other side's.
  void compare(const std::byte* got, std::size_t side, int64_t line, Range others, Batch& batch,
               Tally& tally) const {
    const ElementRun run =
        side == 0 ? ElementRun{line * columns() + others.begin, others.size()}
                  : ElementRun{others.begin * columns() + line, others.size(), columns()};
    read_output(got, run, batch.got.data());
    const LineNorms own = digest_.factors[side].norms[line];
    const LineNorms* norms = &digest_.factors[1 - side].norms[others.begin];
    vectorised([&, error = error_, normwise = normwise_] {
      for (int64_t i = 0; i < run.count; ++i) {
        const double sigma = error.sigma(batch.wanted[i], DotEstimator::squares(own, norms[i]), 0);
        batch.sigmas[i] = settled_sigma(batch.wanted[i], normwise.widened(batch.wanted[i], sigma));
      }
    });
    tally.add({run, batch.got.data(), batch.wanted.data(), batch.sigmas.data()}, allowance_);
  }

  /// Calls `visit` with each stretch of `range` that has none of a side's chosen lines. That way no
  /// element is counted twice.
  template <class Visit>
  void between_chosen(std::size_t side, Range range, const Visit& visit) const {
    for (const int64_t line : digest_.factors[side].chosen) {
      if (line < range.begin || line >= range.end) continue;
      if (line > range.begin) visit(Range{range.begin, line});
      range.begin = line + 1;
    }
    if (range.size() > 0) visit(range);
  }

  void check_chosen_lines(const std::byte* got, std::vector<Tally>& tallies,
                          Parallel& parallel) const {
    for (const std::size_t side : {0, 1}) {
      const std::vector<int64_t>& chosen = digest_.factors[side].chosen;
      const std::vector<double>& products = digest_.factors[1 - side].products;
      const int64_t length = factors_[1 - side].lines;
      parallel.for_each(ceil_div(length, reference_chunk), [&](int64_t chunk, int thread) {
        Batch batch;  // NOLINT(*-member-init): what is read is written first.
        const auto check_part = [&](Range part) {
          for (int64_t i = 0; i < std::ssize(chosen); ++i) {
            for (int64_t j = part.begin; j < part.end; ++j) {
              batch.wanted[j - part.begin] = products[j * recomputed_lines + i];
            }
            compare(got, side, chosen[i], part, batch, tallies[thread]);
          }
        };
        const Range range{chunk * reference_chunk, std::min(length, (chunk + 1) * reference_chunk)};
        if (side == 0) {
          check_part(range);
        } else {
          between_chosen(0, range, check_part);
        }
      });
    }
  }

  void check_blocks(const std::byte* got, std::vector<Tally>& tallies, Parallel& parallel) const {
    const int64_t chunks = ceil_div(columns(), reference_chunk);
    const int64_t count = factors_[0].groups() * chunks;
    const int64_t shares = std::min<int64_t>(count, int64_t{64} * parallel.threads());
    std::vector<BlockScratch> scratch(parallel.threads());
    std::atomic<int> wrong_blocks = 0;
    parallel.for_each(shares, [&](int64_t share, int thread) {
      const Range items = even_part(count, shares, share);
      BlockScratch& s = scratch[thread];
      for (int64_t item = items.begin; item < items.end; ++item) {
        const int64_t down = item / chunks;
        const int64_t first = item % chunks * reference_chunk;
        const Range range{first, std::min(columns(), first + reference_chunk)};
        sum_rows(got, factors_[0].group(down), range, s);
        for (int64_t j = range.begin; j < range.end; j += projected_lines) {
          if (wrong_blocks >= most_wrong_blocks) return;
          const int64_t across = j / projected_lines;
          if (fits_checksum(down, across, &s.sums[j - first], &s.squares[j - first])) continue;
          const int64_t before = tallies[thread].mismatches.count();
          recompute(got, factors_[0].group(down), factors_[1].group(across), s, tallies[thread]);
          wrong_blocks += tallies[thread].mismatches.count() > before ? 1 : 0;
        }
      }
    });
  }

  /// For each column, the sum of the rows' weighted elements, and of the squares of those.
  void sum_rows(const std::byte* got, Range rows, Range range, BlockScratch& s) const {
    s.sums.fill(0);
    s.squares.fill(0);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      read_output(got, {row * columns() + range.begin, range.size()}, s.batch.got.data());
      vectorised([&s, count = range.size(), weight = digest_.factors[0].weights[row]] {
        for (int64_t j = 0; j < count; ++j) {
          const double term = weight * s.batch.got[j];
          s.sums[j] += term;
          s.squares[j] += term * term;
        }
      });
    }
  }

  bool fits_checksum(int64_t down, int64_t across, const double* sums,
                     const double* squares) const {
    const Range group = factors_[1].group(across);
    const double* weights = &digest_.factors[1].weights[group.begin];
    double sum = 0;
    double square = 0;
#pragma omp simd reduction(+ : sum, square)
    for (int64_t j = 0; j < group.size(); ++j) {
      sum += weights[j] * sums[j];
      square += weights[j] * weights[j] * squares[j];
    }
    const double norm = std::sqrt(square);
    const double summing = normwise_.widened(
        norm, error_.sigma(
                  norm, DotEstimator::squares(group_norms_[0][down], group_norms_[1][across]), 0));
    const double storing = usual_rounding * allowance_.precision.rounding(norm);
    const double off = sum - digest_.checksums[down * digest_.checksum_strides[0] +
                                               across * digest_.checksum_strides[1]];
    return norm < infinite &&
           off * off <= suspect_sigmas * suspect_sigmas * (summing * summing + storing * storing);
  }

  void recompute(const std::byte* got, Range rows, Range range, BlockScratch& s,
                 Tally& tally) const {
    std::array<double, projected_lines * projected_lines> values{};
    std::array<LineSums, projected_lines> unused{};
    const RowsOf block{values.data(), projected_lines};
    for (int64_t k = 0; k < factors_[0].depth; k += product_depth) {
      const Range depth{k, std::min(factors_[0].depth, k + product_depth)};
      s.lines[0].load(factors_[0].operand, factors_[0].block(rows, depth), unused.data());
      s.lines[1].load(factors_[1].operand, factors_[1].block(range, depth), unused.data());
      s.packed.pack(s.lines[1]);
      s.packed.multiply_add(s.lines[0].rows(), rows.size(), block);
    }
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      if (std::ranges::binary_search(digest_.factors[0].chosen, row)) continue;
      between_chosen(1, range, [&](Range part) {
        std::copy_n(block.row(row - rows.begin) + part.begin - range.begin, part.size(),
                    s.batch.wanted.begin());
        compare(got, 0, row, part, s.batch, tally);
      });
    }
  }

  Math math_;
  std::string name_;
  TensorType type_;
  Allowance allowance_;
  SumError error_;
  NormwiseError normwise_;
  std::vector<SourcePtr> sources_;
  std::vector<ReferenceOperand> operands_;
  std::array<ProductFactor, 2> factors_;
  ProductDigest digest_;
  std::array<std::vector<LineNorms>, 2> group_norms_;
};

}  // namespace

bool needs_projection(const Graph& graph) {
  // The f64 reference is a few times slower than an f32 kernel, and twenty times an int8 one.
  constexpr int64_t most_float_flops = 1'000'000'000'000;
  constexpr int64_t most_int8_flops = 10'000'000'000;
  constexpr int64_t most_elements = (int64_t{640} << 20) / ReferenceTensor::bytes_per_element;
  const GraphData& data = Access::data(graph);
  const std::optional<MatmulGeometry> g = plain_product_of(data);
  if (!g) return false;
  const Op& op = *data.nodes[0].op;
  return g->rows * g->columns > most_elements ||
         op.flops() > (op.arithmetic() == Arithmetic::int8 ? most_int8_flops : most_float_flops);
}

std::unique_ptr<Expectation> expect_by_projection(const Graph& graph,
                                                  const std::vector<SourcePtr>& inputs,
                                                  std::uint64_t seed, Parallel& parallel,
                                                  Math math) {
  required_product(Access::data(graph));
  return std::make_unique<ProjectedExpectation>(Access::data(graph), inputs, seed, parallel, math);
}

int64_t projection_bytes(const Graph& graph) {
  const MatmulGeometry g = required_product(Access::data(graph));
  return static_cast<int64_t>(
      std::min(product_digest_bytes(g.rows, g.columns, usable_threads()), 0x1p61));
}

}  // namespace kingpost
