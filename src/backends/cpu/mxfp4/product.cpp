// MXFP4 times MXFP4, exactly, at the rate of int8 dot products.
//
// Twice an E2M1 value is an integer that fits a byte even when shifted left by 3. So a run of
// blocks whose scales differ by at most 3 folds into bytes with one scale, and is summed in int32
// with no rounding. Each tile ends a run wherever one of its rows or columns needs that, and adds
// the run to its f32 sums. Normal data has one run in a span of 1,024; heavy tails give a few; and
// at worst each block is a run, which takes under twice as long. There is no separate slow path.
//
// A thread takes a block of the output, and goes through the depth a span at a time. It folds that
// span of its columns into L2, and a few rows at a time into L1, while the tiles prefetch the codes
// that come next. Threads share nothing, and no operand is ever expanded whole. If the output has
// too few blocks, the depth is cut too, and the parts are added in a fixed order.
#include <cstring>
#include <numeric>

#include "backends/cpu/formula/grids.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/mxfp4/operand.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/model_parts/mxfp4.h"

namespace kingpost::cpu {
namespace {

/// How the three axes are cut.
struct FoldedBlocking {
  /// What the tuner may change.
  struct Limits {
    int64_t l2_eighths = 5;  ///< The share of L2 for a span of folded columns.
    int64_t most_rows = 1536;
  };

  FoldedBlocking(int64_t rows, int64_t columns, int64_t blocks, const Cpu& cpu,
                 const Limits& limits);

  int64_t spans = 0;
  int64_t column_unit = 0;
  int64_t row_parts = 1;
  int64_t column_parts = 1;
  int64_t depth_parts = 1;
  bool threaded = false;

  int64_t items() const { return row_parts * column_parts * depth_parts; }
};

FoldedBlocking::FoldedBlocking(int64_t rows, int64_t columns, int64_t blocks, const Cpu& cpu,
                               const Limits& limits)
    : spans(std::max<int64_t>(ceil_div(blocks, FoldedProduct::span_blocks), 1)),
      // Whole panels, and whole cache lines of a 16-bit output.
      column_unit(std::lcm(cpu.routines.folded.tile_columns, cache_line / 2)) {
  // Folding the columns costs about as much as multiplying them by a dozen rows.
  constexpr int64_t folding_rows = 12;
  constexpr int64_t least_rows = 256;
  constexpr int64_t most_columns = 512;  // A strip's sums are converted while they are in L1.
  constexpr int64_t most_partial_floats = 4 << 20;

  const FoldedRoutines& folded = cpu.routines.folded;
  const double cycles =
      static_cast<double>(rows + folding_rows) * static_cast<double>(columns + folding_rows) *
      static_cast<double>((blocks + 1) * mxfp4_block) / static_cast<double>(folded.rate);
  const int64_t wanted = cpu.items_for(cycles, 1 << 20);
  const int64_t threads = std::min(wanted, cpu.threads());
  threaded = wanted > 1;

  const int64_t cached_columns = cpu.caches.l2 * limits.l2_eighths / 8 /
                                 folded.panel_bytes(ceil_div(blocks, spans)) * folded.tile_columns;
  const int64_t units = ceil_div(columns, column_unit);
  column_parts =
      ceil_div(units, std::max<int64_t>(std::min(cached_columns, most_columns) / column_unit, 1));
  // With one span, a thread keeps its folded columns from one block of rows to the next.
  const int64_t cheap_parts = rows / (spans == 1 && column_parts < threads ? 32 : least_rows);
  row_parts = std::max(ceil_div(rows, limits.most_rows),
                       std::min(ceil_div(wanted, column_parts), cheap_parts));
  depth_parts = std::max<int64_t>(
      std::min({wanted / items(), spans / 2, most_partial_floats / rows / columns}), 1);

  const auto unbalanced = [&] { return items() < 8 * threads && items() % threads != 0; };
  while (depth_parts > 1 && depth_parts < spans && unbalanced()) ++depth_parts;
  while (rows / row_parts >= std::max(columns / column_parts, 2 * folded.lanes) && unbalanced()) {
    ++row_parts;
  }
  while (column_parts < units && unbalanced()) ++column_parts;
}

class FoldedMatmul final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    const auto* op = task.main<MatmulMxfp4Op>();
    return op != nullptr && op->a_is_quantized() ? fit_if_plain_and_dense<MatmulMxfp4Op>(task)
                                                 : Fit::none;
  }

