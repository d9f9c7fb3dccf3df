#include "harness/checking/normwise.h"

#include <numeric>

#include "base/shape.h"
#include "ops/model_parts/attention.h"
#include "ops/primitives/conv.h"
#include "ops/primitives/matmul.h"

namespace kingpost {
namespace {

constexpr int64_t normwise_piece = 1 << 14;

/// An element that is not finite counts as zero.
double finite_mean_square(const ReferenceOperand& tensor, Parallel& parallel) {
  const int64_t count = element_count(tensor.type.shape);
  std::vector<double> sums(ceil_div(count, normwise_piece));
  for_each_range<std::vector<double>>(
      parallel, count, normwise_piece, [&](Range piece, auto& read) {
        read.resize(piece.size());
        tensor.read({piece.begin, piece.size()}, read.data(), nullptr);
        double sum = 0;
        for (const double value : read) sum += std::isfinite(value) ? value * value : 0;
        sums[piece.begin / normwise_piece] = sum;
      });
  return std::reduce(sums.begin(), sums.end()) / static_cast<double>(std::max<int64_t>(count, 1));
}

}  // namespace

void allow_inexact_methods(const Op& op, const ReferenceCall& call) {
  const bool has_two_factors = dynamic_cast<const MatmulOp*>(&op) != nullptr ||
                               dynamic_cast<const ConvolutionOp*>(&op) != nullptr;
  if (!has_two_factors && dynamic_cast<const AttentionOp*>(&op) == nullptr) return;
  const ReferenceTensor& product = *call.outputs.front();
  const TensorType& type = op.outputs().front();
  const int64_t count = element_count(type.shape);
  double mean_square = finite_mean_square({type, nullptr, &product}, call.parallel);

  // A few sums may all come out small by chance, which makes their errors no smaller.
  constexpr int64_t few_elements = 256;
  if (has_two_factors && count < few_elements) {
    mean_square = std::max(mean_square, static_cast<double>(call.terms) *
                                            finite_mean_square(call.inputs[0], call.parallel) *
                                            finite_mean_square(call.inputs[1], call.parallel));
  }

  const NormwiseError error(call.terms, mean_square);
  const double* values = product.values();
  float* sigmas = product.sigmas();
  for_each_range<char>(call.parallel, count, normwise_piece, [&](Range piece, char& /*scratch*/) {
    for (int64_t i = piece.begin; i < piece.end; ++i) {
      sigmas[i] = settled_sigma(values[i], error.widened(values[i], sigmas[i]));
    }
  });
}

}  // namespace kingpost
