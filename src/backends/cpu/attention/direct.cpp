// Attention with few keys or few queries, as two products with a softmax between them:
//
//     scores[query][key] = q k^T        out[query][width] = weights v
//
// A query's scores are all there at once, so nothing is rescaled. Queries are read and outputs are
// written where they lie, and the queries of all the heads that share a key head are the rows of
// one matrix. Each thread packs the keys and values for itself, so none waits for another. It keeps
// them if they fit in L2, and otherwise packs them a block at a time for all the rows together.
// The keys after the last that a row sees are skipped, whether causality or a mask hides them.
#include <limits>

#include "backends/cpu/attention/problem.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"
#include "base/shape.h"

namespace kingpost::cpu {
namespace {

class DirectAttention final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    if (!AttentionProblem::matches(task)) return Fit::none;
    const AttentionProblem p(task);
    if (!p.has_positive_scale() || p.width == 0 || p.keys == 0 || p.keys > most_keys) {
      return Fit::none;
    }
    const int64_t rows = p.group() * p.queries;
    const bool has_enough_jobs = p.batch * p.key_heads >= cpu.threads();
    // The thin kernel packs nothing, and can share out the keys.
    if (p.is_thin(cpu.routines) && (rows <= ThinProduct::most_rows || !has_enough_jobs)) {
      return Fit::poor;
    }
    // Pairs halve the time of the products, which only count with more keys.
    if (p.can_pair(cpu.routines) && p.keys > cpu.routines.tile_columns) return Fit::poor;
    const bool keeps_keys = p.keys <= keys_in(p, cpu.caches.l2 / 2);
    // The tiled kernel takes one head at a time, so few queries leave its lanes empty.
    const bool is_good = rows <= most_slab_rows || p.queries < 8 * cpu.routines.lanes
                             ? keeps_keys || has_enough_jobs || rows >= 32 * cpu.threads()
                             : keeps_keys && p.keys <= 320;
    return is_good ? Fit::good : Fit::poor;
  }

