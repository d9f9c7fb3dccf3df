// Plans for the kernels of device/thin_attention.cu and device/tiled_attention.cu.
#include "backends/cuda/device/attention.h"

#include <array>
#include <bit>

#include "backends/cuda/formula.h"
#include "backends/cuda/kernels.h"
#include "base/error.h"
#include "ops/model_parts/attention.h"

namespace kingpost::cuda {
namespace {

/// Describes the task in `thin_`, which both kernels launch.
class AttentionKernel : public GpuKernel {
 protected:
  /// Rows that are not dense are better copied first than gathered over and over.
  static bool matches(const Task& task) {
    return is_only<AttentionOp>(task) && std::ranges::all_of(std::array{0, 1, 2}, [&](int index) {
             const Operand& x = task.input(index);
             return x.strides[-1] <= 1 || x.type.shape[-1] <= 1;
           });
  }

  explicit AttentionKernel(const Task& task) {
    const AttentionGeometry& g = task.main<AttentionOp>()->geometry();
    for (std::size_t i = 0; i < inputs_.size(); ++i) inputs_[i] = input_place(task, i);
    const auto heads = [&](int input, const Dims& strides) {
      return Heads{{nullptr, task.input(input).type.dtype, strides[3]},
                   {strides[0], strides[1], strides[2]}};
    };
    AttentionParams& p = thin_.params;
    p.q = heads(0, task.input(0).strides);
    p.k = heads(1, task.input(1).strides);
    p.v = heads(2, task.input(2).strides);
    if (inputs_[3]) {
      const Dims scores{g.batch, g.heads, g.queries, g.keys};
      p.mask = heads(3, formula_input(task, task.calls.front().inputs[3], scores).strides);
    }
    p.out.dtype = task.output().dtype;
    p.all_heads = g.batch * g.heads;
    p.heads = g.heads;
    p.heads_per_key_head = g.heads / g.key_heads;
    p.queries = g.queries;
    p.keys = g.keys;
    p.width = g.width;
    p.value_width = g.value_width;
    p.causal = g.causal;
    p.causal_offset = g.causal_offset;
    p.blind_result = g.blind_result;
    p.scale = static_cast<float>(g.scale);
    const int64_t chunks = ceil_div(std::max(g.width, g.value_width), chunk_size);
    p.lanes = static_cast<int>(std::bit_ceil<std::uint64_t>(std::min<int64_t>(chunks, warp_size)));
    p.slabs = ceil_div(g.value_width, p.lanes * chunk_size);
  }

  /// `items` are queries, or tiles of them.
  void plan_thin(const Gpu& gpu, int64_t items) {
    thin_.plan(gpu, thin_attention_entry(),
               {items * thin_.params.parts * thin_.params.slabs, AttentionParams::threads,
                thin_attention_bytes});
  }

  AttentionParams& bind(const Launch& launch) {
    AttentionParams& p = thin_.params;
    p.q.data = inputs_[0].in(launch);
    p.k.data = inputs_[1].in(launch);
    p.v.data = inputs_[2].in(launch);
    p.mask.data = inputs_[3].in(launch);
    p.position = static_cast<const std::int32_t*>(inputs_[4].in(launch));
    p.out.data = Place::output().in(launch);
    return p;
  }

  Launcher<AttentionParams> thin_;

 private:
  std::array<Place, 5> inputs_;
};

class ThinAttentionKernel final : public AttentionKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) { return fit_if(matches(task)); }

  ThinAttentionKernel(const Task& task, Gpu& gpu) : AttentionKernel(task) {
    // A block has few loads in flight, so a multiprocessor wants several. A part should still give
    // each group of lanes a few keys.
    AttentionParams& p = thin_.params;
    const int64_t rows = p.all_heads * p.queries;
    const int64_t most =
        std::clamp<int64_t>(p.keys * p.lanes / (4 * AttentionParams::threads), 1, 64);
    const int64_t usual = std::clamp<int64_t>(8 * gpu.multiprocessors() / rows, 1, most);
    p.parts = static_cast<int>(
        choose(task, "parts", usual, {1, ceil_div(usual, 2), std::min(2 * usual, most)}));
    plan_thin(gpu, rows);
    if (p.parts == 1) return;
    partial_ = take_scratch(rows * p.parts * (p.value_width + 2) * 4);
    merge_.plan(gpu, merge_attention_entry(), grid_over(rows * p.value_width));
  }

  std::string describe() const override {
    return fmt::format("{} blocks for a query, {} lanes for a key", thin_.params.parts,
                       thin_.params.lanes);
  }

  void enqueue(const Launch& launch) override {
    bind(launch).partial = static_cast<float*>(partial_.in(launch));
    thin_.launch();
    if (!merge_.is_planned()) return;
    merge_.params = thin_.params;
    merge_.launch();
  }

 private:
  Place partial_;
  Launcher<AttentionParams> merge_;
};

class TiledAttentionKernel final : public AttentionKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    if (!matches(task)) return Fit::none;
    const AttentionGeometry& g = task.main<AttentionOp>()->geometry();
    return fit_if(std::max(g.width, g.value_width) <= 128, g.queries >= AttentionParams::tile / 4);
  }

  TiledAttentionKernel(const Task& task, Gpu& gpu) : AttentionKernel(task) {
    const AttentionParams& p = thin_.params;
    width_ = std::max(p.width, p.value_width) <= 64 ? 64 : 128;
    on_tensor_cores_ = p.q.dtype != DType::f32 && p.k.dtype == p.q.dtype && p.v.dtype == p.q.dtype;
    const int64_t tiles = p.all_heads * ceil_div(p.queries, AttentionParams::tile);
    if (on_tensor_cores_) {
      tiled_.plan(gpu, tensor_attention_entry(p.q.dtype, width_),
                  {tiles, AttentionParams::threads, tensor_attention_bytes(width_)});
    } else {
      tiled_.plan(gpu, f32_attention_entry(width_),
                  {tiles, AttentionParams::threads, f32_attention_bytes(width_)});
    }
    spoilt_ = take_scratch(tiles * 4);
    // A 16-bit result has room for longer sums, and its kernel less time to spare.
    thin_.params.span_keys = on_tensor_cores_ ? 16384 : 1024;
    if (p.keys > p.span_keys) {
      settled_ = take_scratch(checked_mul(tiles, 8 * settled_doubles(width_)));
    }
    plan_thin(gpu, tiles);
  }

  std::string describe() const override {
    return fmt::format("tiles of {0} x {0} by {1}, {2}", AttentionParams::tile, width_,
                       on_tensor_cores_ ? "on the tensor cores" : "in f32");
  }

  void enqueue(const Launch& launch) override {
    bind(launch).spoilt = static_cast<int*>(spoilt_.in(launch));
    tiled_.params = thin_.params;
    tiled_.params.settled = static_cast<double*>(settled_.in(launch));
    tiled_.launch();
    thin_.launch();
  }

 private:
  int width_ = 0;
  bool on_tensor_cores_ = false;
  Place spoilt_, settled_;
  Launcher<AttentionParams> tiled_;
};

}  // namespace

KernelEntry tiled_attention_kernel() {
  return KernelEntry::of<TiledAttentionKernel>("tiled attention",
                                               feature::gaps | feature::additive_masks);
}
KernelEntry thin_attention_kernel() {
  return KernelEntry::of<ThinAttentionKernel>("thin attention",
                                              feature::gaps | feature::additive_masks);
}

}  // namespace kingpost::cuda
