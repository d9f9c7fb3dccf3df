// Each task takes a block of the product, and reads both factors block by block along the depth,
// so that neither is ever held whole.
#include "ops/primitives/matmul.h"

#include "base/shape.h"
#include "ops/reference/mxfp4.h"
#include "ops/reference/product.h"
#include "ops/reference/vectorised.h"

namespace kingpost {
namespace {

constexpr int64_t largest_f64_block = 1024;

/// One operand, as a batch of matrices whose lines run along the depth.
struct MatmulFactor {
  const ReferenceOperand* operand;
  Dims batch_strides;
  int64_t lines;
  bool depth_is_last;

  LineBlock block(const MatmulGeometry& g, int64_t batch, Range range, Range depth) const {
    const int64_t line_step = depth_is_last ? g.depth : 1;
    const int64_t depth_step = depth_is_last ? 1 : lines;
    return {offset_of(batch, g.batch, batch_strides) + range.begin * line_step +
                depth.begin * depth_step,
            range.size(), depth.size(), line_step, depth_step};
  }
};

MatmulFactor matmul_factor(const ReferenceOperand& operand, const Dims& batch, int64_t lines,
                           bool depth_is_last) {
  const Dims& shape = operand.type.shape;
  const int leading = std::max(shape.rank() - 2, 0);
  return {
      &operand,
      broadcast_strides(slice(shape, 0, leading), slice(dense_strides(shape), 0, leading), batch),
      lines, depth_is_last};
}

struct MatmulScratch {
  Lines left, right;
  PackedColumns packed;
  std::vector<double> sums, sigmas;
};

class MatmulReference {
 public:
  MatmulReference(const MatmulGeometry& g, const ReferenceCall& call)
      : g_(g),
        left_(matmul_factor(call.inputs[0], g.batch, g.rows, !g.transpose_a)),
        right_(matmul_factor(call.inputs[1], g.batch, g.columns, g.transpose_b)),
        out_(*call.outputs[0]) {
    if (g.transpose_out) std::swap(left_, right_);
  }

  void run(Parallel& parallel) const {
    // Large blocks read the factors least often. They shrink only to give each thread work.
    const int64_t batches = element_count(g_.batch);
    int64_t side = largest_f64_block;
    const auto blocks = [&] { return ceil_div(left_.lines, side) * ceil_div(right_.lines, side); };
    while (side > 128 && batches * blocks() < int64_t{2} * parallel.threads()) side /= 2;
    const int64_t down = ceil_div(left_.lines, side);
    const int64_t across = ceil_div(right_.lines, side);
    for_each_range<MatmulScratch>(parallel, batches * blocks(), 1, [&](Range task, auto& scratch) {
      const Dims index = unravel(task.begin, {batches, down, across});
      block(index[0], even_part(left_.lines, down, index[1]),
            even_part(right_.lines, across, index[2]), scratch);
    });
  }

 private:
  void block(int64_t batch, Range rows, Range columns, MatmulScratch& s) const {
    const int64_t width = columns.size();
    s.sums.assign(rows.size() * (width + 8), 0);
    const RowsOf sums{s.sums.data(), width + 8};
    std::vector<LineSums> row_sums(rows.size());
    std::vector<LineSums> column_sums(width);
    for (int64_t k = 0; k < g_.depth; k += product_depth) {
      const Range depth{k, std::min(g_.depth, k + product_depth)};
      s.left.load(*left_.operand, left_.block(g_, batch, rows, depth), row_sums.data());
      s.right.load(*right_.operand, right_.block(g_, batch, columns, depth), column_sums.data());
      s.packed.pack(s.right);
      s.packed.multiply_add(s.left.rows(), rows.size(), sums);
    }

    const std::vector<LineNorms> column_norms = norms_of(column_sums, g_.depth);
    s.sigmas.resize(width);
    for (int64_t i = 0; i < rows.size(); ++i) {
      row_sigmas(row_sums[i].norms(g_.depth), column_norms, sums.row(i), s.sigmas.data());
      const int64_t first = (batch * left_.lines + rows.begin + i) * right_.lines + columns.begin;
      out_.write({first, width}, sums.row(i), s.sigmas.data());
    }
  }

  void row_sigmas(LineNorms row, const std::vector<LineNorms>& columns, const double* totals,
                  double* sigmas) const {
    vectorised([=, dot = dot_, error = error_, column = columns.data(), count = columns.size()] {
      for (std::size_t j = 0; j < count; ++j) {
        sigmas[j] = error.sigma(totals[j], DotEstimator::squares(row, column[j]),
                                dot.inherited(row, column[j]));
      }
    });
  }

  const MatmulGeometry& g_;
  MatmulFactor left_, right_;
  const ReferenceTensor& out_;
  DotEstimator dot_{g_.depth};
  SumError error_{g_.depth};
};

double product_scratch(int64_t rows, int64_t columns, int threads) {
  const auto side = static_cast<double>(std::min(std::max(rows, columns), largest_f64_block));
  return threads * side * (8 * side + 40 * product_depth);
}

}  // namespace

void MatmulOp::reference(ReferenceCall& call) const {
  MatmulReference(geometry_, call).run(call.parallel);
  call.terms = geometry_.depth;
}

double MatmulOp::reference_scratch(int threads) const {
  return product_scratch(geometry_.rows, geometry_.columns, threads);
}

void MatmulMxfp4Op::reference(ReferenceCall& call) const {
  const std::vector<ReferenceOperand>& in = call.inputs;
  ReferenceCall decoded{call.parallel,
                        {in[1] ? decoded_mxfp4(in[0], in[1]) : in[0], decoded_mxfp4(in[2], in[3])},
                        call.outputs};
  const MatmulGeometry geometry{
      .rows = rows_, .columns = columns_, .depth = depth_, .transpose_b = true};
  decoded.inputs[0].type.shape = {rows_, depth_};
  MatmulReference(geometry, decoded).run(call.parallel);
  call.terms = depth_;
}

double MatmulMxfp4Op::reference_scratch(int threads) const {
  return product_scratch(rows_, columns_, threads);
}

}  // namespace kingpost
