// Products by cuBLASLt, described in row-major terms.
#pragma once

#include <vector>

#include "backends/cuda/gpu.h"
#include "backends/cuda/platform.h"

namespace kingpost::cuda {

/// A context's handle, with the workspace that its products take turns in.
class Lt {
 public:
  explicit Lt(const Gpu& gpu);

 private:
  friend class LtProduct;
  void check(cublasStatus_t status, std::string_view what) const;

  LtApi api_;
  const Gpu& gpu_;
  int64_t workspace_bytes_;
  std::unique_ptr<Buffer> workspace_;
  std::shared_ptr<cublasLtContext> handle_;
};

/// out[batch, a.lines, b.lines] = relu(gain a b^T + bias + addend), with dense `out` and `addend`,
/// and a bias for each of b's lines. Every address is aligned to `address_alignment`.
struct LtProblem {
  struct Factor {
    int64_t lines = 0;
    /// Whether a line's elements are neighbours; otherwise the lines are.
    bool dense_depth = true;
    /// The stride of the other axis.
    int64_t leading = 0;
    int64_t batch_stride = 0;
  };

  /// Of both factors. `u8` stands for int8, whose `out` is i32.
  DType dtype = DType::f32;
  /// f32, or `dtype`. It must be `dtype` if there is a bias or a ReLU.
  DType out_dtype = DType::f32;
  Factor a, b;
  int64_t depth = 0;
  int64_t batch = 1;
  bool bias = false;
  bool relu = false;
  /// Not for int8.
  float gain = 1;
};

class LtProduct {
 public:
  LtProduct(const Lt& lt, const LtProblem& problem);

  /// How many algorithms cuBLASLt offers, best first by its own estimate. There may be none.
  int algorithms() const { return static_cast<int>(algorithms_.size()); }
  /// `bias` and `addend` may be null, and `addend` may be `out`. An offered algorithm may still be
  /// refused: the next then takes its place, for good. `share` multiplies the problem's gain.
  void enqueue(int algorithm, const void* a, const void* b, const void* bias, const void* addend,
               void* out, float share = 1);

 private:
  using Layout = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;

  Layout make_layout(DType dtype, const LtProblem::Factor& factor, int64_t depth,
                     int64_t batch) const;
  template <class Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value);
  void find_algorithms(const LtProblem& problem);

  const Lt& lt_;
  bool integer_;
  float gain_;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_;
  Layout a_, b_, out_;
  /// One that was refused has that as its state.
  std::vector<cublasLtMatmulHeuristicResult_t> algorithms_;
};

}  // namespace kingpost::cuda
