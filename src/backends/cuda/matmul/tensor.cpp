// Plans for the kernels of device/tensor_product.cu.
#include <array>

#include "backends/cuda/matmul/product.h"
#include "base/error.h"
#include "base/shape.h"

namespace kingpost::cuda {
namespace {

/// What the two products on the tensor cores share.
class TensorKernel : public ProductKernel {
 protected:
  TensorKernel(const Task& task, const Gpu& gpu, Entry<TensorParams> entry, int step_depth,
               int stages)
      : ProductKernel(task) {
    // One block fills a multiprocessor, so too few tiles are cut along the depth. A part should be
    // long enough to repay filling the pipeline and storing its sums.
    constexpr int64_t least_steps = 8;
    const int64_t tiles = product_.batches() * ceil_div(product_.a.lines, TensorTile::rows) *
                          ceil_div(product_.b.lines, TensorTile::columns);
    const int64_t steps = ceil_div(product_.depth, step_depth);
    const int64_t most = std::max<int64_t>(steps / least_steps, 1);
    const int64_t usual = std::clamp<int64_t>(gpu.multiprocessors() / tiles, 1, most);
    parts_ = static_cast<int>(
        choose(task, "parts", usual, {ceil_div(usual, 2), std::min(2 * usual, most)}));
    part_steps_ = ceil_div(steps, parts_);
    tiles_.plan(gpu, entry,
                {tiles * parts_, TensorTile::threads, stages * TensorTile::stage_bytes});
    plan_sums(task, gpu, parts_);
  }

  std::string tile_text() const {
    return fmt::format("tiles of {} x {}{}", TensorTile::rows, TensorTile::columns, finish_text());
  }

  void launch_tiles(const TensorParams& params) {
    tiles_.params = params;
    tiles_.params.part_steps = part_steps_;
    tiles_.launch();
  }

  int parts_ = 1;

 private:
  int64_t part_steps_ = 0;
  Launcher<TensorParams> tiles_;
};

/// A factor in its high and low parts. A constant is split once, and anything else in each run.
struct SplitFactor {
  Factor factor;
  SourcePtr constant;
  std::string layout;
  int64_t bytes = 0;
  int64_t batch_bytes = 0;
  Launcher<SplitParams> splitter;
  std::shared_ptr<const Buffer> packed;
  Place scratch;

  void split(void* from, void* to) {
    splitter.params.from.data = from;
    splitter.params.to = to;
    splitter.launch();
  }

  TensorParams::Factor prepare(const Launch& launch) {
    void* data = packed ? pointer(packed->address()) : scratch.in(launch);
    if (!packed) split(factor.place.in(launch), data);
    return {static_cast<const char*>(data), nullptr, factor.lines, batch_bytes};
  }
};

class SplitMatmulKernel final : public TensorKernel {
 public:
  static Fit fit(const Task& task, const Gpu& gpu) {
    const std::optional<Product> p = Product::of(task);
    if (task.math != Math::fast || !p || p->b.scales || p->depth == 0) return Fit::none;
    // Sixteen-bit factors are on the tensor cores already, and so is f32 beside bf16, with no
    // second copy of a weight. Much smaller matrices than a warp's share would be mostly padding.
    return fit_if((p->a.dtype == DType::f32 || p->b.dtype == DType::f32) &&
                      gpu.most_shared_bytes() >= TensorTile::split_stages * TensorTile::stage_bytes,
                  p->a.dtype != DType::bf16 && p->b.dtype != DType::bf16 &&
                      std::min({p->a.lines, p->b.lines, p->depth}) >= TensorTile::panel_lines / 2);
  }

  SplitMatmulKernel(const Task& task, Gpu& gpu)
      : TensorKernel(task, gpu, split_product_entry(), TensorTile::split_depth,
                     TensorTile::split_stages),
        gpu_(gpu) {
    factors_ = {plan_split(task, product_.a), plan_split(task, product_.b)};
  }

  std::string describe() const override { return "three bf16 products, " + tile_text(); }
  bool is_inexact() const override { return true; }

