// A product of f32 with bf16 on the tensor cores, which loses nothing.
//
// The f32 factor is cut into three bf16 parts, and cuBLASLt adds up their products, smallest first.
// The other factor stays where it is. Tensor cores round towards zero, which shrinks a long sum, so
// each call takes one span of the depth.
#pragma once

#include "backends/cuda/device/pointwise.h"
#include "backends/cuda/lt.h"

namespace kingpost::cuda {

class PartedProduct {
 public:
  static int64_t scratch_bytes(int64_t elements) { return 3 * part_bytes(elements); }

  /// `problem` is in bf16, with f32 sums. Its f32 factor is dense, with so many elements in all.
  PartedProduct(const Gpu& gpu, const LtProblem& problem, bool parts_a, int64_t elements);

  int algorithms() const;
  void enqueue(int algorithm, void* a, void* b, void* scratch, void* out);

 private:
  static constexpr int64_t span = 1024;
  static int64_t part_bytes(int64_t elements) { return round_up(2 * elements, address_alignment); }

  LtProblem problem_;
  bool parts_a_;
  Launcher<PartingParams> parting_;
  /// For the last span, and then for a whole one if there are more.
  std::vector<LtProduct> products_;
};

}  // namespace kingpost::cuda
