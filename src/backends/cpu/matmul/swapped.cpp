// Matmul of a few dozen rows by a matrix that runs along the depth and is not packed ahead, as a
// live weight of a linear layer is. Turning that matrix into panels would take as long as ten rows
// do, so the operands swap roles: the few rows become the panels, and the matrix goes by them in
// strips, where it lies. The sums of a band of columns are then turned back, in L1.
#include "backends/cpu/kernels.h"
#include "backends/cpu/matmul/problem.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class SwappedMatmul final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    // Beyond these, the panels that each thread holds are far larger than its L2.
    constexpr int64_t most_rows = 64;
    constexpr int64_t most_depth = 16384;
    constexpr int64_t most_thin_rows = 12;
    const std::optional<MatmulProblem> p = MatmulProblem::from(task, cpu.routines);
    const auto runs_along_depth = [](const Factor& right) {
      return !right.mxfp4 && right.depth_stride == 1 && right.outer_stride > 0;
    };
    if (!p || p->batches != 1 || p->after || p->has_pairs || p->rows > most_rows || p->depth == 0 ||
        p->depth > most_depth || !std::ranges::all_of(p->rights, runs_along_depth)) {
      return Fit::none;
    }
    // Each thread packs all the rows, so it needs several times as many columns.
    const bool is_wide = p->columns >= 4 * p->rows * cpu.threads();
    // The rows that pad the last vector cost as much as any.
    const int64_t padded_rows = round_up(p->rows, cpu.routines.lanes);
    const bool is_full = padded_rows - p->rows <= cpu.routines.lanes / 2 || padded_rows <= 24;
    const bool pays = p->rows > most_thin_rows && p->depth >= 128 && is_wide && is_full;
    return pays && !p->rights.front().is_packable() ? Fit::good : Fit::poor;
  }

  SwappedMatmul(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(MatmulProblem::from(task, cpu.routines).value()),
        twins_(std::ssize(p_.rights)),
        pitch_(round_up(p_.rows, routines_.lanes)),
        panel_(routines_.tile_columns * p_.depth),
        block_depth_(ceil_div(p_.depth, ceil_div(p_.depth, most_block_depth))),
        items_(cpu.items_for(real(twins_ * p_.columns) * real(pitch_ * p_.depth / routines_.lanes),
                             ceil_div(p_.columns, step))),
        left_rows_(thread_areas(p_.computes_left() ? routines_.tile_columns * p_.depth : 0)),
        panels_(thread_areas(ceil_div(p_.rows, routines_.tile_columns) * panel_)),
        widened_(thread_areas(step * odd_lines(block_depth_))),
        sums_(thread_areas(band * pitch_)),
        turned_(thread_areas(twins_ * p_.rows * band)),
        held_(cpu.threads()) {}

  std::string describe() const override {
    return fmt::format("{} rows in panels against one pass over the matrix, in {} items", p_.rows,
                       items_);
  }

  bool reads_unaligned(int operand) const override { return p_.is_only_right(operand); }

  void enqueue(const Launch& launch) override {
    std::ranges::fill(held_, Held{});
    for_each(items_, [&](int64_t item, int thread) {
      if (!std::exchange(held_[thread].has_panels, true)) pack_left(launch, thread);
      const Range own = even_part(p_.columns, items_, item, step);
      for (int64_t first = own.begin; first < own.end; first += band) {
        run_band(launch, thread, {first, std::min(first + band, own.end)});
      }
    });
  }

 private:
  /// Columns in one call of the micro-kernel: whole tiles, whether those have 4, 6 or 8 rows.
  static constexpr int64_t step = 24;
  /// Columns that share a block of the panels while it is in cache, and a call of the epilogue.
  static constexpr int64_t band = 4 * step;
  /// Long enough for the hardware to follow each row, and short enough for a sum in f32.
  static constexpr int64_t most_block_depth = 1024;

  struct alignas(held_alignment) Held {
    bool has_panels = false;
  };

  void pack_left(const Launch& launch, int thread) const {
    const int64_t width = routines_.tile_columns;
    for (int64_t row = 0; row < p_.rows; row += width) {
      const int64_t count = std::min(width, p_.rows - row);
      float* computed = left_rows_.at(launch, thread);
      for (int64_t r = 0; r < count && p_.computes_left(); ++r) {
        p_.read_left_row(routines_, launch, 0, row + r, computed + r * p_.depth);
      }
      const Strided rows = p_.computes_left() ? Strided{{computed}, p_.depth, 1}
                                              : p_.strided(launch, p_.left, 0).from(row, 0);
      pack_groups(routines_, rows, count, p_.depth, width,
                  panels_.at(launch, thread) + row * p_.depth, panel_);
    }
  }

  void run_band(const Launch& launch, int thread, Range columns) const {
    float* turned = turned_.at(launch, thread);
    const int64_t twin_pitch = p_.rows * band;
    for (int64_t twin = 0; twin < twins_; ++twin) {
      const auto start = [&](int64_t index, int64_t column) {
        return p_.strided(launch, p_.rights[index], 0).from(column, 0);
      };
      const Strided next =
          twin + 1 < twins_ ? start(twin + 1, columns.begin) : start(0, columns.end % p_.columns);
      multiply_band(launch, thread, start(twin, columns.begin), columns.size(), next);
      routines_.transpose({sums_.at(launch, thread)}, pitch_, columns.size(), p_.rows,
                          {turned + twin * twin_pitch}, band);
    }
    const Out out{pointer(launch.outputs[0]), p_.dtype};
    for (int64_t row = 0; row < p_.rows; ++row) {
      const float* first_twin = turned + row * band;
      const std::array results{first_twin, first_twin + (twins_ - 1) * twin_pitch};
      const int64_t position = row * p_.columns + columns.begin;
      p_.epilogue->evaluate(launch, position, columns.size(), results, out + position);
    }
  }

  void multiply_band(const Launch& launch, int thread, const Strided& matrix, int64_t columns,
                     const Strided& next_band) const {
    for (int64_t k = 0; k < p_.depth; k += block_depth_) {
      const Range depth{k, std::min(k + block_depth_, p_.depth)};
      for (int64_t column = 0; column < columns; column += step) {
        const Strided next = column + step < columns ? matrix.from(column + step, k)
                             : depth.end < p_.depth  ? matrix.from(0, depth.end)
                                                     : next_band;
        multiply_strips(launch, thread, matrix, {column, std::min(column + step, columns)}, depth,
                        next.region(step, block_depth_));
      }
    }
  }

  void multiply_strips(const Launch& launch, int thread, const Strided& matrix, Range columns,
                       Range depth, const Region& next) const {
    // The fewest tiles that a step may have: the micro-kernel makes narrow ones 6 rows tall.
    const int64_t tiles = step / std::max<int64_t>(routines_.tile_rows, 6) *
                          ceil_div(p_.rows, routines_.tile_columns);
    const int64_t turn_depth = routines_.turn_depth(2 * tiles);
    const int64_t turns = tiles * (depth.size() / turn_depth);
    // Each prefetcher takes half of the rows.
    const Region upper{next.data, step / 2, next.bytes, next.pitch};
    Region lower = upper;
    lower.data = static_cast<const char*>(next.data) + upper.rows * next.pitch;
    Prefetcher upper_ahead(upper, turns);
    Prefetcher lower_ahead(lower, turns);

    In strips = matrix.from(columns.begin, depth.begin).data;
    int64_t strip_pitch = matrix.outer_stride;
    const bool is_in_place = strips.dtype == DType::f32 &&
                             reinterpret_cast<std::uintptr_t>(strips.data) % sizeof(float) == 0;
    // Along long rows that the tiles read for themselves, the hardware's prefetcher does better.
    const bool prefetches = !is_in_place || p_.depth < 2 * most_block_depth;
    if (!is_in_place) {
      float* widened = widened_.at(launch, thread);
      routines_.copy_rows(strips, strip_pitch, columns.size(), depth.size(), widened,
                          odd_lines(block_depth_));
      strips = {widened};
      strip_pitch = odd_lines(block_depth_);
    }
    float* sums = sums_.at(launch, thread) + columns.begin * pitch_;
    routines_.multiply({.rows = columns.size(),
                        .columns = pitch_,
                        .depth = depth.size(),
                        .a = static_cast<const float*>(strips.data),
                        .a_pitch = strip_pitch,
                        .b = panels_.at(launch, thread) + depth.begin * routines_.tile_columns,
                        .b_panel = panel_,
                        .c = sums,
                        .c_pitch = pitch_,
                        .earlier = depth.begin == 0 ? nullptr : sums,
                        .earlier_pitch = pitch_,
                        .turn_depth = turn_depth,
                        .a_ahead = prefetches ? &upper_ahead : nullptr,
                        .b_ahead = &lower_ahead});
  }

  MatmulProblem p_;
  int64_t twins_;
  int64_t pitch_;  ///< Of the sums, which hold a column of the result in each row.
  int64_t panel_, block_depth_, items_;
  Area left_rows_, panels_, widened_, sums_, turned_;
  std::vector<Held> held_;
};

}  // namespace

KernelEntry swapped_matmul_kernel() {
  return KernelEntry::of<SwappedMatmul>("matmul.swapped", MatmulProblem::features);
}

}  // namespace kingpost::cpu
