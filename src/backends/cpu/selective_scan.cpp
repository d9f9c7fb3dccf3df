// The selective scan. Time cannot be vectorised, so channels are: an item is one vector of
// channels, whose states stay in L1 from the first step to the last. Its rows of the inputs are
// transposed into that order a block of steps at a time, and the results back.
#include <array>

#include "backends/cpu/kernels.h"
#include "base/error.h"
#include "ops/model_parts/selective_scan.h"

namespace kingpost::cpu {
namespace {

class Scan final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<SelectiveScanOp>(task);
  }

  Scan(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        delta_(input_slot(task, 0)),
        u_(input_slot(task, 1)),
        a_(input_slot(task, 2)),
        b_(input_slot(task, 3)),
        c_(input_slot(task, 4)),
        channels_(task.output().shape[0]),
        steps_(task.output().shape[1]),
        states_(task.input(2).type.shape[1]),
        by_step_(shared_area(2 * steps_ * states_)),
        state_area_(thread_areas(2 * states_ * routines_.lanes)),
        step_area_(thread_areas(3 * block * routines_.lanes)) {}

  std::string describe() const override {
    return fmt::format("{} channels at a time, in blocks of {} steps", routines_.lanes, block);
  }

  void enqueue(const Launch& launch) override {
    float* by_step = by_step_.at(launch);
    for_each(2, [&](int64_t item, int) {
      const In from = (item == 0 ? b_ : c_).in(launch);
      routines_.transpose(from, steps_, states_, steps_, {by_step + item * steps_ * states_},
                          states_);
    });
    for_each(ceil_div(channels_, routines_.lanes),
             [&](int64_t item, int thread) { run(launch, thread, item * routines_.lanes); });
  }

 private:
  static constexpr int64_t block = 64;

  void run(const Launch& launch, int thread, int64_t channel) const {
    const int64_t lanes = routines_.lanes;
    const int64_t rows = std::min(lanes, channels_ - channel);
    float* a = state_area_.at(launch, thread);
    float* h = a + states_ * lanes;
    float* delta = step_area_.at(launch, thread);
    float* u = delta + block * lanes;
    float* result = u + block * lanes;
    std::fill_n(a, 2 * states_ * lanes, 0.0F);
    std::fill_n(delta, 2 * block * lanes, 0.0F);
    routines_.transpose(a_.in(launch) + channel * states_, states_, rows, states_, {a}, lanes);

    const Out out{pointer(launch.outputs[0]), u_.dtype};
    for (int64_t step = 0; step < steps_; step += block) {
      const int64_t steps = std::min(block, steps_ - step);
      const int64_t start = channel * steps_ + step;
      const float* b = by_step_.at(launch) + step * states_;
      routines_.transpose(delta_.in(launch) + start, steps_, rows, steps, {delta}, lanes);
      routines_.transpose(u_.in(launch) + start, steps_, rows, steps, {u}, lanes);
      const auto next_block = [&](In tensor) {
        const int64_t size = element_size(tensor.dtype);
        return Prefetcher({(tensor + (start + block)).data, rows, block * size, steps_ * size},
                          block);
      };
      std::array ahead{next_block(delta_.in(launch)), next_block(u_.in(launch)),
                       next_block(out.in())};
      routines_.scan(
          {steps, states_, delta, u, a, b, b + steps_ * states_, h, result, ahead.data()});
      routines_.transpose({result}, lanes, steps, rows, out + start, steps_);
    }
  }

  Slot delta_, u_, a_, b_, c_;
  int64_t channels_, steps_, states_;
  Area by_step_, state_area_, step_area_;
};

}  // namespace

KernelEntry scan_kernel() { return KernelEntry::of<Scan>("selective_scan"); }

}  // namespace kingpost::cpu
