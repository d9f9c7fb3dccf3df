#include "backends/cuda/matmul/parted.h"

#include <algorithm>
#include <array>

namespace kingpost::cuda {

PartedProduct::PartedProduct(const Gpu& gpu, const LtProblem& problem, bool parts_a,
                             int64_t elements)
    : problem_(problem), parts_a_(parts_a) {
  parting_.params.count = elements;
  parting_.plan(gpu, parting_entry(), grid_over(ceil_div(elements, chunk_size)));
  LtProblem piece = problem;
  piece.depth = (problem.depth - 1) % span + 1;
  products_.emplace_back(gpu.lt(), piece);
  piece.depth = span;
  if (problem.depth > span) products_.emplace_back(gpu.lt(), piece);
}

int PartedProduct::algorithms() const {
  return std::min(products_.front().algorithms(), products_.back().algorithms());
}

void PartedProduct::enqueue(int algorithm, void* a, void* b, void* scratch, void* out) {
  PartingParams& p = parting_.params;
  const auto part = [&](int index) {
    return Line{pointer({scratch, index * part_bytes(p.count)}), DType::bf16};
  };
  p = {{parts_a_ ? a : b}, part(0), part(1), part(2), p.count};
  parting_.launch();

  const std::array shares{1.0F, PartingParams::middle_share, PartingParams::low_share};
  const void* addend = nullptr;
  for (const int index : {2, 1, 0}) {
    (parts_a_ ? a : b) = part(index).data;
    for (int64_t first = 0; first < problem_.depth; first += span) {
      const auto from = [&](void* data, const LtProblem::Factor& factor) {
        return pointer({data, 2 * first * (factor.dense_depth ? 1 : factor.leading)});
      };
      LtProduct& product = first + span >= problem_.depth ? products_.front() : products_.back();
      product.enqueue(algorithm, from(a, problem_.a), from(b, problem_.b), nullptr, addend, out,
                      shares.at(index));
      addend = out;
    }
  }
}

}  // namespace kingpost::cuda
