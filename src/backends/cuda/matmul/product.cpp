#include "backends/cuda/matmul/product.h"

#include "base/shape.h"
#include "ops/model_parts/mxfp4.h"
#include "ops/primitives/matmul.h"

namespace kingpost::cuda {
namespace {

Factor float_factor(const Task& task, int input, const Dims& batch, bool depth_is_last) {
  const Operand& x = task.input(input);
  const int rank = x.type.shape.rank();
  const int leading = std::max(rank - 2, 0);
  Factor factor{
      input_place(task, input), x.type.dtype,
      broadcast_strides(slice(x.type.shape, 0, leading), slice(x.strides, 0, leading), batch), 1};
  const int depth_axis = rank == 1 || depth_is_last ? -1 : -2;
  if (x.type.shape[depth_axis] > 1) factor.depth_stride = x.strides[depth_axis];
  if (rank > 1) {
    factor.lines = x.type.shape[-3 - depth_axis];
    factor.line_stride = x.strides[-3 - depth_axis];
  }
  return factor;
}

void fold_batch_into_rows(Product& product) {
  Dims shape = product.batch;
  Dims strides = product.a.batch_strides;
  shape.push_back(product.a.lines);
  strides.push_back(product.a.line_stride);
  const Walk rows = make_walk(shape, strides);
  if (!product.shares(product.b) || rows.rank > 1) return;
  product.a.lines = element_count(shape);
  product.a.line_stride = rows.strides[0];
  product.batch = product.a.batch_strides = product.b.batch_strides = {};
}

}  // namespace

std::optional<Product> Product::of(const Task& task) {
  if (task.calls.size() != 1 || !task.prologue.empty() || task.before || task.after ||
      !FormulaPlan::accepts(task, task.epilogue, task.outputs.size())) {
    return {};
  }
  if (const auto* op = task.main<MatmulOp>()) {
    const MatmulGeometry& g = op->geometry();
    Product product{g.batch, float_factor(task, 0, g.batch, !g.transpose_a),
                    float_factor(task, 1, g.batch, g.transpose_b), g.depth};
    if (g.transpose_out) std::swap(product.a, product.b);
    fold_batch_into_rows(product);
    return product;
  }
  const auto* op = task.main<MatmulMxfp4Op>();
  if (op == nullptr || !reads_dense(task)) return {};
  const auto factor = [&](int input, int64_t lines) {
    Factor dense{input_place(task, input), task.input(input).type.dtype, {}, lines, op->depth()};
    dense.scales = input_place(task, input + 1);
    return dense;
  };
  return Product{{},
                 factor(0, op->rows()),
                 factor(2, op->columns()),
                 op->depth(),
                 op->a_is_quantized() ? 1 : mxfp4_headroom};
}

int64_t Product::batches() const { return element_count(batch); }

bool Product::shares(const Factor& factor) const {
  const Walk walk = make_walk(batch, factor.batch_strides);
  return walk.rank <= 1 && walk.strides[0] == 0;
}

Matrices Product::matrices(const Factor& factor) const {
  return {{nullptr, factor.dtype, factor.depth_stride},
          make_walk(batch, factor.batch_strides),
          factor.lines,
          factor.line_stride};
}

void ProductKernel::finish_later(const Task& task, const Gpu& gpu, int parts) {
  const TensorType& type = task.output();
  parts_ = parts;
  // Each element is read and then written by one thread, so an f32 output can hold its own sums.
  if (parts > 1 || type.dtype != DType::f32) {
    sums_ = take_scratch(checked_mul(product_.outputs(), 4 * parts));
  }
  finish_.emplace(gpu, task, FormulaTensor{sums_, DType::f32, {}, parts});
}

void ProductKernel::plan_sums(const Task& task, const Gpu& gpu, int parts) {
  if (parts == 1 && task.epilogue.empty()) return store_directly(task);
  finish_later(task, gpu, parts);
}

std::string ProductKernel::finish_text() const {
  return (parts_ > 1 ? ", in " + std::to_string(parts_) + " parts" : "") +
         (finish_ ? ", then a finishing pass" : "");
}

void ProductKernel::enqueue(const Launch& launch) {
  multiply(launch, {sums_.in(launch), sums_dtype_});
  if (finish_) finish_->enqueue(launch);
}

}  // namespace kingpost::cuda