  bool packs(int operand) const override {
    return std::ranges::any_of(factors_, [&](const SplitFactor& each) {
      return each.constant && each.factor.place.index == operand;
    });
  }

  int64_t packed_bytes() const override {
    return (factors_[0].constant ? factors_[0].bytes : 0) +
           (factors_[1].constant ? factors_[1].bytes : 0);
  }

  void load() override {
    for (SplitFactor& each : factors_) {
      if (!each.constant) continue;
      each.packed = gpu_.pack(each.constant, each.layout, each.bytes,
                              [&](void* from, void* to) { each.split(from, to); });
    }
  }

 private:
  SplitFactor plan_split(const Task& task, const Factor& factor) {
    const bool shared = product_.shares(factor);
    const int64_t matrix_blocks = ceil_div(factor.lines, TensorTile::panel_lines) *
                                  ceil_div(product_.depth, TensorTile::split_depth);
    const int64_t blocks = checked_mul(matrix_blocks, shared ? 1 : product_.batches());
    SplitFactor split;
    split.factor = factor;
    split.bytes = checked_mul(blocks, TensorTile::panel_bytes);
    split.batch_bytes = shared ? 0 : matrix_blocks * TensorTile::panel_bytes;
    split.splitter.params = {product_.matrices(factor), nullptr, product_.depth};
    split.splitter.plan(gpu_, split_entry(), {blocks});
    if (is_packable(task, factor.place)) {
      split.constant = task.operands[factor.place.index].constant;
      split.layout = fmt::format("split {} by {}, {} by {}", factor.lines, factor.line_stride,
                                 product_.depth, factor.depth_stride);
      if (!shared) split.layout += to_string(product_.batch) + to_string(factor.batch_strides);
    } else {
      split.scratch = take_scratch(split.bytes);
    }
    return split;
  }

  void multiply(const Launch& launch, const Line& sums) override {
    launch_tiles({factors_[0].prepare(launch), factors_[1].prepare(launch), sums,
                  product_.batches(), product_.depth});
  }

  Gpu& gpu_;
  std::array<SplitFactor, 2> factors_;
};

class Mxfp4MatmulKernel final : public TensorKernel {
 public:
  static Fit fit(const Task& task, const Gpu& gpu) {
    const std::optional<Product> product = Product::of(task);
    return fit_if(product && product->a.scales &&
                  gpu.most_shared_bytes() >= TensorTile::mxfp4_stages * TensorTile::stage_bytes);
  }

  Mxfp4MatmulKernel(const Task& task, Gpu& gpu)
      : TensorKernel(task, gpu, mxfp4_product_entry(), TensorTile::mxfp4_depth,
                     TensorTile::mxfp4_stages),
        repair_(plan_mxfp4_repair(gpu, product_)) {}

  std::string describe() const override { return "decoded on the chip, " + tile_text(); }

 private:
  void multiply(const Launch& launch, const Line& sums) override {
    repair_.params = bind_mxfp4(product_, launch, sums, parts_);
    launch_tiles(repair_.params);
    repair_.launch();
  }

  Launcher<TensorParams> repair_;
};

}  // namespace

TensorParams bind_mxfp4(const Product& product, const Launch& launch, const Line& sums, int parts) {
  const auto bind = [&](const Factor& factor) {
    return TensorParams::Factor{static_cast<const char*>(factor.place.in(launch)),
                                static_cast<const std::uint8_t*>(factor.scales.in(launch)),
                                factor.lines};
  };
  return {bind(product.a), bind(product.b), sums, 1, product.depth, 0, parts};
}

Launcher<TensorParams> plan_mxfp4_repair(const Gpu& gpu, const Product& product) {
  Launcher<TensorParams> repair;
  repair.plan(gpu, mxfp4_repair_entry(),
              grid_over((product.a.lines + product.b.lines) * warp_size));
  return repair;
}

KernelEntry split_matmul_kernel() {
  return KernelEntry::of<SplitMatmulKernel>("split matmul", product_features);
}
KernelEntry mxfp4_matmul_kernel() {
  return KernelEntry::of<Mxfp4MatmulKernel>("mxfp4 matmul", product_features);
}

}  // namespace kingpost::cuda
