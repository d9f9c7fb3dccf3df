// Kernels that make one pass over memory in order: a formula, the AdamW step and dequantisation.
// Results too large for the caches are streamed, which saves reading the lines that they replace.
#include <cmath>

#include "backends/cpu/formula/formula.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/model_parts/adamw.h"
#include "ops/model_parts/dequantize.h"
#include "ops/model_parts/quantized.h"

namespace kingpost::cpu {
namespace {

/// Shares out the elements of a task's outputs, which all have one shape.
class OnePass : public CpuKernel {
 public:
  std::string describe() const override {
    return fmt::format("one {}pass in {} items", stream_ ? "streaming " : "", items_);
  }

  void enqueue(const Launch& launch) final {
    for_each(items_, [&](int64_t item, int) {
      run(launch, even_part(total_, items_, item, unit_));
      if (stream_) finish_streaming();
    });
  }

 protected:
  OnePass(const Task& task, Cpu& cpu)
      : CpuKernel(cpu), outputs_(task.outputs), stream_(cpu.should_stream(bytes_moved(task))) {
    for (const std::optional<Output>& type : outputs_) {
      if (type) total_ = element_count(type->shape);
    }
  }

  /// Items start at multiples of `unit`.
  void split(double cycles_each, int64_t unit) {
    unit_ = unit;
    items_ = cpu_.items_for(cycles_each * static_cast<double>(total_), ceil_div(total_, unit));
  }

  /// Null for an output that is not stored.
  Out output(const Launch& launch, int index, int64_t first) const {
    const std::optional<Output>& type = outputs_[index];
    return type ? Out{pointer(launch.outputs[index]), type->dtype, stream_} + first : Out{};
  }

  virtual void run(const Launch& launch, Range range) const = 0;

 private:
  std::vector<std::optional<Output>> outputs_;
  bool stream_;
  int64_t total_ = 0;
  int64_t unit_ = 1;
  int64_t items_ = 1;
};

class Elementwise final : public OnePass {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    if (!task.calls.empty()) return Fit::none;
    return fit_if(Formula::accepts(task, task.epilogue),
                  !Formula::has_small_blocks(task, task.epilogue));
  }

  Elementwise(const Task& task, Cpu& cpu)
      : OnePass(task, cpu), formula_(routines_, task, task.epilogue) {
    split(formula_.cycles(), cache_line);
  }

 private:
  void run(const Launch& launch, Range range) const override {
    formula_.evaluate(launch, range.begin, range.size(), {}, output(launch, 0, range.begin));
  }

  Formula formula_;
};

class Adamw final : public OnePass {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<AdamwOp>(task);
  }

  Adamw(const Task& task, Cpu& cpu)
      : OnePass(task, cpu),
        inputs_{input_slot(task, 0), input_slot(task, 1), input_slot(task, 2),
                input_slot(task, 3)} {
    const AdamwOptions& o = task.main<AdamwOp>()->options();
    const auto step = static_cast<double>(o.step);
    step_.decay = static_cast<float>(1 - o.lr * o.weight_decay);
    step_.rate = static_cast<float>(o.lr / (1 - std::pow(o.beta1, step)));
    step_.root_scale = static_cast<float>(1 / std::sqrt(1 - std::pow(o.beta2, step)));
    step_.beta1 = static_cast<float>(o.beta1);
    step_.beta2 = static_cast<float>(o.beta2);
    step_.one_minus_beta1 = static_cast<float>(1 - o.beta1);
    step_.one_minus_beta2 = static_cast<float>(1 - o.beta2);
    step_.eps = static_cast<float>(o.eps);
    split(1.5, cache_line);
  }

 private:
  void run(const Launch& launch, Range range) const override {
    AdamwStep step = step_;
    step.theta = inputs_[0].in(launch) + range.begin;
    step.gradient = inputs_[1].in(launch) + range.begin;
    step.m = inputs_[2].in(launch) + range.begin;
    step.v = inputs_[3].in(launch) + range.begin;
    step.new_theta = output(launch, 0, range.begin);
    step.new_m = output(launch, 1, range.begin);
    step.new_v = output(launch, 2, range.begin);
    step.count = range.size();
    routines_.adamw(step);
  }

  std::array<Slot, 4> inputs_;
  AdamwStep step_;
};

class Dequantize final : public OnePass {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<DequantizeOp>(task);
  }

  Dequantize(const Task& task, Cpu& cpu)
      : OnePass(task, cpu),
        codes_(input_slot(task, 0)),
        scales_(input_slot(task, 1)),
        group_(task.main<DequantizeOp>()->group()) {
    split(0.6, group_);
  }

 private:
  void run(const Launch& launch, Range range) const override {
    routines_.dequantize_u4(
        static_cast<const std::uint8_t*>(codes_.in(launch).data) + range.begin / 2,
        scales_.in(launch) + range.begin / group_, group_, range.size() / group_,
        output(launch, 0, range.begin));
  }

  Slot codes_, scales_;
  int64_t group_;
};

class DequantizeFp8 final : public OnePass {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<DequantizeFp8Op>(task);
  }

  DequantizeFp8(const Task& task, Cpu& cpu)
      : OnePass(task, cpu),
        codes_(input_slot(task, 0)),
        layout_(layout_of(task.main<DequantizeFp8Op>()->format())) {
    split(0.5, cache_line);
  }

 private:
  void run(const Launch& launch, Range range) const override {
    routines_.dequantize_fp8(static_cast<const std::uint8_t*>(codes_.in(launch).data) + range.begin,
                             layout_, output(launch, 0, range.begin), range.size());
  }

  Slot codes_;
  Fp8Layout layout_;
};

}  // namespace

KernelEntry elementwise_kernel() {
  return KernelEntry::of<Elementwise>("elementwise", feature::kept_epilogue);
}
KernelEntry adamw_kernel() { return KernelEntry::of<Adamw>("adamw"); }
KernelEntry dequantize_kernel() { return KernelEntry::of<Dequantize>("dequantize_u4"); }
KernelEntry dequantize_fp8_kernel() { return KernelEntry::of<DequantizeFp8>("dequantize_fp8"); }

}  // namespace kingpost::cpu
