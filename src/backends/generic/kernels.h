// The kernels that run the plans of passes.h.
#pragma once

#include "backends/generic/passes.h"

namespace kingpost::generic {

/// A `Device` has `busy_threads()`, and its namespace has these:
///
///     bool can_run(const Pass&, const Device&)
///     std::unique_ptr<Kernel> plan_pass(const Pass&, Device&)
template <class Device, PassPlan (*Plan)(const Task&, int64_t)>
class PassesKernel final : public Kernel {
 public:
  static Fit fit(const Task& task, const Device& device) {
    const std::vector<Pass> passes = Plan(task, device.busy_threads()).passes;
    return fit_if(!passes.empty() && std::ranges::all_of(passes, [&](const Pass& pass) {
      return can_run(pass, device);
    }));
  }

  PassesKernel(const Task& task, Device& device) : plan_(Plan(task, device.busy_threads())) {
    for (const Pass& pass : plan_.passes) {
      stages_.push_back({plan_pass(pass, device), std::vector<Address>(pass.operands.size()),
                         std::vector<Address>(pass.outputs.size())});
    }
  }

  std::string describe() const override { return plan_.describe(); }
  int64_t scratch_bytes() const override { return plan_.scratch_bytes; }

  void load() override {
    for (Stage& stage : stages_) stage.kernel->load();
  }

  void enqueue(const Launch& launch) override {
    const auto address = [&](const Location& location) { return location.in(launch); };
    for (std::size_t i = 0; i < stages_.size(); ++i) {
      Stage& stage = stages_[i];
      std::ranges::transform(plan_.passes[i].operands, stage.operands.begin(), address);
      std::ranges::transform(plan_.passes[i].outputs, stage.outputs.begin(), address);
      stage.kernel->enqueue({stage.operands, stage.outputs, {}});
    }
  }

 private:
  struct Stage {
    std::unique_ptr<Kernel> kernel;
    std::vector<Address> operands, outputs;
  };

  PassPlan plan_;
  std::vector<Stage> stages_;
};

/// What a task that is only an expression may ask.
inline constexpr Features any_outputs =
    feature::kept_epilogue | feature::strided_outputs | feature::partial_outputs;

/// A back end's own kernels, followed by one for each primitive but the map.
template <class Device>
std::vector<KernelEntryFor<Device>> with_primitives(std::vector<KernelEntryFor<Device>> table) {
  using Entry = KernelEntryFor<Device>;
  table.insert(table.end(), {Entry::template of<PassesKernel<Device, plan_reductions>>(
                                 "reduce", feature::reductions | any_outputs),
                             Entry::template of<PassesKernel<Device, plan_scan>>("cumulative"),
                             Entry::template of<PassesKernel<Device, plan_top_k>>("sort"),
                             Entry::template of<PassesKernel<Device, plan_take>>(
                                 "gather", feature::gaps | feature::any_strides),
                             Entry::template of<PassesKernel<Device, plan_put>>("scatter")});
  return table;
}

}  // namespace kingpost::generic
