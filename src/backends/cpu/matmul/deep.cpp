// Matmul with a small result and a long depth, as in a Gram matrix or a weight's gradient. The
// depth is what the threads share. Each packs one block of both operands at a time, into L2, and
// has sums of its own; those are added in a fixed order.
#include "backends/cpu/kernels.h"
#include "backends/cpu/matmul/long_sums.h"
#include "backends/cpu/matmul/right_panels.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class DeepMatmul final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    constexpr int64_t most_side = 256;
    const std::optional<MatmulProblem> p = MatmulProblem::from(task, cpu.routines);
    if (!p || p->batches != 1 || p->rights.size() != 1 || p->computes_left() || p->after ||
        p->depth == 0 || std::max(p->rows, p->columns) > most_side) {
      return Fit::none;
    }
    // The tiled kernel would have its threads pack the left operand for each other.
    const bool packs_left = p->left.slot.dtype != DType::f32 || p->left.depth_stride != 1;
    const bool is_small = packs_left && std::max(p->rows, p->columns) <= most_side / 2 &&
                          p->words() >= most_side * cpu.threads();
    const int64_t small_depth = p->rights.front().is_packable() ? 2048 : 1024;
    return p->words() >= (is_small ? small_depth : 8192) ? Fit::good : Fit::poor;
  }

  DeepMatmul(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(MatmulProblem::from(task, cpu.routines).value()),
        right_(p_, p_.rights.front(), routines_),
        pitch_(round_up(p_.columns, routines_.tile_columns)),
        block_depth_(
            choose(task, "block_depth", p_.columns <= 128 ? 128 : 256, {64, 128, 256, 512})),
        blocks_(ceil_div(p_.words(), block_depth_)),
        parts_(cpu.items_for(static_cast<double>((p_.rows + 16) * (pitch_ + 16)) *
                                 static_cast<double>(ceil_div(p_.words(), 2 * routines_.lanes)),
                             std::min(blocks_, 4 * cpu.threads()))),
        strips_(thread_areas(round_up(p_.rows, routines_.tile_rows) * block_depth_)),
        panels_(thread_areas(pitch_ * block_depth_)),
        sums_(shared_areas(p_.rows * pitch_, parts_)),
        totals_(thread_areas(ceil_div(blocks_, parts_) > span_blocks ? 2 * p_.rows * pitch_ : 0)) {}

  std::string describe() const override {
    return fmt::format("{} blocks of depth in {} parts", blocks_, parts_);
  }

  bool packs(int operand) const override {
    return operand == p_.rights.front().slot.operand && right_.is_packed();
  }
  int64_t packed_bytes() const override { return right_.packed_bytes(); }
  void load() override { right_.load(cpu_); }

  bool reads_unaligned(int operand) const override { return p_.is_only_right(operand); }

  void enqueue(const Launch& launch) override {
    for_each(parts_, [&](int64_t part, int thread) { run_part(launch, part, thread); });
    const Out out{pointer(launch.outputs[0]), p_.dtype};
    for (int64_t row = 0; row < p_.rows; ++row) {
      float* total = sums_.at(launch) + row * pitch_;
      for (int64_t part = 1; part < parts_; ++part) {
        add_into(routines_, total, sums_.at(launch, part) + row * pitch_, p_.columns);
      }
      p_.epilogue->evaluate(launch, row * p_.columns, p_.columns, {&total, 1},
                            out + row * p_.columns);
    }
  }

 private:
  static constexpr int64_t span_blocks = 128;

  Range depth_of(int64_t block) const {
    return {block * block_depth_, std::min((block + 1) * block_depth_, p_.words())};
  }

  void run_part(const Launch& launch, int64_t part, int thread) const {
    const int64_t rows = routines_.tile_rows;
    const Strided left = p_.strided(launch, p_.left, 0);
    const Range blocks = even_part(blocks_, parts_, part);
    const int64_t turn_depth = routines_.turn_depth(std::min(p_.rows, p_.columns) / 8);
    const int64_t turns =
        ceil_div(p_.rows, rows) * (pitch_ / routines_.tile_columns) * (block_depth_ / turn_depth);
    float* strips = strips_.at(launch, thread);
    float* panels = panels_.at(launch, thread);
    float* sums = sums_.at(launch, part);
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      const Range depth = depth_of(block);
      const Range next = depth_of((block + 1) % blocks_);
      pack_groups(routines_, left.from(0, depth.begin), p_.rows, depth.size(), rows, strips,
                  rows * depth.size());
      right_.pack(launch, 0, {0, p_.columns}, depth, panels);
      Prefetcher left_ahead(left.from(0, next.begin).region(p_.rows, next.size()), turns);
      Prefetcher right_ahead(right_.source(launch, 0, {0, p_.columns}, next), turns);
      const int64_t done = block - blocks.begin;
      Product product{.rows = p_.rows,
                      .columns = round_up(p_.columns, routines_.lanes),
                      .depth = depth.size(),
                      .a = strips,
                      .a_strip = rows * depth.size(),
                      .b = panels,
                      .b_panel = routines_.tile_columns * depth.size(),
                      .c = sums,
                      .c_pitch = pitch_,
                      .earlier = done % span_blocks == 0 ? nullptr : sums,
                      .earlier_pitch = pitch_,
                      .turn_depth = turn_depth,
                      .a_ahead = &left_ahead,
                      .b_ahead = &right_ahead};
      product.pairs =
          p_.pairing(routines_, product, right_.least_in(panels, p_.columns, depth.size()));
      routines_.multiply(product);
      const bool is_last = block + 1 == blocks.end;
      if (is_last || (done + 1) % span_blocks == 0) {
        LongSums{sums, totals_.at<double>(launch, thread), p_.rows, p_.columns, pitch_}.gather(
            done < span_blocks, is_last);
      }
      if (is_last) right_.restore_scale(product);
    }
  }

  MatmulProblem p_;
  RightPanels right_;
  int64_t pitch_, block_depth_, blocks_, parts_;
  Area strips_, panels_, sums_, totals_;
};

}  // namespace

KernelEntry deep_matmul_kernel() {
  return KernelEntry::of<DeepMatmul>("matmul.deep", MatmulProblem::features);
}

}  // namespace kingpost::cpu
