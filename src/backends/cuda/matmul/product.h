// What the kernels for `matmul` and `matmul_mxfp4` share.
#pragma once

#include <optional>

#include "backends/cuda/device/products.h"
#include "backends/cuda/formula.h"
#include "backends/cuda/kernels.h"

namespace kingpost::cuda {

/// What every product can do: its strides are free, and its epilogue is a pass of its own.
inline constexpr Features product_features =
    feature::gaps | feature::reshapes | feature::kept_epilogue;

/// An operand, as lines along the depth.
struct Factor {
  Place place;
  DType dtype = DType::f32;
  Dims batch_strides{};
  int64_t lines = 0;
  int64_t line_stride = 0;
  int64_t depth_stride = 1;
  /// Set for MXFP4, whose codes are dense.
  Place scales{};
};

/// The dense tensor [batch, a.lines, b.lines]. A transposed result has swapped the factors, and a
/// batch that shares `b` has become more lines of `a` where its strides allow.
struct Product {
  /// Empty unless the task is one product, with at most an epilogue that a formula can run.
  static std::optional<Product> of(const Task& task);

  int64_t batches() const;
  int64_t outputs() const { return batches() * a.lines * b.lines; }
  /// Whether the whole batch has the same matrix.
  bool shares(const Factor& factor) const;
  /// As yet without an address.
  Matrices matrices(const Factor& factor) const;

  Dims batch;
  Factor a, b;
  int64_t depth = 0;
  /// MXFP4 is divided by this as it is decoded, and the sums are multiplied by it.
  float gain = 1;
};

/// A product whose epilogue, and whose sum over parts of the depth, are a pass of their own.
class ProductKernel : public GpuKernel {
 public:
  void enqueue(const Launch& launch) final;

 protected:
  explicit ProductKernel(const Task& task) : product_(Product::of(task).value()) {}

  /// Sends the sums to the output as they are.
  void store_directly(const Task& task) { sums_dtype_ = task.output().dtype; }
  /// Sends them through that pass as f32.
  void finish_later(const Task& task, const Gpu& gpu, int parts);
  /// Whichever of the two the task needs.
  void plan_sums(const Task& task, const Gpu& gpu, int parts);
  /// ", in 3 parts, then a finishing pass", or as much of that as is true.
  std::string finish_text() const;

  virtual void multiply(const Launch& launch, const Line& sums) = 0;

  Product product_;

 private:
  Place sums_ = Place::output();
  DType sums_dtype_ = DType::f32;
  int parts_ = 1;
  std::optional<MapPass> finish_;
};

/// The thin kernel's launch. It takes any sizes, types and strides, so it is also the last resort.
class ThinPass {
 public:
  /// Whether `a` gives the vectors, and `b` the matrix.
  static bool has_few_rows(const Product& product) {
    return product.b.scales || product.a.lines <= product.b.lines;
  }
  /// For one part of the depth.
  static int64_t blocks(const Product& product);

  ThinPass(const Gpu& gpu, const Product& product, int parts);
  void enqueue(const Launch& launch, const Line& sums);

 private:
  Factor vectors_, matrix_;
  Launcher<ThinParams> thin_;
};

/// The argument for a product of two MXFP4 factors, with its addresses.
TensorParams bind_mxfp4(const Product& product, const Launch& launch, const Line& sums, int parts);
/// The pass that follows any such product in bf16.
Launcher<TensorParams> plan_mxfp4_repair(const Gpu& gpu, const Product& product);

}  // namespace kingpost::cuda
