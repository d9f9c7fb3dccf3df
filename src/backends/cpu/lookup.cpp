// The operators that move rows to or from a place that each run chooses: lookup and update.
#include <array>

#include "backends/cpu/kernels.h"
#include "backends/cpu/reader.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/model_parts/lookup.h"
#include "ops/model_parts/update.h"

namespace kingpost::cpu {
namespace {

class Lookup final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<LookupOp>(task);
  }

  Lookup(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        op_(std::static_pointer_cast<const LookupOp>(task.calls.front().op)),
        table_(input_slot(task, 0)),
        indices_(input_slot(task, 1)),
        count_(element_count(task.input(1).type.shape)),
        length_(op_->row_length()),
        items_(cpu.items_for(static_cast<double>(count_ * (length_ + 256)) / 4, count_)) {}

  std::string describe() const override { return fmt::format("rows in {} items", items_); }

  void enqueue(const Launch& launch) override {
    for (int64_t i = 0; i < count_; ++i) op_->check_index(indices_.index_at(launch, i));
    const Out out{pointer(launch.outputs[0]), op_->outputs().front().dtype};
    for_each(items_, [&](int64_t item, int) {
      const Range range = even_part(count_, items_, item);
      for (int64_t i = range.begin; i < range.end; ++i) {
        // Between like types, that copies the bytes, whether or not they are floats.
        routines_.convert(table_.in(launch) + indices_.index_at(launch, i) * length_,
                          out + i * length_, length_);
      }
    });
  }

 private:
  std::shared_ptr<const LookupOp> op_;
  Slot table_, indices_;
  int64_t count_, length_, items_;
};

class Update final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return task.is_plain() && task.main<UpdateOp>() != nullptr ? Fit::good : Fit::none;
  }

  Update(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        op_(std::static_pointer_cast<const UpdateOp>(task.calls.front().op)),
        x_(task, input_slot(task, 1).operand, task.input(1).type.shape),
        position_(input_slot(task, 2)),
        total_(element_count(task.input(1).type.shape)),
        items_(cpu.items_for(static_cast<double>(total_), ceil_div(total_, block))) {
    const Dims& state = task.output().shape;
    inner_ = element_count(slice(state, op_->axis() + 1, state.rank()));
    run_ = task.input(1).type.shape[op_->axis()] * inner_;
    pitch_ = state[op_->axis()] * inner_;
  }

  std::string describe() const override { return fmt::format("in place, in {} items", items_); }

  void enqueue(const Launch& launch) override {
    const int64_t position = position_.index_at(launch, 0);
    op_->check_position(position);
    const Out state{pointer(launch.outputs[0]), op_->outputs().front().dtype};
    for_each(items_, [&](int64_t item, int) {
      const Range range = even_part(total_, items_, item, cache_line);
      std::array<float, block> buffer;
      for (int64_t first = range.begin, count = 0; first < range.end; first += count) {
        count = std::min({range.end - first, run_ - first % run_, block});
        routines_.convert(x_.read(launch, first, count, buffer.data()),
                          state + (first / run_ * pitch_ + position * inner_ + first % run_),
                          count);
      }
    });
  }

 private:
  static constexpr int64_t block = 1024;

  std::shared_ptr<const UpdateOp> op_;
  Reader x_;
  Slot position_;
  int64_t total_, items_;
  /// The elements after the axis, and those from the axis on in x and in the state.
  int64_t inner_ = 0, run_ = 0, pitch_ = 0;
};

}  // namespace

KernelEntry lookup_kernel() { return KernelEntry::of<Lookup>("lookup"); }
KernelEntry update_kernel() { return KernelEntry::of<Update>("update", feature::gaps); }

}  // namespace kingpost::cpu
