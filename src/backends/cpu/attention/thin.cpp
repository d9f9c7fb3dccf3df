// Attention for a few queries, as in decoding, whose speed is that of reading the keys and values.
// They are read where they lie, once for all the queries of the heads that share them. With too few
// heads for the threads, the keys are split too, and the parts' softmaxes are joined at the end.
#include <cmath>
#include <functional>
#include <limits>

#include "backends/cpu/attention/problem.h"
#include "backends/cpu/attention/settled_sums.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class ThinAttention final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    if (!AttentionProblem::matches(task)) return Fit::none;
    return AttentionProblem(task).is_thin(cpu.routines) ? Fit::good : Fit::none;
  }

  ThinAttention(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(task),
        rows_(p_.group() * p_.queries),
        bundles_(ceil_div(rows_, most_rows)),
        jobs_(p_.batch * p_.key_heads * bundles_),
        row_pitch_(round_up(p_.value_width, 16) + 16) {
    const double cycles = static_cast<double>(jobs_ * (std::min(rows_, most_rows) + 2)) *
                          static_cast<double>(p_.keys + 16) *
                          static_cast<double>(p_.width + p_.value_width + 64) /
                          static_cast<double>(2 * routines_.lanes);
    const int64_t wanted = cpu.items_for(cycles, 2 * cpu.threads());
    splits_ =
        std::clamp<int64_t>(ceil_div(wanted, jobs_), 1, std::max<int64_t>(p_.keys / block_keys, 1));
    items_ = cpu.items_for(cycles, jobs_ * splits_);
    parts_ = shared_area(jobs_ * splits_ * most_rows * row_pitch_);
    queries_ = thread_areas(most_rows * p_.width);
    scores_ = thread_areas(most_rows * block_keys);
    if (p_.keys > span_keys) {
      settled_ = thread_areas(most_rows * SettledSums::words(p_.value_width));
    }
  }

  std::string describe() const override {
    return fmt::format("{} queries for each key head, keys in {} parts", rows_, splits_);
  }

  void enqueue(const Launch& launch) override {
    p_.locate(launch);
    for_each(items_, [&](int64_t item, int thread) {
      const Range range = even_part(jobs_ * splits_, items_, item);
      for (int64_t part = range.begin; part < range.end; ++part) {
        run_part(launch, thread, part);
        if (splits_ == 1) join(launch, part);
      }
    });
    for (int64_t job = 0; job < jobs_ && splits_ > 1; ++job) join(launch, job);
  }

 private:
  static constexpr int64_t most_rows = ThinProduct::most_rows;
  static constexpr int64_t block_keys = 128;
  static constexpr int64_t span_keys = 8 * block_keys;

  /// Up to `most_rows` queries that share a key head.
  struct Job {
    int64_t sample;
    int64_t key_head;
    Range rows;
  };

  Job job_at(int64_t index) const {
    const int64_t key_head = index / bundles_;
    return {key_head / p_.key_heads, key_head % p_.key_heads,
            even_part(rows_, bundles_, index % bundles_)};
  }

  int64_t head_of(const Job& job, int64_t r) const {
    return job.key_head * p_.group() + (job.rows.begin + r) / p_.queries;
  }
  int64_t query_of(const Job& job, int64_t r) const { return (job.rows.begin + r) % p_.queries; }

  /// A row of one part is its sums, and at its end their maximum score and total weight.
  float* part_row(const Launch& launch, int64_t part, int64_t r) const {
    return parts_.at(launch) + (part * most_rows + r) * row_pitch_;
  }
  float& maximum(float* row) const { return row[row_pitch_ - 2]; }
  float& total(float* row) const { return row[row_pitch_ - 1]; }

  void run_part(const Launch& launch, int thread, int64_t part) const {
    const Job job = job_at(part / splits_);
    float* queries = queries_.at(launch, thread);
    float* scores = scores_.at(launch, thread);
    for (int64_t r = 0; r < job.rows.size(); ++r) {
      const In q = p_.q.of(launch, job.sample, head_of(job, r)).from(query_of(job, r), 0).data;
      routines_.affine(q, static_cast<float>(p_.scale), 0, {queries + r * p_.width}, p_.width);
      std::fill_n(part_row(launch, part, r), row_pitch_, 0.0F);
      maximum(part_row(launch, part, r)) = hidden_score;
    }
    const Strided k = p_.k.of(launch, job.sample, job.key_head);
    const Strided v = p_.v.of(launch, job.sample, job.key_head);
    const Range all = even_part(p_.key_limit(p_.queries - 1), splits_, part % splits_);
    const auto each_row = [&](auto body) {
      for (int64_t r = 0; r < job.rows.size(); ++r) {
        float* row = part_row(launch, part, r);
        float* memory = settled_.at(launch, thread) + r * SettledSums::words(p_.value_width);
        body(SettledSums(memory, p_.value_width, 1), RunningSums{row, 1, total(row), maximum(row)});
      }
    };
    const bool is_long = all.size() > span_keys;
    if (is_long) each_row([](SettledSums settled, RunningSums) { settled.clear(); });
    for (int64_t first = all.begin; first < all.end; first += block_keys) {
      if (first != all.begin && (first - all.begin) % span_keys == 0) {
        each_row(std::mem_fn(&SettledSums::take));
      }
      const Range keys{first, std::min(first + block_keys, all.end)};
      routines_.thin_dots({job.rows.size(), keys.size(), p_.width, queries, p_.width,
                           k.from(first, 0).data, k.outer_stride, scores, block_keys});
      bool hides_some = false;
      for (int64_t r = 0; r < job.rows.size(); ++r) {
        hides_some |= hide(launch, job, r, keys, scores + r * block_keys);
        weigh(scores + r * block_keys, keys.size(), part_row(launch, part, r));
      }
      const ThinProduct product{
          job.rows.size(), p_.value_width,        keys.size(),    scores,
          block_keys,      v.from(first, 0).data, v.outer_stride, part_row(launch, part, 0),
          row_pitch_};
      if (hides_some) {
        add_visible_values(launch, job, keys, product);
      } else {
        add_values(product);
      }
    }
    if (is_long) each_row(std::mem_fn(&SettledSums::finish));
  }

  /// Applies causality and the mask. Returns whether the row has a hidden key.
  bool hide(const Launch& launch, const Job& job, int64_t r, Range keys, float* scores) const {
    const AttentionProblem::MaskRow mask =
        p_.mask_row(launch, job.sample, head_of(job, r), query_of(job, r));
    const int64_t limit = p_.key_limit(query_of(job, r));
    const Range seen{keys.begin, std::clamp(limit, keys.begin, keys.end)};
    if (p_.is_masked()) mask.apply(routines_, seen, 1, scores);
    std::fill(scores + seen.size(), scores + keys.size(), hidden_score);
    return mask.count_allowed(seen) != keys.size();
  }

  /// Turns scores into weights, and shrinks the row's earlier sums if its maximum has grown.
  void weigh(float* scores, int64_t count, float* row) const {
    const float most = routines_.maximum({scores}, count);
    if (most > maximum(row)) {
      const float rescale = std::exp(maximum(row) - most);
      routines_.affine({row}, rescale, 0, {row}, p_.value_width);
      total(row) *= rescale;
      maximum(row) = most;
    }
    total(row) += routines_.exponentials({scores}, maximum(row) == hidden_score ? 0 : maximum(row),
                                         scores, count);
  }

  /// Takes few enough keys at a time that their values are read nearly in order.
  void add_values(ThinProduct product) const {
    constexpr int64_t keys_together = 16;
    for (int64_t left = product.depth; left > 0; left -= keys_together) {
      product.depth = std::min(left, keys_together);
      routines_.thin_sums(product);
      product.x += product.depth;
      product.w = product.w + product.depth * product.w_pitch;
    }
  }

  /// Leaves hidden keys out altogether, since their values may be NaN.
  void add_visible_values(const Launch& launch, const Job& job, Range keys,
                          const ThinProduct& all) const {
    for (int64_t r = 0; r < all.rows; ++r) {
      const AttentionProblem::MaskRow mask =
          p_.mask_row(launch, job.sample, head_of(job, r), query_of(job, r));
      const int64_t visible = std::min(keys.end, p_.key_limit(query_of(job, r))) - keys.begin;
      for (int64_t begin = 0, end = 0; begin < visible; begin = ++end) {
        while (end < visible && mask.allows(keys.begin + end)) ++end;
        add_values({1, all.columns, end - begin, all.x + r * all.x_pitch + begin, 0,
                    all.w + begin * all.w_pitch, all.w_pitch, all.c + r * all.c_pitch, 0});
      }
    }
  }

  void join(const Launch& launch, int64_t index) const {
    const Job job = job_at(index);
    for (int64_t r = 0; r < job.rows.size(); ++r) {
      float* row = part_row(launch, index * splits_, r);
      for (int64_t split = 1; split < splits_; ++split) {
        float* other = part_row(launch, index * splits_ + split, r);
        const float most =
            std::max({maximum(row), maximum(other), std::numeric_limits<float>::lowest()});
        const float ours = std::exp(maximum(row) - most);
        const float theirs = std::exp(maximum(other) - most);
        for (int64_t j = 0; j < p_.value_width; ++j) row[j] = row[j] * ours + other[j] * theirs;
        total(row) = total(row) * ours + total(other) * theirs;
        maximum(row) = most;
      }
      routines_.affine({row}, total(row) == 0 ? p_.blind_result : 1 / total(row), 0,
                       p_.output_row(launch, job.sample, head_of(job, r), query_of(job, r)),
                       p_.value_width);
    }
  }

  AttentionProblem p_;
  int64_t rows_, bundles_, jobs_, row_pitch_;
  int64_t splits_ = 1;
  int64_t items_ = 1;
  Area parts_, queries_, scores_, settled_;
};

}  // namespace

KernelEntry thin_attention_kernel() {
  return KernelEntry::of<ThinAttention>("attention.thin", AttentionProblem::features);
}

}  // namespace kingpost::cpu