  FoldedMatmul(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        folded_(routines_.folded),
        a_(slots(task, 0, task.main<MatmulMxfp4Op>()->rows())),
        b_(slots(task, 2, task.main<MatmulMxfp4Op>()->columns())),
        blocking_(a_.rows, b_.rows, a_.blocks, cpu, choose_limits(task)),
        dtype_(task.output().dtype),
        stream_(cpu.should_stream(byte_size(task.output()))),
        held_(cpu.threads()) {
    const Item first = item_at(0);
    const int64_t panels = ceil_div(first.columns.size(), folded_.tile_columns);
    pitch_ = round_up(first.columns.size(), 16);
    panels_ = thread_areas(panels * folded_.panel_bytes(span_at(0).size()) / 4);
    const int64_t block_floats = round_up(first.rows.size(), folded_.lanes) * pitch_;
    if (blocking_.depth_parts > 1) {
      sums_ = shared_areas(block_floats, blocking_.items());
    } else {
      sums_ = thread_areas(blocking_.spans == 1 ? folded_.lanes * pitch_ : block_floats);
    }
  }

  std::string describe() const override {
    return fmt::format("{} x {} int8 tiles, blocks of {} x {}, the depth in {} spans and {} parts",
                       folded_.tile_rows, folded_.tile_columns, item_at(0).rows.size(),
                       item_at(0).columns.size(), blocking_.spans, blocking_.depth_parts);
  }

  void enqueue(const Launch& launch) override {
    if (a_.blocks == 0) {
      std::memset(output(launch, 0, 0).data, 0, a_.rows * b_.rows * element_size(dtype_));
      return;
    }
    std::ranges::fill(held_, Held{});
    for_each(blocking_.threaded, blocking_.items(),
             [&](int64_t item, int thread) { run_item(launch, item, thread); });
    if (blocking_.depth_parts > 1) add_parts(launch);
  }

 private:
  /// Enough groups of rows that their tiles have a turn for each line of the next columns.
  static constexpr int64_t prefetch_groups = 16;

  struct Item {
    Range rows, columns, spans;
  };

  /// The first column and block of what a thread has folded.
  struct alignas(held_alignment) Held {
    std::array<int64_t, 2> corner{-1, -1};
  };

  static Mxfp4Slots slots(const Task& task, int index, int64_t rows) {
    return {input_slot(task, index), input_slot(task, index + 1), rows,
            task.main<MatmulMxfp4Op>()->depth() / mxfp4_block};
  }

  FoldedBlocking::Limits choose_limits(const Task& task) {
    const FoldedBlocking::Limits usual;
    return {choose(task, "l2_eighths", usual.l2_eighths, {2, 3, 7}),
            choose(task, "most_rows", usual.most_rows, {256, 512, 4096})};
  }

  /// The first item is the largest.
  Item item_at(int64_t index) const {
    const FoldedBlocking& b = blocking_;
    const int64_t block = index / b.depth_parts;
    return {even_part(a_.rows, b.row_parts, block % b.row_parts, folded_.lanes),
            even_part(b_.rows, b.column_parts, block / b.row_parts, b.column_unit),
            even_part(b.spans, b.depth_parts, index % b.depth_parts)};
  }

  /// Spans start on a cache line of codes.
  Range span_at(int64_t index) const { return even_part(a_.blocks, blocking_.spans, index, 4); }

  Out output(const Launch& launch, int64_t row, int64_t column) const {
    return Out{pointer(launch.outputs[0]), dtype_, stream_}.in_runs_of(b_.rows) +
           (row * b_.rows + column);
  }

  void run_item(const Launch& launch, int64_t index, int thread) {
    const Item item = item_at(index);
    const Mxfp4Rows a = a_.in(launch);
    const Mxfp4Rows b = b_.in(launch);
    const bool is_part = blocking_.depth_parts > 1;
    float* sums = sums_.at(launch, is_part ? index : thread);
    void* panels = panels_.at(launch, thread);

    for (int64_t span = item.spans.begin; span < item.spans.end; ++span) {
      const Range blocks = span_at(span);
      const std::array corner{item.columns.begin, blocks.begin};
      if (std::exchange(held_[thread].corner, corner) != corner) {
        folded_.fold_panels(b.part(item.columns, blocks), a_.rows, panels);
      }

      // A thread most likely goes on to the next item.
      const bool is_last = span + 1 == item.spans.end;
      const Item next = is_last ? item_at((index + 1) % blocking_.items()) : item;
      const Range next_blocks = span_at(is_last ? next.spans.begin : span + 1);
      const int64_t turns = ceil_div(item.columns.size(), folded_.tile_columns) * blocks.size();
      // The next columns come in only under the last rows, or they would crowd L2 all along.
      const int64_t all_groups = ceil_div(item.rows.size(), folded_.lanes);
      const int64_t late_groups = std::min(all_groups, prefetch_groups);
      const bool keeps_columns = std::array{next.columns.begin, next_blocks.begin} == corner;
      Mxfp4Prefetcher b_ahead;

      int64_t groups_left = all_groups;
      for (Range rows = group_of(item.rows); rows.size() > 0; --groups_left) {
        if (groups_left == late_groups && !keeps_columns) {
          b_ahead = {b.part(next.columns, next_blocks), turns * late_groups};
        }
        const Range after = group_of({rows.end, item.rows.end});
        Mxfp4Prefetcher a_ahead(
            after.size() > 0 ? a.part(after, blocks) : a.part(group_of(next.rows), next_blocks),
            turns);
        float* c = blocking_.spans == 1 ? sums : sums + (rows.begin - item.rows.begin) * pitch_;
        folded_.multiply({a.part(rows, blocks), panels, item.columns.size(), c, pitch_,
                          span != item.spans.begin, &a_ahead, &b_ahead});
        if (is_last && !is_part) store(launch, c, rows, item.columns);
        rows = after;
      }
    }
    if (stream_) finish_streaming();
  }

  /// The first rows of a range, which are folded together.
  Range group_of(Range rows) const {
    return {rows.begin, std::min(rows.begin + folded_.lanes, rows.end)};
  }

  void store(const Launch& launch, const float* sums, Range rows, Range columns) const {
    if (columns.size() == b_.rows && pitch_ == b_.rows) {
      return routines_.convert({sums}, output(launch, rows.begin, 0), rows.size() * pitch_);
    }
    for (int64_t r = 0; r < rows.size(); ++r) {
      routines_.convert({sums + r * pitch_}, output(launch, rows.begin + r, columns.begin),
                        columns.size());
    }
  }

  void add_parts(const Launch& launch) const {
    const int64_t parts = blocking_.depth_parts;
    const int64_t groups = ceil_div(item_at(0).rows.size(), folded_.lanes);
    for_each(blocking_.items() / parts * groups, [&](int64_t index, int) {
      const int64_t first = index / groups * parts;
      const Item item = item_at(first);
      const int64_t skipped = index % groups * folded_.lanes;
      const Range rows = group_of({item.rows.begin + skipped, item.rows.end});
      if (rows.size() <= 0) return;
      float* total = sums_.at(launch, first) + skipped * pitch_;
      for (int64_t part = 1; part < parts; ++part) {
        const float* more = sums_.at(launch, first + part) + skipped * pitch_;
        add_into(routines_, total, more, rows.size() * pitch_);
      }
      store(launch, total, rows, item.columns);
      if (stream_) finish_streaming();
    });
  }

  const FoldedRoutines& folded_;
  Mxfp4Slots a_, b_;
  FoldedBlocking blocking_;
  DType dtype_;
  bool stream_;
  int64_t pitch_ = 0;
  Area panels_, sums_;
  std::vector<Held> held_;
};

}  // namespace

KernelEntry folded_matmul_kernel() { return KernelEntry::of<FoldedMatmul>("matmul_mxfp4.folded"); }

}  // namespace kingpost::cpu
