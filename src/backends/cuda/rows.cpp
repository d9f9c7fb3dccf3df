// Plans for the kernels of device/rows.cu.
#include "backends/cuda/device/rows.h"

#include <array>
#include <bit>

#include "backends/cuda/formula.h"
#include "backends/cuda/kernels.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/model_parts/norm.h"
#include "ops/model_parts/selective_scan.h"
#include "ops/model_parts/softmax.h"

namespace kingpost::cuda {
namespace {

/// The least power of two that is at least `count`, within limits.
int threads_for(int64_t count, int least) {
  return static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::clamp<int64_t>(count, least, stream_threads)));
}

Dims with_axis_last(Dims dims, int axis) {
  for (int i = axis; i + 1 < dims.rank(); ++i) std::swap(dims[i], dims[i + 1]);
  return dims;
}

class RowKernel final : public GpuKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    return fit_if(task.calls.size() == 1 && !task.before && !task.after && task.epilogue.empty() &&
                  (task.main<NormOp>() != nullptr || task.main<SoftmaxOp>() != nullptr) &&
                  reads_dense(task) && !task.prologue.has_integers() &&
                  FormulaPlan::accepts(task, task.prologue));
  }

  RowKernel(const Task& task, Gpu& gpu)
      : formula_(formula_of(task)), weight_(input_place(task, 1)), bias_(input_place(task, 2)) {
    const TensorType& type = task.output();
    const int last = type.shape.rank() - 1;
    const auto* norm = task.main<NormOp>();
    const int axis = norm != nullptr ? last : task.main<SoftmaxOp>()->axis();
    for (FormulaTensor& input : formula_.tensors) {
      input.strides = with_axis_last(input.strides, axis);
    }
    const RowSplit split{with_axis_last(type.shape, axis), last};

    RowParams& p = rows_.params;
    p.formula = formula_.lay_out(split);
    if (norm != nullptr) {
      p.function = norm->centred() ? RowFunction::layer_norm : RowFunction::rms_norm;
      p.eps = static_cast<float>(norm->eps());
    }
    p.weight = line_of(task, weight_);
    p.bias = line_of(task, bias_);
    p.out = split.view(type.dtype, with_axis_last(dense_strides(type.shape), axis));
    p.rows = split.rows();
    p.length = split.length();
    plan_grid(task, gpu);
  }

  std::string describe() const override {
    return fmt::format("{} threads for a row, which stays in {}", rows_.params.team,
                       spill_ ? "scratch" : "shared memory");
  }

  void enqueue(const Launch& launch) override {
    RowParams& p = rows_.params;
    formula_.bind(p.formula, launch);
    p.weight.data = weight_.in(launch);
    p.bias.data = bias_.in(launch);
    p.out.data = Place::output().in(launch);
    p.spill = static_cast<float*>(spill_.in(launch));
    rows_.launch();
  }

 private:
  static FormulaPlan formula_of(const Task& task) {
    const Dims& shape = task.output().shape;
    if (!task.prologue.empty()) return {task, task.prologue};
    return FormulaPlan(formula_input(task, task.calls.front().inputs.front(), shape));
  }

  void plan_grid(const Task& task, const Gpu& gpu) {
    RowParams& p = rows_.params;
    const int64_t chunks = ceil_div(p.length, chunk_size);
    int usual = threads_for(ceil_div(chunks, 2), 1);
    // Across the dense axis, reads are coalesced only between rows, so a warp takes many.
    if (p.out.step != 1 && p.rows >= warp_size) usual = std::min(usual, 4);
    p.team = static_cast<int>(
        choose(task, "team", usual, {threads_for(usual / 4, 1), threads_for(2 * usual, 1)}));
    p.rounds = ceil_div(chunks, p.team);

    const int64_t kept_bytes = p.rounds * stream_threads * chunk_size * 4;
    Grid grid{ceil_div(p.rows, stream_threads / p.team), stream_threads,
              row_exchange_bytes + formula_.shared_bytes()};
    if (grid.shared_bytes + kept_bytes <= gpu.most_shared_bytes() / 2) {
      grid.shared_bytes += static_cast<int>(kept_bytes);
    } else {
      grid.blocks = std::min<int64_t>(grid.blocks, 4 * gpu.multiprocessors());
      spill_ = take_scratch(checked_mul(grid.blocks, kept_bytes));
    }
    p.formula.slots_offset = grid.shared_bytes - formula_.shared_bytes();
    rows_.plan(gpu, row_entry(), grid);
  }

  FormulaPlan formula_;
  Place weight_, bias_, spill_;
  Launcher<RowParams> rows_;
};

class ScanKernel final : public GpuKernel {
 public:
  static Fit fit(const Task& task, const Gpu& /*gpu*/) {
    return fit_if(is_only<SelectiveScanOp>(task) && reads_dense(task));
  }

  ScanKernel(const Task& task, Gpu& gpu) {
    ScanParams& p = scan_.params;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      inputs_[i] = input_place(task, i);
      *lines()[i] = line_of(task, inputs_[i]);
    }
    const int64_t channels = task.output().shape[0];
    p.out.dtype = task.output().dtype;
    p.steps = task.output().shape[1];
    p.states = task.input(2).type.shape[1];
    carried_ = take_scratch(channels * p.states * 4);
    const int usual = threads_for(ceil_div(p.steps, chunk_size), warp_size);
    threads_ =
        static_cast<int>(choose(task, "threads", usual, {threads_for(usual / 2, warp_size)}));
    scan_.plan(gpu, scan_entry(), {channels, threads_, scan_shared_bytes});
  }

  std::string describe() const override {
    return fmt::format("a block for each channel, {} steps at a time", threads_ * chunk_size);
  }

  void enqueue(const Launch& launch) override {
    for (std::size_t i = 0; i < inputs_.size(); ++i) lines()[i]->data = inputs_[i].in(launch);
    scan_.params.out.data = Place::output().in(launch);
    scan_.params.carried = static_cast<float*>(carried_.in(launch));
    scan_.launch();
  }

 private:
  std::array<Line*, 5> lines() {
    ScanParams& p = scan_.params;
    return {&p.delta, &p.u, &p.a, &p.b, &p.c};
  }

  std::array<Place, 5> inputs_;
  Place carried_;
  int threads_ = 0;
  Launcher<ScanParams> scan_;
};

}  // namespace

KernelEntry row_kernel() { return KernelEntry::of<RowKernel>("rows"); }
KernelEntry scan_kernel() { return KernelEntry::of<ScanKernel>("scan"); }

}  // namespace kingpost::cuda
