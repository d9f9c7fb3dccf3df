// LSTM, GRU and plain recurrences. An item is a block of the state's width, for some of the batch.
// It holds the panels of all its gates, which so stay in one core's cache from step to step, and
// applies the cell to their sums while those are in L1.
#include "ops/model_parts/recurrence.h"

#include "backends/cpu/kernels.h"
#include "base/error.h"
#include "ops/scalar/table.h"

namespace kingpost::cpu {
namespace {

class Recurrence final : public CpuKernel {
  using Cell = RecurrenceOp::Cell;

 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return fit_if_plain_and_dense<RecurrenceOp>(task);
  }

  Recurrence(const Task& task, Cpu& cpu) : Recurrence(task, cpu, *task.main<RecurrenceOp>()) {}

  std::string describe() const override {
    return fmt::format("{} steps, each in blocks of {} by {}", steps_, rows_, units_);
  }

  void enqueue(const Launch& launch) override {
    for_each(blocks_, [&](int64_t block, int) { pack(launch, block); });
    routines_.copy_rows(h_.in(launch), width_, batch_, width_, states_.at(launch, 0), pitch_);
    if (cell_ == Cell::lstm) {
      routines_.copy_rows(c_.in(launch), width_, batch_, width_, cells_.at(launch), pitch_);
    }
    const int64_t parts = ceil_div(batch_, rows_);
    for (int64_t done = 0; done < steps_; ++done) {
      for_each(is_threaded_, blocks_ * parts, [&](int64_t item, int thread) {
        const int64_t row = item % parts * rows_;
        advance(launch, thread, done, item / parts, {row, std::min(row + rows_, batch_)});
      });
    }
    for (int64_t row = 0; row < batch_ && gives_cells_; ++row) {
      routines_.convert({cells_.at(launch) + row * pitch_},
                        Out{pointer(launch.outputs[1]), x_.dtype} + row * width_, width_);
    }
  }

 private:
  Recurrence(const Task& task, Cpu& cpu, const RecurrenceOp& op)
      : CpuKernel(cpu),
        cell_(op.cell()),
        reverses_(op.reverses()),
        gives_states_(task.outputs[0].has_value()),
        gives_cells_(cell_ == Cell::lstm && task.outputs[1].has_value()),
        x_(input_slot(task, 0)),
        r_(input_slot(task, 1)),
        h_(input_slot(task, 2)),
        c_(cell_ == Cell::lstm ? input_slot(task, 3) : Slot()),
        bias_(input_slot(task, op.bias_input())),
        gates_(op.gates()),
        steps_(op.input(0).shape[0]),
        batch_(op.input(2).shape[0]),
        width_(op.input(2).shape[1]),
        rows_(std::clamp<int64_t>(batch_, 1, 4 * routines_.tile_rows)),
        units_(std::clamp(width_ / cpu.threads() / routines_.lanes * routines_.lanes,
                          routines_.lanes, routines_.tile_columns)),
        blocks_(ceil_div(width_, units_)),
        pitch_(odd_lines(blocks_ * units_)),
        columns_(round_up(gates_ * units_, routines_.tile_columns)),
        is_threaded_(cpu.items_for(real(batch_ + 4) * real(gates_ * width_) * real(width_) /
                                       real(2 * routines_.lanes),
                                   2) > 1),
        panels_(shared_areas(checked_mul(columns_, width_ + 1), blocks_)),
        states_(shared_areas(checked_mul(batch_, pitch_), 2)),
        cells_(shared_area(checked_mul(batch_, pitch_))),
        sums_(thread_areas(rows_ * columns_)) {}

  /// Each gate's units in turn are the columns of a block's panels. Their bias comes first.
  void pack(const Launch& launch, int64_t block) const {
    const int64_t tile = routines_.tile_columns;
    float* bias = panels_.at(launch, block);
    float* panels = bias + columns_;
    std::fill_n(bias, columns_ * (width_ + 1), 0.0F);
    for (int64_t column = 0; column < gates_ * units_; column += routines_.lanes) {
      const int64_t unit = block * units_ + column % units_;
      const int64_t count = std::min(routines_.lanes, width_ - unit);
      const int64_t row = column / units_ * width_ + unit;
      if (count <= 0) continue;
      routines_.transpose(r_.in(launch) + row * width_, width_, count, width_,
                          {panels + column / tile * tile * width_ + column % tile}, tile);
      if (bias_.operand >= 0) routines_.convert(bias_.in(launch) + row, {bias + column}, count);
    }
  }

