// Attention in blocks, with an online softmax, and with everything transposed:
//
//     scores[key][query] = k q^T        sums[width][query] += v^T weights
//
// Each lane of a vector is then one query, so maxima, sums and rescaling need no shuffle, and the
// weights are already a panel for the second product. One panel of queries meets one block of keys
// in L1. An item is several panels, which share each block of keys and values from L2. Blocks that
// causality or the mask hide entirely are skipped.
//
// Where the processor has bf16 dot products, bf16 tensors stay so, and the weights are rounded to
// it.
#include <bit>
#include <functional>

#include "backends/cpu/attention/problem.h"
#include "backends/cpu/attention/settled_sums.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"

namespace kingpost::cpu {
namespace {

class TiledAttention final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& /*cpu*/) {
    return AttentionProblem::matches(task) ? Fit::good : Fit::none;
  }

  TiledAttention(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(task),
        scales_late_(p_.has_positive_scale()),
        pairs_(p_.can_pair(routines_)),
        width_(words(p_.width)),
        block_keys_(choose(task, "block_keys", 128, {64, 96, 192, 256})),
        panel_(routines_.tile_columns),
        key_blocks_(ceil_div(p_.keys, block_keys_)),
        block_floats_(block_keys_ * width_ +
                      words(block_keys_) * round_up(p_.value_width, routines_.tile_rows) + 16),
        panel_floats_(panel_ * (width_ + p_.value_width + 2) + 16),
        panels_(ceil_div(p_.queries, panel_)) {
    const int64_t heads = p_.batch * p_.heads;
    const double cycles = static_cast<double>(heads * panels_ * panel_) *
                          static_cast<double>(p_.keys + 16) *
                          static_cast<double>(p_.width + p_.value_width + 24) /
                          static_cast<double>(2 * routines_.lanes);
    const int64_t wanted = cpu.items_for(cycles, heads * panels_);
    const int64_t cached_panels = std::max<int64_t>(cpu.caches.l2 * 3 / 8 / 4 / panel_floats_, 1);
    parts_ = std::max(ceil_div(panels_, cached_panels), ceil_div(wanted, heads));
    threaded_ = wanted > 1;

    // Key heads are packed a wave at a time: as many as stay in the last cache, or keep all threads
    // busy.
    const int64_t head_floats = checked_mul(key_blocks_, block_floats_);
    const int64_t cached_heads = cpu.caches.l3 / 4 / 4 / std::max<int64_t>(head_floats, 1);
    const int64_t busy_heads = ceil_div(8 * cpu.threads(), p_.group() * parts_);
    wave_ = std::min(std::max(cached_heads, busy_heads), p_.batch * p_.key_heads);

    blocks_ = shared_area(checked_mul(wave_, head_floats));
    state_ = thread_areas(ceil_div(panels_, parts_) * panel_floats_);
    scores_ = thread_areas((block_keys_ + 1) * panel_);
    if (key_blocks_ > span_blocks) {
      settled_ =
          thread_areas(ceil_div(panels_, parts_) * panel_ * SettledSums::words(p_.value_width));
    }
  }

  std::string describe() const override {
    return fmt::format("{} queries by {} keys at a time, {} items for each head", panel_,
                       block_keys_, parts_);
  }

  void enqueue(const Launch& launch) override {
    p_.locate(launch);
    const int64_t seen = seen_blocks();
    const int64_t all = p_.batch * p_.key_heads;
    for (int64_t first = 0; first < all; first += wave_) {
      const int64_t count = std::min(wave_, all - first);
      for_each(threaded_, count * seen, [&](int64_t item, int) {
        pack_block(launch, first + item / seen, item % seen,
                   blocks_.at(launch) + item * block_floats_);
      });
      for_each(threaded_, count * p_.group() * parts_, [&](int64_t item, int thread) {
        const int64_t head = first * p_.group() + item / parts_;
        // Later queries see more keys, so they go first and the short items fill the gaps.
        const Range panels = even_part(panels_, parts_, parts_ - 1 - item % parts_);
        const float* blocks =
            blocks_.at(launch) + (head / p_.group() - first) * seen * block_floats_;
        run_item({launch, thread, head / p_.heads, head % p_.heads}, panels, blocks);
      });
    }
  }

 private:
  static constexpr int64_t span_blocks = 32;
  /// What a smaller weight adds may be lost: the largest is 1, and the result has 8 bits.
  static constexpr float least_weight = 0x1p-40F;

  struct Head {
    const Launch& launch;
    int thread;
    int64_t sample;
    int64_t head;
  };

  /// One panel of queries, and what has been summed for them so far.
  struct Panel {
    Range queries;
    float* q;
    float* sums;
    float* maximum;
    float* total;
    float* least_query;  ///< With pairs, the least size of a query's element that is not zero.
  };

  /// The words that hold some depth of a product.
  int64_t words(int64_t depth) const { return pairs_ ? ceil_div(depth, 2) : depth; }

  /// Element k along the depth, of an operand whose words are `step` apart.
  float element(const float* operand, int64_t k, int64_t step) const {
    if (!pairs_) return operand[k * step];
    const auto word = std::bit_cast<std::uint32_t>(operand[k / 2 * step]);
    return std::bit_cast<float>(k % 2 == 0 ? word << 16 : word & 0xffff0000U);
  }

  /// The blocks that some query sees. The rest of a cache is never read.
  int64_t seen_blocks() const { return ceil_div(p_.key_limit(p_.queries - 1), block_keys_); }

  Range keys_of(int64_t block) const {
    return {block * block_keys_, std::min((block + 1) * block_keys_, p_.keys)};
  }

  /// What ends a block, after its strips of keys and its strips of the values' widths.
  enum Trailer : std::uint8_t { values_are_finite = 1, least_key, least_value };

  float trailer(const float* block, Trailer word) const { return block[block_floats_ - word]; }

  void pack_block(const Launch& launch, int64_t key_head, int64_t block, float* out) const {
    const int64_t rows = routines_.tile_rows;
    const int64_t sample = key_head / p_.key_heads;
    const Range keys = keys_of(block);
    Strided k = p_.k.of(launch, sample, key_head % p_.key_heads).from(keys.begin, 0);
    k.pairs = pairs_;
    k.length = p_.width;
    pack_groups(routines_, k, keys.size(), width_, rows, out, rows * width_);

    const Strided by_key = p_.v.of(launch, sample, key_head % p_.key_heads).from(keys.begin, 0);
    const Strided v{by_key.data, 1, by_key.outer_stride, pairs_};
    float* values = out + block_keys_ * width_;
    const int64_t strip = rows * words(keys.size());
    const int64_t whole = keys.size() / v.word_elements();
    const int64_t floats = ceil_div(p_.value_width, rows) * strip;
    if (whole < words(keys.size())) {
      // A last key has no partner, so it is paired with itself, and gets a weight of zero there.
      std::fill_n(values, floats, 0.0F);
      routines_.deal_pairs(v.from(0, whole).data, 0, 1, p_.value_width, rows, values + whole * rows,
                           strip);
    }
    pack_groups(routines_, v, p_.value_width, whole, rows, values, strip);
    const In packed{values, pairs_ ? DType::bf16 : DType::f32};
    float* end = out + block_floats_;
    end[-values_are_finite] = routines_.all_finite(packed, floats * v.word_elements()) ? 1 : 0;
    if (!pairs_) return;
    end[-least_key] = least_in_groups(routines_, out, keys.size(), width_, rows, rows * width_);
    end[-least_value] =
        least_in_groups(routines_, values, p_.value_width, words(keys.size()), rows, strip);
  }

  Panel panel_at(const Head& head, Range panels, int64_t index) const {
    float* q = state_.at(head.launch, head.thread) + (index - panels.begin) * panel_floats_;
    float* sums = q + width_ * panel_;
    float* maximum = sums + p_.value_width * panel_;
    return {{index * panel_, std::min((index + 1) * panel_, p_.queries)},
            q,
            sums,
            maximum,
            maximum + panel_,
            maximum + 2 * panel_};
  }

  /// Calls body(settled sums, running sums) for each query of the panels.
  template <class Body>
  void each_query(const Head& head, Range panels, Body body) const {
    float* memory = settled_.at(head.launch, head.thread);
    for (int64_t index = panels.begin; index < panels.end; ++index) {
      const Panel panel = panel_at(head, panels, index);
      for (int64_t j = 0; j < panel.queries.size(); ++j) {
        body(SettledSums(memory, p_.value_width, softmax_scale()),
             RunningSums{panel.sums + j, panel_, panel.total[j], panel.maximum[j]});
        memory += SettledSums::words(p_.value_width);
      }
    }
  }

  float late_scale() const { return scales_late_ ? static_cast<float>(p_.scale) : 1; }
  /// The scale goes in before an additive mask does.
  float softmax_scale() const { return p_.adds_mask() ? 1 : late_scale(); }

  void run_item(const Head& head, Range panels, const float* blocks) const {
    for (int64_t index = panels.begin; index < panels.end; ++index) {
      start(head, panel_at(head, panels, index));
    }
    const bool is_long = seen_blocks() > span_blocks;
    if (is_long) each_query(head, panels, [](SettledSums sums, RunningSums) { sums.clear(); });
    for (int64_t block = 0; block < seen_blocks(); ++block) {
      if (block != 0 && block % span_blocks == 0) {
        each_query(head, panels, std::mem_fn(&SettledSums::take));
      }
      for (int64_t index = panels.begin; index < panels.end; ++index) {
        attend(head, panel_at(head, panels, index), keys_of(block), blocks + block * block_floats_);
      }
    }
    if (is_long) each_query(head, panels, std::mem_fn(&SettledSums::finish));
    for (int64_t index = panels.begin; index < panels.end; ++index) {
      finish(head, panel_at(head, panels, index));
    }
  }

  void start(const Head& head, const Panel& panel) const {
    Strided q = p_.q.of(head.launch, head.sample, head.head).from(panel.queries.begin, 0);
    q.pairs = pairs_;
    q.length = p_.width;
    pack_groups(routines_, q, panel.queries.size(), width_, panel_, panel.q, 0);
    if (pairs_) {
      *panel.least_query =
          least_in_groups(routines_, panel.q, panel.queries.size(), width_, panel_, 0);
    }
    if (!scales_late_) {
      routines_.affine({panel.q}, static_cast<float>(p_.scale), 0, {panel.q}, width_ * panel_);
    }
    std::fill_n(panel.sums, p_.value_width * panel_, 0.0F);
    std::fill_n(panel.maximum, panel_, hidden_score);
    std::fill_n(panel.total, panel_, 0.0F);
  }

  void attend(const Head& head, const Panel& panel, Range keys, const float* block) const {
    const int64_t rows = routines_.tile_rows;
    const int64_t stored_keys = keys.size();
    keys.end = std::min(keys.end, p_.key_limit(panel.queries.end - 1));
    if (keys.size() <= 0) return;
    const MaskCover cover = mask_cover(head, panel.queries, keys);
    if (!cover.any) return;

    float* scores = scores_.at(head.launch, head.thread);
    float* rescale = scores + block_keys_ * panel_;
    const int64_t columns = round_up(panel.queries.size(), routines_.lanes);
    routines_.multiply({.rows = keys.size(),
                        .columns = columns,
                        .depth = width_,
                        .a = block,
                        .a_step = rows,
                        .a_strip = rows * width_,
                        .b = panel.q,
                        .c = scores,
                        .c_pitch = panel_,
                        .pairs = pairs_ ? pairing_for(trailer(block, least_key), *panel.least_query)
                                        : Pairs::none});
    const bool hides_some = !cover.all || p_.key_limit(panel.queries.begin) < keys.end;
    if (hides_some) hide(head, panel.queries, keys, !cover.all, scores);
    routines_.softmax_block({scores, softmax_scale(), pairs_, keys.size(), columns, panel.maximum,
                             panel.total, rescale});

    const Product product{
        .rows = p_.value_width,
        .columns = columns,
        .depth = words(keys.size()),
        .a = block + block_keys_ * width_,
        .a_step = rows,
        .a_strip = rows * words(stored_keys),
        .b = scores,
        .c = panel.sums,
        .c_pitch = panel_,
        .earlier = panel.sums,
        .earlier_pitch = panel_,
        .column_scale = rescale,
        .pairs = pairs_ ? pairing_for(trailer(block, least_value), least_weight) : Pairs::none};
    const bool has_zero_weights = hides_some || (pairs_ && keys.size() % 2 != 0);
    if (has_zero_weights && trailer(block, values_are_finite) == 0) {
      return add_visible_values(head, panel.queries, keys, product);
    }
    routines_.multiply(product);
  }

  struct MaskCover {
    bool any = false;
    bool all = true;
  };

  MaskCover mask_cover(const Head& head, Range queries, Range keys) const {
    if (!p_.is_masked()) return {true, true};
    if (p_.mask_strides[2] == 0) queries.end = queries.begin + 1;
    // An additive mask is applied whatever it holds, so one visible key settles it.
    MaskCover cover{.all = !p_.adds_mask()};
    for (int64_t query = queries.begin; query < queries.end && (cover.all || !cover.any); ++query) {
      const AttentionProblem::MaskRow mask =
          p_.mask_row(head.launch, head.sample, head.head, query);
      const int64_t allowed = mask.count_allowed(keys);
      cover = {cover.any || allowed != 0, cover.all && allowed == keys.size()};
    }
    return cover;
  }

  void hide(const Head& head, Range queries, Range keys, bool by_mask, float* scores) const {
    if (by_mask && p_.mask_strides[3] == 1) {
      const In first =
          p_.mask_row(head.launch, head.sample, head.head, queries.begin).data + keys.begin;
      const int64_t pitch = p_.mask_strides[2];
      if (p_.adds_mask()) {
        routines_.mask_panel(first, pitch, queries.size(), keys.size(), late_scale(), scores);
      } else {
        routines_.hide_scores({first.data, queries.size(), keys.size(), pitch}, scores);
      }
      by_mask = false;
    }
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      float* column = scores + (query - queries.begin);
      const int64_t limit = std::clamp(p_.key_limit(query), keys.begin, keys.end);
      for (int64_t key = limit; key < keys.end; ++key) {
        column[(key - keys.begin) * panel_] = hidden_score;
      }
      if (!by_mask) continue;
      const AttentionProblem::MaskRow mask =
          p_.mask_row(head.launch, head.sample, head.head, query);
      if (p_.adds_mask()) mask.apply(routines_, {keys.begin, limit}, late_scale(), column, panel_);
      for (int64_t key = keys.begin; key < limit && !p_.adds_mask(); ++key) {
        if (!mask.allows(key)) column[(key - keys.begin) * panel_] = hidden_score;
      }
    }
  }

