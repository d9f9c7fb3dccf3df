// Cumulative sums and products. Along the last axis, each vector is scanned in its register and
// joined to an f64 total. Along any other, a strip of columns goes down with a total for each.
#include "backends/cpu/formula/grids.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"
#include "ops/primitives/reduce.h"

namespace kingpost::cpu {
namespace {

class Cumulative final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<CumulativeOp>(task);
  }

  Cumulative(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        x_(input_slot(task, 0)),
        dtype_(task.output().dtype),
        reduction_(task.main<CumulativeOp>()->reduction()),
        lines_(task.output().shape, task.main<CumulativeOp>()->axis()),
        strips_(ceil_div(
            lines_.inner,
            lines_.outer < cpu.threads()
                ? std::clamp<int64_t>(round_up(lines_.inner / cpu.threads(), 16), 16, widest)
                : widest)),
        items_(cpu.items_for(real(element_count(task.output().shape)) / 2, lines_.outer * strips_)),
        totals_(thread_areas(2 * (widest + 16))) {}

  std::string describe() const override {
    return fmt::format("{} {} in {} items", lines_.outer * strips_,
                       lines_.inner == 1 ? "rows" : "strips", items_);
  }

  void enqueue(const Launch& launch) override {
    const int64_t length = lines_.length;
    const int64_t inner = lines_.inner;
    const In x = x_.in(launch);
    const Out out{pointer(launch.outputs[0]), dtype_};
    for_each(items_, [&](int64_t item, int thread) {
      const Range range = even_part(lines_.outer * strips_, items_, item);
      if (inner == 1 && is_float(dtype_)) {
        const int64_t first = range.begin * length;
        return routines_.accumulate_rows(
            {reduction_, range.size(), length, grid_of(x + first, length), nullptr},
            grid_of(out + first, length));
      }
      for (int64_t strip = range.begin; strip < range.end; ++strip) {
        const Range columns = even_part(inner, strips_, strip % strips_, 16);
        const int64_t first = strip / strips_ * length * inner + columns.begin;
        accumulate_strip(grid_of(x + first, inner), grid_of(out + first, inner), columns.size(),
                         totals_.at<double>(launch, thread));
      }
    });
  }

 private:
  static constexpr int64_t widest = 1024;

  void accumulate_strip(Grid x, Grid out, int64_t columns, double* totals) const {
    if (is_float(dtype_)) {
      std::fill_n(totals, round_up(columns, 16), identity_of(reduction_));
      return routines_.accumulate_columns({reduction_, lines_.length, columns, x, totals}, out);
    }
    move_block(routines_, x, out, lines_.length, columns);
    for (int64_t row = 1; row < lines_.length; ++row) {
      auto* total = static_cast<int64_t*>(out.at(row, 0));
      for (int64_t i = 0; i < columns; ++i) {
        total[i] = combine_integers(reduction_, total[i - out.pitch], total[i]);
      }
    }
  }

  Slot x_;
  DType dtype_;
  Reduction reduction_;
  AxisLines lines_;
  int64_t strips_, items_;
  Area totals_;
};

}  // namespace

KernelEntry cumulative_kernel() { return KernelEntry::of<Cumulative>("cumulative"); }

}  // namespace kingpost::cpu