  void advance(const Launch& launch, int thread, int64_t done, int64_t block, Range rows) const {
    const int64_t unit = block * units_;
    const int64_t count = std::min(units_, width_ - unit);
    const int64_t first_row = (reverses_ ? steps_ - 1 - done : done) * batch_ + rows.begin;
    float* sums = sums_.at(launch, thread);
    float* last = states_.at(launch, done % 2) + rows.begin * pitch_;
    routines_.multiply({.rows = rows.size(),
                        .columns = gates_ * units_,
                        .depth = width_,
                        .a = last,
                        .a_pitch = pitch_,
                        .b = panels_.at(launch, block) + columns_,
                        .b_panel = routines_.tile_columns * width_,
                        .c = sums,
                        .c_pitch = columns_,
                        .earlier = panels_.at(launch, block)});

    const auto floats = [](float* data, int64_t pitch) {
      return Grid{data, pitch, 1, DType::f32, false};
    };
    Operands on{routines_, rows.size(), count};
    for (int64_t gate = 0; gate < gates_; ++gate) {
      const In x = x_.in(launch) + ((first_row * gates_ + gate) * width_ + unit);
      on.x.at(gate) = {const_cast<void*>(x.data), gates_ * width_, 1, x.dtype, false};
      on.sums.at(gate) = floats(sums + gate * units_, columns_);
    }
    on.last = floats(last + unit, pitch_);
    on.next = floats(states_.at(launch, 1 - done % 2) + rows.begin * pitch_ + unit, pitch_);
    on.cells = floats(cells_.at(launch) + rows.begin * pitch_ + unit, pitch_);
    apply_cell(on);
    if (!gives_states_) return;
    const Out y = Out{pointer(launch.outputs[0]), x_.dtype} + (first_row * width_ + unit);
    on.map<scalar::Copy>({y.data, width_, 1, y.dtype, false}, on.next);
  }

  struct Operands {
    const Routines& routines;
    int64_t rows, columns;
    std::array<Grid, 4> x{}, sums{};
    Grid last{}, next{}, cells{};

    template <class F, class... Grids>
    void map(const Grid& out, const Grids&... arguments) const {
      routines.map({function_of<F>, rows, columns, {&arguments...}, &out});
    }
  };

  void apply_cell(const Operands& on) const {
    using namespace scalar;
    const std::array<Grid, 4>& s = on.sums;
    for (int64_t gate = 0; gate < (cell_ == Cell::gru ? 2 : gates_); ++gate) {
      on.map<Add>(s.at(gate), s.at(gate), on.x.at(gate));
      if (gates_ > 1 && gate != 2) on.map<Sigmoid>(s.at(gate), s.at(gate));
    }
    switch (cell_) {
      case Cell::tanh: return on.map<Tanh>(on.next, s[0]);
      case Cell::relu: return on.map<Relu>(on.next, s[0]);
      case Cell::gru:
        on.map<Fma>(s[2], s[0], s[2], on.x[2]);
        on.map<Tanh>(s[2], s[2]);
        on.map<Sub>(s[0], on.last, s[2]);
        return on.map<Fma>(on.next, s[1], s[0], s[2]);
      case Cell::lstm:
        on.map<Tanh>(s[2], s[2]);
        on.map<Mul>(s[2], s[0], s[2]);
        on.map<Fma>(on.cells, s[1], on.cells, s[2]);
        on.map<Tanh>(s[2], on.cells);
        return on.map<Mul>(on.next, s[3], s[2]);
    }
  }

  Cell cell_;
  bool reverses_, gives_states_, gives_cells_;
  Slot x_, r_, h_, c_, bias_;
  int64_t gates_, steps_, batch_, width_;
  int64_t rows_, units_;  ///< Of the batch and of the width, in an item.
  int64_t blocks_, pitch_, columns_;
  bool is_threaded_;
  Area panels_, states_, cells_, sums_;
};

}  // namespace

KernelEntry recurrence_kernel() { return KernelEntry::of<Recurrence>("recurrence"); }

}  // namespace kingpost::cpu