  /// A hidden key's weight of zero, times an infinite or NaN value, would spoil queries that do not
  /// see it. For such values this slow loop leaves hidden keys out.
  void add_visible_values(const Head& head, Range queries, Range keys,
                          const Product& product) const {
    const int64_t rows = routines_.tile_rows;
    for (int64_t j = 0; j < queries.size(); ++j) {
      const AttentionProblem::MaskRow mask =
          p_.mask_row(head.launch, head.sample, head.head, queries.begin + j);
      const int64_t visible = std::min(keys.end, p_.key_limit(queries.begin + j)) - keys.begin;
      for (int64_t r = 0; r < product.rows; ++r) {
        const float* values = product.a + r / rows * product.a_strip + r % rows;
        float& sum = product.c[r * panel_ + j];
        sum *= product.column_scale[j];
        for (int64_t k = 0; k < visible; ++k) {
          if (mask.allows(keys.begin + k)) {
            sum += element(values, k, rows) * element(product.b + j, k, panel_);
          }
        }
      }
    }
  }

  void finish(const Head& head, const Panel& panel) const {
    for (int64_t j = 0; j < panel_; ++j) {
      panel.total[j] = panel.total[j] == 0 ? p_.blind_result : 1 / panel.total[j];
    }
    for (int64_t r = 0; r < p_.value_width; ++r) {
      for (int64_t j = 0; j < panel_; ++j) panel.sums[r * panel_ + j] *= panel.total[j];
    }
    routines_.transpose({panel.sums}, panel_, p_.value_width, panel.queries.size(),
                        p_.output_row(head.launch, head.sample, head.head, panel.queries.begin),
                        p_.output_strides[2]);
  }

  AttentionProblem p_;
  bool scales_late_;  ///< Whether the softmax applies the scale, which it can if that is positive.
  bool pairs_;
  int64_t width_;  ///< Of the queries and keys, in words.
  int64_t block_keys_, panel_, key_blocks_, block_floats_, panel_floats_, panels_;
  int64_t parts_ = 1;  ///< Items for each head.
  int64_t wave_ = 1;
  bool threaded_ = false;
  Area blocks_, state_, scores_, settled_;
};

}  // namespace

KernelEntry tiled_attention_kernel() {
  return KernelEntry::of<TiledAttention>("attention.tiled", AttentionProblem::features);
}

}  // namespace kingpost::cpu
