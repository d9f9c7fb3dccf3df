// The plan for device/thin_product.cu.
#include "backends/cuda/matmul/product.h"

namespace kingpost::cuda {
namespace {

class ThinMatmulKernel final : public ProductKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    const std::optional<Product> product = Product::of(task);
    if (!product || product->a.scales) return Fit::none;
    const bool few_rows = ThinPass::has_few_rows(*product);
    const Factor& vectors = few_rows ? product->a : product->b;
    const Factor& matrix = few_rows ? product->b : product->a;
    // Reading the matrix a few times is still cheaper than converting it for cuBLASLt.
    const int passes = matrix.dtype == vectors.dtype ? 1 : 4;
    return fit_if(true, vectors.lines <= passes * ThinParams::most_vectors &&
                            matrix.depth_stride == 1 && product->depth >= 8 * chunk_size);
  }

  ThinMatmulKernel(const Task& task, Gpu& gpu) : ProductKernel(task) {
    // A part should give each thread of a block a few rounds.
    const int64_t most = std::max<int64_t>(product_.depth / (2 * stream_threads * chunk_size), 1);
    const int64_t usual =
        std::clamp<int64_t>(2 * gpu.multiprocessors() / ThinPass::blocks(product_), 1, most);
    const auto parts =
        static_cast<int>(choose(task, "parts", usual, {1, std::min(2 * usual, most)}));
    pass_.emplace(gpu, product_, parts);
    plan_sums(task, gpu, parts);
  }

  std::string describe() const override { return "four lines for a block" + finish_text(); }

 private:
  void multiply(const Launch& launch, const Line& sums) override { pass_->enqueue(launch, sums); }

  std::optional<ThinPass> pass_;
};

}  // namespace

int64_t ThinPass::blocks(const Product& product) {
  const bool few_rows = has_few_rows(product);
  return product.batches() *
         ceil_div((few_rows ? product.a : product.b).lines, ThinParams::most_vectors) *
         ceil_div((few_rows ? product.b : product.a).lines, ThinParams::lines_at_once);
}

ThinPass::ThinPass(const Gpu& gpu, const Product& product, int parts) {
  const bool few_rows = has_few_rows(product);
  vectors_ = few_rows ? product.a : product.b;
  matrix_ = few_rows ? product.b : product.a;
  ThinParams& p = thin_.params;
  p.vectors = product.matrices(vectors_);
  p.matrix = product.matrices(matrix_);
  p.out.step = few_rows ? 1 : product.b.lines;
  p.out_vector_stride = few_rows ? product.b.lines : 1;
  p.batch = product.batches();
  p.depth = product.depth;
  p.gain = product.gain;
  p.part_depth = round_up(ceil_div(product.depth, parts), chunk_size);
  const int64_t threads = std::clamp<int64_t>(round_up(p.part_depth / chunk_size, warp_size),
                                              warp_size, stream_threads);
  const int vectors = vectors_.lines == 1 ? 1 : ThinParams::most_vectors;
  thin_.plan(gpu, thin_entry(vectors, static_cast<bool>(matrix_.scales)),
             {blocks(product) * parts, static_cast<int>(threads), ThinParams::shared_bytes});
}

void ThinPass::enqueue(const Launch& launch, const Line& sums) {
  ThinParams& p = thin_.params;
  p.vectors.data = vectors_.place.in(launch);
  p.matrix.data = matrix_.place.in(launch);
  p.scales = static_cast<const std::uint8_t*>(matrix_.scales.in(launch));
  p.out = {sums.data, sums.dtype, p.out.step};
  thin_.launch();
}

KernelEntry thin_matmul_kernel() {
  return KernelEntry::of<ThinMatmulKernel>("thin matmul", product_features);
}

}  // namespace kingpost::cuda