  DirectAttention(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(task),
        rows_(p_.group() * p_.queries),
        keeps_keys_(p_.keys <= keys_in(p_, cpu.caches.l2 / 2)),
        block_keys_(keeps_keys_ ? p_.keys
                                : round_up(keys_in(p_, cpu.caches.l2 / 8), routines_.tile_columns)),
        score_pitch_(odd_lines(p_.keys)),
        sum_pitch_(odd_lines(p_.value_width)),
        query_pitch_(p_.q.slot.dtype == DType::f32 ? stride_of_rows(p_.q.strides) : 0),
        output_pitch_(p_.q.slot.dtype == DType::f32 ? stride_of_rows(p_.output_strides) : 0),
        held_(cpu.threads()) {
    const int64_t jobs = p_.batch * p_.key_heads;
    const double cycles = real(jobs) * real(rows_ + 8) * real(p_.keys + 8) *
                          real(p_.width + p_.value_width + 24) / real(2 * routines_.lanes);
    const int64_t wanted = cpu.items_for(cycles, 1 << 20);
    // A slab's scores should stay in L1. But if each slab packs the keys again, fewer are better.
    const int64_t most_rows =
        keeps_keys_ ? std::min(cpu.caches.l1 / 2 / 4 / (score_pitch_ + sum_pitch_),
                               ceil_div(rows_, ceil_div(wanted, jobs)))
                    : ceil_div(rows_, ceil_div(std::min(wanted, cpu.threads()), jobs));
    slab_rows_ = round_up(std::clamp<int64_t>(most_rows, 1, most_slab_rows), routines_.tile_rows);
    slabs_ = ceil_div(rows_, slab_rows_);
    items_ = std::min(wanted, jobs * slabs_);
    const bool has_more_jobs = keeps_keys_ && jobs >= 2 * cpu.threads();
    prefetches_ =
        choose(task, "prefetch", has_more_jobs && bytes_moved(task) > cpu.caches.l2 / 2 ? 1 : 0,
               {0, 1}) != 0;

    if (p_.is_masked()) {
      const Dims sizes{p_.batch, p_.heads, p_.queries};
      for (int axis = 0; axis < sizes.rank(); ++axis) {
        mask_rows_.push_back(p_.mask_strides[axis] == 0 ? 1 : sizes[axis]);
      }
      end_strides_ = broadcast_strides(mask_rows_, dense_strides(mask_rows_), sizes);
      mask_ends_ = shared_area(element_count(mask_rows_));
    }
    keys_ = thread_areas(round_up(block_keys_, routines_.tile_columns) * p_.width);
    values_ = thread_areas(block_keys_ * round_up(p_.value_width, routines_.tile_columns));
    queries_ = thread_areas(query_pitch_ > 0 ? 0 : slab_rows_ * odd_lines(p_.width));
    scores_ = thread_areas(slab_rows_ * score_pitch_);
    sums_ = thread_areas(slab_rows_ * sum_pitch_);
  }

  std::string describe() const override {
    return fmt::format("{} queries by {} keys at a time, in {} items", slab_rows_, block_keys_,
                       items_);
  }

  void enqueue(const Launch& launch) override {
    p_.locate(launch);
    std::ranges::fill(held_, Held{});
    if (p_.is_masked()) find_mask_ends(launch);
    for_each(items_, [&](int64_t item, int thread) {
      const Range range = even_part(p_.batch * p_.key_heads * slabs_, items_, item);
      for (int64_t index = range.begin; index < range.end; ++index) {
        const int64_t job = index / slabs_;
        const int64_t row = index % slabs_ * slab_rows_;
        const bool is_packed = keeps_keys_ && std::exchange(held_[thread].job, job) == job;
        if (!is_packed && prefetches_) {
          aim_at((job + 1) % (p_.batch * p_.key_heads), launch, thread);
        }
        attend({launch,
                thread,
                job / p_.key_heads,
                job % p_.key_heads,
                {row, std::min(row + slab_rows_, rows_)},
                is_packed});
      }
    });
  }

 private:
  static constexpr int64_t most_slab_rows = 96;
  /// It bounds the scores' memory.
  static constexpr int64_t most_keys = 8192;
  /// The most values that are summed one after another, which bounds the error.
  static constexpr int64_t run_keys = 320;

  /// Some of the queries that share a key head.
  struct Slab {
    const Launch& launch;
    int thread;
    int64_t sample;
    int64_t key_head;
    Range rows;
    bool is_packed;  ///< Whether the thread has its keys and values already.
  };

  /// The keys that each row of a slab sees.
  using Limits = std::array<int64_t, most_slab_rows>;

  struct alignas(held_alignment) Held {
    int64_t job = -1;
    bool values_are_finite = true;
    /// For the next job's queries, keys and values.
    std::array<Prefetcher, 3> ahead{};
  };

  /// A head's rows are short and far apart, and often in another core's cache, so the hardware
  /// would fetch them one at a time.
  void aim_at(int64_t job, const Launch& launch, int thread) {
    const int64_t sample = job / p_.key_heads;
    const int64_t head = job % p_.key_heads;
    const int64_t keys = p_.key_limit(p_.queries - 1);
    const int64_t turns =
        rows_ * keys * (p_.width + p_.value_width) / (p_.causal ? 2 : 1) /
        (routines_.tile_rows * routines_.tile_columns * routines_.easy_turn_depth);
    held_[thread].ahead = {
        {{p_.q.of(launch, sample, head * p_.group()).region(p_.queries, p_.width), turns},
         {p_.k.of(launch, sample, head).region(keys, p_.width), turns},
         {p_.v.of(launch, sample, head).region(keys, p_.value_width), turns}}};
  }

  void multiply(const Slab& slab, Product product) {
    if (prefetches_) {
      auto& [queries, keys, values] = held_[slab.thread].ahead;
      product.turn_depth = routines_.easy_turn_depth;
      product.a_ahead = &queries;
      product.b_ahead = &keys;
      product.c_ahead = &values;
    }
    routines_.multiply(product);
  }

  static int64_t keys_in(const AttentionProblem& p, int64_t bytes) {
    return std::max<int64_t>(bytes / 4 / (p.width + p.value_width), 1);
  }

  /// How far apart the rows of a group of heads are, or 0 if they are not evenly spaced.
  int64_t stride_of_rows(const Dims& strides) const {
    if (p_.queries == 1 && p_.group() > 1) return std::max<int64_t>(strides[1], 0);
    const bool is_even = p_.group() == 1 || strides[1] == p_.queries * strides[2];
    return is_even ? std::max<int64_t>(strides[2], 0) : 0;
  }

  int64_t head_of(const Slab& slab, int64_t r) const {
    return slab.key_head * p_.group() + (slab.rows.begin + r) / p_.queries;
  }
  int64_t query_of(const Slab& slab, int64_t r) const { return (slab.rows.begin + r) % p_.queries; }

  AttentionProblem::MaskRow mask_of(const Slab& slab, int64_t r) const {
    return p_.mask_row(slab.launch, slab.sample, head_of(slab, r), query_of(slab, r));
  }
  Out output_of(const Slab& slab, int64_t r) const {
    return p_.output_row(slab.launch, slab.sample, head_of(slab, r), query_of(slab, r));
  }

  /// Calls body(rows of the slab, head, first query) for each head that has some.
  template <class Body>
  void for_heads(const Slab& slab, Body body) const {
    for (int64_t r = 0, end = 0; r < slab.rows.size(); r = end) {
      const int64_t query = query_of(slab, r);
      end = std::min(r + p_.queries - query, slab.rows.size());
      body(Range{r, end}, head_of(slab, r), query);
    }
  }

  /// Once for each row of the mask, which heads often share.
  void find_mask_ends(const Launch& launch) const {
    for_each_line(element_count(mask_rows_), p_.keys / 8, [&](int64_t row, int /*thread*/) {
      const Dims at = unravel(row, mask_rows_);
      mask_ends_.at<int>(launch)[row] =
          static_cast<int>(p_.mask_row(launch, at[0], at[1], at[2]).end_of_allowed(p_.keys));
    });
  }

  Limits limits_of(const Slab& slab) const {
    Limits limits;
    for_heads(slab, [&](Range rows, int64_t head, int64_t query) {
      for (int64_t r = rows.begin; r < rows.end; ++r, ++query) {
        limits[r] = p_.key_limit(query);
        if (!p_.is_masked()) continue;
        const int64_t row =
            slab.sample * end_strides_[0] + head * end_strides_[1] + query * end_strides_[2];
        limits[r] = std::min<int64_t>(limits[r], mask_ends_.at<int>(slab.launch)[row]);
      }
    });
    return limits;
  }

  void apply_mask(const Slab& slab, const Limits& limits, float factor) const {
    float* scores = scores_.at(slab.launch, slab.thread);
    for_heads(slab, [&](Range rows, int64_t head, int64_t query) {
      AttentionProblem::MaskRow mask = p_.mask_row(slab.launch, slab.sample, head, query);
      for (int64_t r = rows.begin; r < rows.end; ++r, mask.data = mask.data + p_.mask_strides[2]) {
        mask.apply(routines_, {0, limits[r]}, factor, scores + r * score_pitch_);
      }
    });
  }

  void attend(const Slab& slab) {
    const Limits limits = limits_of(slab);
    // The rest of a cache is never read.
    const int64_t seen = p_.key_limit(p_.queries - 1);
    const auto block_at = [&](int64_t key) {
      return Range{key, std::min(key + block_keys_, seen)};
    };

    const Product queries = queries_of(slab);
    for (int64_t key = 0; key < seen; key += block_keys_) {
      score(slab, limits, block_at(key), queries);
    }
    float* scores = scores_.at(slab.launch, slab.thread);
    const auto scale = static_cast<float>(p_.scale);
    // The scale goes in before an additive mask does.
    if (p_.is_masked()) apply_mask(slab, limits, p_.adds_mask() ? scale : 1);
    std::array<float, most_slab_rows> totals;
    routines_.softmax_rows({scores, score_pitch_, slab.rows.size(), limits.data(),
                            p_.adds_mask() ? 1 : scale, totals.data()});
    for (int64_t key = 0; key == 0 || key < seen; key += block_keys_) {
      add_values(slab, limits, block_at(key), key + block_keys_ >= seen);
    }
    for (int64_t r = 0; r < slab.rows.size() && p_.blind_result != 0; ++r) {
      if (totals[r] != 0) continue;
      const Out row = output_of(slab, r);
      routines_.affine(row.in(), p_.blind_result, 0, row, p_.value_width);
    }
  }

  /// A product whose left operand is the slab's queries.
  Product queries_of(const Slab& slab) const {
    const auto first = [&](int64_t head, int64_t query) {
      return p_.q.of(slab.launch, slab.sample, head).from(query, 0).data;
    };
    if (query_pitch_ > 0) {
      return {.a = static_cast<const float*>(first(head_of(slab, 0), query_of(slab, 0)).data),
              .a_pitch = query_pitch_};
    }
    float* rows = queries_.at(slab.launch, slab.thread);
    const int64_t pitch = odd_lines(p_.width);
    for_heads(slab, [&](Range some, int64_t head, int64_t query) {
      routines_.copy_rows(first(head, query), p_.q.strides[2], some.size(), p_.width,
                          rows + some.begin * pitch, pitch);
    });
    return {.a = rows, .a_pitch = pitch};
  }

  /// Calls body(rows, count) for `step` rows at a time, of which some see `count` of the keys.
  template <class Body>
  static void for_strips(const Slab& slab, const Limits& limits, Range keys, int64_t step,
                         Body body) {
    for (int64_t r = 0; r < slab.rows.size(); r += step) {
      const int64_t end = std::min(r + step, slab.rows.size());
      const int64_t limit = *std::max_element(limits.begin() + r, limits.begin() + end);
      body(Range{r, end}, std::clamp<int64_t>(limit - keys.begin, 0, keys.size()));
    }
  }

  int64_t usual_step() const {
    const bool limits_vary = p_.causal || (p_.is_masked() && mask_rows_[2] > 1);
    return limits_vary ? routines_.tile_rows : slab_rows_;
  }

  void score(const Slab& slab, const Limits& limits, Range keys, Product product) {
    float* panels = keys_.at(slab.launch, slab.thread);
    const float* queries = product.a;
    product.depth = p_.width;
    product.b = panels;
    product.b_panel = routines_.tile_columns * p_.width;
    product.c_pitch = score_pitch_;
    if (!slab.is_packed) {
      pack_groups(routines_, p_.k.of(slab.launch, slab.sample, slab.key_head).from(keys.begin, 0),
                  keys.size(), p_.width, routines_.tile_columns, panels, product.b_panel);
    }
    for_strips(slab, limits, keys, usual_step(), [&](Range rows, int64_t count) {
      product.rows = rows.size();
      product.columns = round_up(count, routines_.lanes);
      product.a = queries + rows.begin * product.a_pitch;
      product.c = scores_.at(slab.launch, slab.thread) + rows.begin * score_pitch_ + keys.begin;
      multiply(slab, product);
    });
  }

  bool all_finite(const Strided& values, int64_t keys) const {
    const int64_t together = values.outer_stride == p_.value_width ? keys : 1;
    for (int64_t key = 0; key < keys; key += together) {
      if (!routines_.all_finite(values.from(key, 0).data, together * p_.value_width)) return false;
    }
    return true;
  }

  void add_values(const Slab& slab, const Limits& limits, Range keys, bool finishes) {
    const int64_t width = routines_.tile_columns;
    float* panels = values_.at(slab.launch, slab.thread);
    bool& is_finite = held_[slab.thread].values_are_finite;
    if (!slab.is_packed) {
      const Strided v = p_.v.of(slab.launch, slab.sample, slab.key_head).from(keys.begin, 0);
      pack_groups(routines_, {v.data, 1, v.outer_stride}, p_.value_width, keys.size(), width,
                  panels, width * keys.size());
      is_finite = !(p_.causal || p_.is_masked()) || all_finite(v, keys.size());
    }
    if (!is_finite && p_.is_masked()) {
      add_visible_values(slab, limits, keys);
      if (finishes) store_sums(slab);
      return;
    }
    const bool stores_directly = finishes && output_pitch_ > 0;
    float* sums = sums_.at(slab.launch, slab.thread);
    float* c = stores_directly ? static_cast<float*>(output_of(slab, 0).data) : sums;
    const int64_t c_pitch = stores_directly ? output_pitch_ : sum_pitch_;
    const float* weights = scores_.at(slab.launch, slab.thread) + keys.begin;
    // A hidden key's weight of zero would not hide an infinite or NaN value, so those go by rows.
    for_strips(slab, limits, keys, is_finite ? usual_step() : 1, [&](Range rows, int64_t count) {
      for (int64_t key = 0; key == 0 || key < count; key += run_keys) {
        const bool is_last = key + run_keys >= count;
        float* own_sums = sums + rows.begin * sum_pitch_;
        multiply(slab, {.rows = rows.size(),
                        .columns = p_.value_width,
                        .depth = std::min(run_keys, count - key),
                        .a = weights + rows.begin * score_pitch_ + key,
                        .a_pitch = score_pitch_,
                        .b = panels + key * width,
                        .b_panel = width * keys.size(),
                        .c = is_last ? c + rows.begin * c_pitch : own_sums,
                        .c_pitch = is_last ? c_pitch : sum_pitch_,
                        .earlier = keys.begin + key == 0 ? nullptr : own_sums,
                        .earlier_pitch = sum_pitch_});
      }
    });
    if (finishes && !stores_directly) store_sums(slab);
  }

  /// The slow loop for values that are not all finite, which leaves out those that the mask hides.
  void add_visible_values(const Slab& slab, const Limits& limits, Range keys) const {
    const int64_t width = routines_.tile_columns;
    const float* panels = values_.at(slab.launch, slab.thread);
    for (int64_t r = 0; r < slab.rows.size(); ++r) {
      const AttentionProblem::MaskRow mask = mask_of(slab, r);
      const float* weights = scores_.at(slab.launch, slab.thread) + r * score_pitch_;
      float* sums = sums_.at(slab.launch, slab.thread) + r * sum_pitch_;
      if (keys.begin == 0) std::fill_n(sums, p_.value_width, 0.0F);
      for (int64_t key = keys.begin; key < std::min(keys.end, limits[r]); ++key) {
        if (!mask.allows(key)) continue;
        const float* values = panels + (key - keys.begin) * width;
        for (int64_t j = 0; j < p_.value_width; ++j) {
          sums[j] += weights[key] * values[j / width * width * keys.size() + j % width];
        }
      }
    }
  }

  void store_sums(const Slab& slab) const {
    const float* sums = sums_.at(slab.launch, slab.thread);
    for_heads(slab, [&](Range rows, int64_t head, int64_t query) {
      Out out = p_.output_row(slab.launch, slab.sample, head, query);
      for (int64_t r = rows.begin; r < rows.end; ++r, out = out + p_.output_strides[2]) {
        routines_.convert({sums + r * sum_pitch_}, out, p_.value_width);
      }
    });
  }

  AttentionProblem p_;
  int64_t rows_;  ///< For each key head.
  bool keeps_keys_;
  int64_t block_keys_, score_pitch_, sum_pitch_;
  int64_t query_pitch_, output_pitch_;  ///< Each is 0 unless the tiles can use the tensor in place.
  int64_t slab_rows_ = 0;
  int64_t slabs_ = 0;
  int64_t items_ = 0;
  bool prefetches_ = false;
  Dims mask_rows_;  ///< How many differ, along the batch, the heads and the queries.
  Dims end_strides_;
  Area mask_ends_, keys_, values_, queries_, scores_, sums_;
  std::vector<Held> held_;
};

}  // namespace

KernelEntry direct_attention_kernel() {
  return KernelEntry::of<DirectAttention>("attention.direct", AttentionProblem::features);
}

}  // namespace kingpost::cpu
