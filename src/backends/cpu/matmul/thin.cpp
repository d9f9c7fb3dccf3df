// Matmul where one operand is only a few vectors. The other is read once, where it lies and in its
// own type, and the speed is that of reading it. The few vectors are first widened to f32.
//
// If the big matrix runs along the depth, each output is a dot product. If it runs across, a band
// of its columns is summed a few rows at a time, into sums that stay in L1. A constant is read
// from the tiled kernel's panels, so that one packed form serves every number of rows.
#include "backends/cpu/kernels.h"
#include "backends/cpu/matmul/long_sums.h"
#include "backends/cpu/matmul/problem.h"
#include "backends/cpu/matmul/right_panels.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class ThinMatmul final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    const std::optional<MatmulProblem> p = MatmulProblem::from(task, cpu.routines);
    if (!p || p->after) return Fit::none;
    const int64_t few = has_few_columns(*p) ? p->columns : p->rows;
    const Factor& big = has_few_columns(*p) ? p->left : p->rights.front();
    // A few more vectors still take less time than putting the right matrix into panels.
    const bool are_dots = p->left.depth_stride == 1 && p->rights.front().depth_stride == 1;
    const bool spares_packing = (are_dots || !has_few_columns(*p)) &&
                                !p->rights.front().is_packable() && !big.mxfp4 && !p->has_pairs;
    const int64_t most = spares_packing ? 12 : ThinProduct::most_rows;
    if (few > most || (has_few_columns(*p) && p->computes_left())) return Fit::none;
    if (reads_panels(*p, cpu.routines)) {
      return fit_if(true, big.slot.dtype != DType::f32 || few <= 4);
    }
    // Short dot products spend their time adding up lanes.
    const bool is_short = big.depth_stride == 1 && p->depth < 4 * cpu.routines.lanes * (few - 1);
    const bool has_panels = !has_few_columns(*p) && big.is_packable();
    return is_short || (has_panels && big.depth_stride != 1 && few > 6) ? Fit::poor : Fit::good;
  }

  ThinMatmul(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(MatmulProblem::from(task, cpu.routines).value()),
        swapped_(has_few_columns(p_)),
        few_(swapped_ ? p_.columns : p_.rows),
        many_(swapped_ ? p_.rows : p_.columns),
        twins_(std::ssize(p_.rights)),
        vector_pitch_(round_up(p_.depth, 16) + 16),
        has_panels_(reads_panels(p_, routines_)),
        are_dots_(!has_panels_ && big(0).depth_stride == 1),
        // Items start on a cache line of the big matrix, and have some work.
        unit_(has_panels_                     ? routines_.tile_columns
              : are_dots_ && p_.depth >= 1024 ? 8
                                              : 32),
        band_(round_up(std::max<int64_t>(cpu.caches.l1 / 2 / 4 / few_ / 64, 1) * 64, unit_)),
        span_(are_dots_ ? 2048 * routines_.lanes : 512 * rows_together),
        vectors_(thread_areas(checked_mul(twins_ * few_, vector_pitch_))),
        sums_(thread_areas(2 * twins_ * few_ * band_)),
        totals_(thread_areas(p_.depth > span_ ? 2 * few_ * band_ : 0)),
        held_(cpu.threads()) {
    const double cycles = static_cast<double>(p_.batches * twins_ * many_) *
                          static_cast<double>(p_.depth + 32) * static_cast<double>(few_ + 1) /
                          static_cast<double>(2 * routines_.lanes);
    // Across a matrix, each item's band should be wide, so there is one for each thread.
    const int64_t most = are_dots_ || has_panels_ ? 1 << 20 : std::max(cpu.threads(), p_.batches);
    items_ = cpu.items_for(cycles, std::min(most, p_.batches * ceil_div(many_, unit_)));
    for (int64_t twin = 0; twin < twins_ && has_panels_; ++twin) {
      panels_.emplace_back(p_, p_.rights[twin], routines_);
    }
  }

  bool packs(int operand) const override {
    return has_panels_ && std::ranges::any_of(p_.rights, [&](const Factor& right) {
             return right.slot.operand == operand;
           });
  }
  int64_t packed_bytes() const override {
    int64_t bytes = 0;
    for (const RightPanels& each : panels_) bytes += each.packed_bytes();
    return bytes;
  }
  void load() override {
    for (RightPanels& each : panels_) each.load(cpu_);
  }

  std::string describe() const override {
    return fmt::format("{} {} against one pass over the matrix, in {} items", few_,
                       few_ == 1 ? "vector" : "vectors", items_);
  }

  bool reads_unaligned(int operand) const override { return p_.is_only_right(operand); }

  void enqueue(const Launch& launch) override {
    std::ranges::fill(held_, Held{});
    const int64_t units = ceil_div(many_, unit_);
    for_each(items_, [&](int64_t item, int thread) {
      const Range range = even_part(p_.batches * units, items_, item);
      for (int64_t position = range.begin; position < range.end;) {
        const int64_t matrix = position / units;
        const int64_t count =
            std::min({range.end - position, units - position % units, band_ / unit_});
        const int64_t first = position % units * unit_;
        if (std::exchange(held_[thread].matrix, matrix) != matrix) {
          widen_vectors(launch, thread, matrix);
        }
        run_band(launch, thread, matrix, {first, std::min(first + count * unit_, many_)});
        position += count;
      }
    });
  }

 private:
  /// Rows of a matrix that are read side by side: as many streams as the prefetchers follow.
  static constexpr int64_t rows_together = 8;

  struct alignas(held_alignment) Held {
    int64_t matrix = -1;
  };

  static bool has_few_columns(const MatmulProblem& p) {
    return p.columns < p.rows && !p.rights.front().mxfp4;
  }

  /// Panels of pairs suit only the tiles, and a matrix narrower than a panel is mostly padding.
  static bool reads_panels(const MatmulProblem& p, const Routines& routines) {
    return !has_few_columns(p) && !p.has_pairs && p.columns >= routines.tile_columns &&
           std::ranges::all_of(p.rights, &Factor::is_packable);
  }

  const Factor& big(int64_t twin) const { return swapped_ ? p_.left : p_.rights[twin]; }

  float* vectors(const Launch& launch, int thread, int64_t twin) const {
    return vectors_.at(launch, thread) + (swapped_ ? twin * few_ * vector_pitch_ : 0);
  }

  void widen_vectors(const Launch& launch, int thread, int64_t matrix) const {
    for (int64_t twin = 0; twin < (swapped_ ? twins_ : 1); ++twin) {
      const Factor& small = swapped_ ? p_.rights[twin] : p_.left;
      float* out = vectors(launch, thread, twin);
      if (p_.computes_left()) {
        for (int64_t r = 0; r < few_; ++r) {
          p_.read_left_row(routines_, launch, matrix, r, out + r * vector_pitch_);
        }
      } else if (small.depth_stride == 1) {
        routines_.copy_rows(p_.matrix(launch, small, matrix), small.outer_stride, few_, p_.depth,
                            out, vector_pitch_);
      } else {
        routines_.transpose(p_.matrix(launch, small, matrix), small.depth_stride, p_.depth, few_,
                            {out}, vector_pitch_);
      }
      for (int64_t r = 0; r < few_ && big(0).mxfp4; ++r) {
        routines_.order_as_decoded(out + r * vector_pitch_, p_.depth);
      }
    }
  }

  void run_band(const Launch& launch, int thread, int64_t matrix, Range band) const {
    float* sums = sums_.at(launch, thread);
    const int64_t twin_pitch = few_ * band_;
    for (int64_t twin = 0; twin < twins_; ++twin) {
      const LongSums own{sums + twin * twin_pitch, totals_.at<double>(launch, thread), few_,
                         band.size(), band_};
      for (int64_t first = 0; first == 0 || first < p_.depth; first += span_) {
        const Range depth{first, std::min(first + span_, p_.depth)};
        const float* x = vectors(launch, thread, twin);
        if (has_panels_) {
          sum_panels(panels_[twin], band, depth, x, own.sums);
        } else {
          multiply(launch, big(twin), matrix, band, depth, x, own.sums);
        }
        own.gather(first == 0, depth.end == p_.depth);
      }
    }

    const Out out{pointer(launch.outputs[0]), p_.dtype};
    const auto finish = [&](int64_t position, int64_t count, const float* values) {
      const std::array results{values, values + (twins_ - 1) * twin_pitch};
      p_.epilogue->evaluate(launch, position, count, results, out + position);
    };
    if (!swapped_) {
      for (int64_t r = 0; r < few_; ++r) {
        finish((matrix * few_ + r) * many_ + band.begin, band.size(), sums + r * band_);
      }
      return;
    }
    float* turned = few_ == 1 ? sums : sums + twins_ * twin_pitch;
    for (int64_t twin = 0; twin < twins_ && few_ != 1; ++twin) {
      routines_.transpose({sums + twin * twin_pitch}, band_, few_, band.size(),
                          {turned + twin * twin_pitch}, few_);
    }
    finish((matrix * many_ + band.begin) * few_, band.size() * few_, turned);
  }

  void multiply(const Launch& launch, const Factor& factor, int64_t matrix, Range band, Range depth,
                const float* x, float* sums) const {
    ThinProduct product{few_,          band.size(), depth.size(),        x + depth.begin,
                        vector_pitch_, {},          factor.outer_stride, sums,
                        band_};
    if (factor.mxfp4) {
      constexpr int64_t block = Mxfp4Rows::block_elements;
      return routines_.thin_mxfp4_dots(
          product, factor.mxfp4->in(launch).part(band, {depth.begin / block, depth.end / block}));
    }
    product.w = p_.matrix(launch, factor, matrix) +
                (band.begin * factor.outer_stride + depth.begin * factor.depth_stride);
    if (factor.depth_stride == 1) return routines_.thin_dots(product);
    sum_across(product, factor.depth_stride);
  }

  void sum_panels(const RightPanels& panels, Range band, Range depth, const float* x,
                  float* sums) const {
    for (int64_t j = 0; j < band.size(); j += unit_) {
      routines_.thin_panel({few_, unit_, depth.size(), x + depth.begin, vector_pitch_,
                            panels.packed_at(band.begin + j, depth.begin), unit_, sums + j, band_});
    }
  }

  void sum_across(ThinProduct product, int64_t pitch) const {
    for (int64_t r = 0; r < few_; ++r) {
      std::fill_n(product.c + r * band_, round_up(product.columns, routines_.lanes), 0.0F);
    }
    product.w_pitch = pitch;
    // Short rows are few streams however many there are, and the sums are then loaded less often.
    const int64_t step =
        std::max(rows_together, cpu_.caches.l1 / 2 / (pitch * element_size(product.w.dtype) + 1));
    for (int64_t left = product.depth; left > 0; left -= step) {
      product.depth = std::min(left, step);
      routines_.thin_sums(product);
      product.x += product.depth;
      product.w = product.w + product.depth * pitch;
    }
  }

  MatmulProblem p_;
  bool swapped_;  ///< Whether the few vectors are the right operand's columns.
  int64_t few_, many_, twins_, vector_pitch_;
  bool has_panels_, are_dots_;
  int64_t unit_, band_;
  int64_t span_;  ///< The depth that is summed in f32.
  Area vectors_, sums_, totals_;
  std::vector<RightPanels> panels_;
  std::vector<Held> held_;
  int64_t items_ = 1;
};

}  // namespace

KernelEntry thin_matmul_kernel() {
  return KernelEntry::of<ThinMatmul>("matmul.thin", MatmulProblem::features);
}

}  // namespace kingpost::cpu
