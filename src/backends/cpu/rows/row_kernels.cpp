// Softmax and the norms. A row is read from memory once: its other passes, and the formulas fused
// before and after it, find it in cache.
#include "backends/cpu/formula/formula.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/rows/row_function.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/model_parts/softmax.h"

namespace kingpost::cpu {
namespace {

class Rows final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    const bool fits = task.calls.size() == 1 && !task.before && !task.after &&
                      RowFunction::accepts(task, task.calls.front()) &&
                      Formula::accepts(task, task.prologue) &&
                      Formula::accepts(task, task.epilogue);
    return fits ? Fit::good : Fit::none;
  }

  Rows(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        x_(input_slot(task, 0)),
        prologue_(routines_, task, task.prologue),
        function_(routines_, task, task.calls.front()),
        epilogue_(routines_, task, task.epilogue),
        dtype_(task.output().dtype),
        rows_(element_count(task.output().shape) / function_.width()),
        stream_(cpu.should_stream(bytes_moved(task))),
        together_(std::max<int64_t>(formula_elements / function_.width(), 1)),
        row_(thread_areas(together_ * function_.width())) {
    const double each = prologue_.cycles() + function_.cycles() + epilogue_.cycles();
    items_ = cpu.items_for(
        static_cast<double>(rows_) * (each * static_cast<double>(function_.width()) + 60), rows_);
  }

  std::string describe() const override {
    return fmt::format("{} rows of {} in {} items", rows_, function_.width(), items_);
  }

  void enqueue(const Launch& launch) override {
    const int64_t width = function_.width();
    const Out out = Out{pointer(launch.outputs[0]), dtype_, stream_}.in_runs_of(width);
    for_each(items_, [&](int64_t item, int thread) {
      float* row = row_.at(launch, thread);
      const Range rows = even_part(rows_, items_, item);
      for (int64_t first = rows.begin * width; first < rows.end * width;
           first += together_ * width) {
        const int64_t count = std::min(together_ * width, rows.end * width - first);
        if (!prologue_.empty()) prologue_.evaluate(launch, first, count, {}, {row});
        const In x = prologue_.empty() ? x_.in(launch) + first : In{row};
        const Out y = epilogue_.empty() ? out + first : Out{row};
        for (int64_t i = 0; i < count; i += width) function_.apply(launch, x + i, row + i, y + i);
        if (!epilogue_.empty()) epilogue_.evaluate(launch, first, count, {&row, 1}, out + first);
      }
      if (stream_) finish_streaming();
    });
  }

 private:
  /// Short rows go through the formulas several at a time, up to this many elements.
  static constexpr int64_t formula_elements = 2048;

  Slot x_;
  Formula prologue_;
  RowFunction function_;
  Formula epilogue_;
  DType dtype_;
  int64_t rows_;
  bool stream_;
  int64_t together_;
  Area row_;
  int64_t items_ = 1;
};

/// Softmax along an axis that is not the last, with vectors across the axes that follow it.
class ColumnSoftmax final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<SoftmaxOp>(task) == Fit::good ? Fit::poor : Fit::none;
  }

  ColumnSoftmax(const Task& task, Cpu& cpu) : CpuKernel(cpu), x_(input_slot(task, 0)) {
    const Dims& shape = task.output().shape;
    const int axis = task.main<SoftmaxOp>()->axis();
    length_ = shape[axis];
    inner_ = element_count(slice(shape, axis + 1, shape.rank()));
    columns_ = element_count(shape) / length_;
    items_ = cpu.items_for(2 * static_cast<double>(columns_ * length_), ceil_div(columns_, unit));
  }

  std::string describe() const override {
    return fmt::format("{} columns of {} in {} items", columns_, length_, items_);
  }

  void enqueue(const Launch& launch) override {
    const Out out{pointer(launch.outputs[0]), x_.dtype};
    for_each(items_, [&](int64_t item, int) {
      const Range range = even_part(columns_, items_, item, unit);
      for (int64_t column = range.begin; column < range.end;) {
        const int64_t count = std::min(range.end - column, inner_ - column % inner_);
        const int64_t first = column / inner_ * length_ * inner_ + column % inner_;
        routines_.softmax_columns(x_.in(launch) + first, out + first, length_, count, inner_);
        column += count;
      }
    });
  }

 private:
  static constexpr int64_t unit = 32;

  Slot x_;
  int64_t length_ = 0, inner_ = 0, columns_ = 0, items_ = 0;
};

}  // namespace

KernelEntry row_kernel() {
  return KernelEntry::of<Rows>("rows",
                               feature::reshapes | feature::kept_prologue | feature::kept_epilogue);
}
KernelEntry column_softmax_kernel() { return KernelEntry::of<ColumnSoftmax>("softmax.columns"); }

}  // namespace kingpost::cpu
