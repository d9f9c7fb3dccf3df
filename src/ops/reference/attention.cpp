// Each task takes a block of one head's queries, and holds their whole rows of scores.
#include "ops/model_parts/attention.h"

#include "base/shape.h"
#include "ops/reference/product.h"
#include "ops/reference/reductions.h"
#include "ops/reference/vectorised.h"
#include "ops/reference/walk.h"

namespace kingpost {
namespace {

constexpr int64_t attention_query_block = 48;

/// The keys and values of one head, in blocks of `product_depth` keys.
struct KeyHead {
  std::vector<PackedColumns> keys, values;
  /// No key has a larger norm, so one estimate serves for a whole row of scores.
  LineNorms largest_key;
  std::vector<LineNorms> value_norms;
};

/// What the error of a query's output depends on.
struct ProbabilityRow {
  int64_t visible = 0;
  LineNorms norms;
  /// The relative error of the denominator.
  double shared_error = 0;
};

struct AttentionScratch {
  Lines lines;
  std::vector<double> scores, totals;
  EstimateBuffer mask, buffer;
};

void raise_to(SquareNorms& largest, SquareNorms norms) {
  largest = {std::max(largest.level, norms.level), std::max(largest.spread, norms.spread)};
}

class AttentionReference {
 public:
  AttentionReference(const AttentionGeometry& g, const ReferenceCall& call)
      : g_(g),
        call_(call),
        mask_(Walk::broadcast(call.inputs[3].type.shape, {g.batch, g.heads, g.queries, g.keys})),
        heads_(g.batch * g.key_heads) {
    // Probabilities may be rounded to the narrowest type at hand before they meet the values.
    for (int i = 0; i < 3; ++i) {
      const Precision precision = precision_of(call.inputs[i].type.dtype);
      if (precision.roundoff > stored_.roundoff) stored_ = precision;
    }
  }

  void run() {
    for_each_range<Lines>(call_.parallel, std::ssize(heads_), 1,
                          [&](Range head, Lines& lines) { pack_head(head.begin, lines); });
    const int64_t blocks = ceil_div(g_.queries, attention_query_block);
    for_each_range<AttentionScratch>(
        call_.parallel, g_.batch * g_.heads * blocks, 1, [&](Range task, auto& scratch) {
          const int64_t first = task.begin % blocks * attention_query_block;
          attend(task.begin / blocks, {first, std::min(g_.queries, first + attention_query_block)},
                 scratch);
        });
  }

 private:
  void pack_head(int64_t index, Lines& lines) {
    KeyHead& head = heads_[index];
    std::vector<LineSums> key_sums(g_.keys);
    std::vector<LineSums> value_sums(g_.value_width);
    for (int64_t key = 0; key < g_.keys; key += product_depth) {
      const int64_t count = std::min(product_depth, g_.keys - key);
      const int64_t row = index * g_.keys + key;
      lines.load(call_.inputs[1], {row * g_.width, count, g_.width, g_.width, 1}, &key_sums[key]);
      head.keys.emplace_back().pack(lines);
      lines.load(call_.inputs[2], {row * g_.value_width, g_.value_width, count, 1, g_.value_width},
                 value_sums.data());
      head.values.emplace_back().pack(lines);
    }
    for (const LineNorms& key : norms_of(key_sums, g_.width)) {
      raise_to(head.largest_key.values, key.values);
      raise_to(head.largest_key.sigmas, key.sigmas);
    }
    head.value_norms = norms_of(value_sums, g_.keys);
  }

  /// The query sees no key from here on.
  int64_t horizon(int64_t query) const {
    return g_.causal ? std::clamp<int64_t>(query + g_.causal_offset + 1, 0, g_.keys) : g_.keys;
  }

  void attend(int64_t head, Range queries, AttentionScratch& s) const {
    const int64_t key_head = head / (g_.heads / g_.key_heads);
    const KeyHead& packed = heads_[key_head];
    const int64_t count = queries.size();
    const int64_t first_row = head * g_.queries + queries.begin;
    const int64_t blocks = ceil_div(horizon(queries.end - 1), product_depth);
    const int64_t keys = std::min(g_.keys, blocks * product_depth);

    std::vector<LineSums> query_sums(count);
    s.lines.load(call_.inputs[0], {first_row * g_.width, count, g_.width, g_.width, 1},
                 query_sums.data());
    s.scores.assign(count * (keys + 8), 0);
    const RowsOf scores{s.scores.data(), keys + 8};
    for (int64_t b = 0; b < blocks; ++b) {
      packed.keys[b].multiply_add(s.lines.rows(), count,
                                  {scores.data + b * product_depth, scores.stride});
    }

    std::vector<ProbabilityRow> rows(count);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t seen = horizon(queries.begin + i);
      std::fill(scores.row(i) + seen, scores.row(i) + keys, 0.0);
      rows[i] = softmax(scores.row(i), seen, read_mask(first_row + i, seen, s.mask),
                        query_sums[i].norms(g_.width), packed.largest_key);
    }

    s.totals.assign(count * g_.value_width, 0);
    const RowsOf totals{s.totals.data(), g_.value_width};
    for (int64_t b = 0; b < blocks; ++b) {
      packed.values[b].multiply_add({scores.data + b * product_depth, scores.stride}, count,
                                    totals);
    }
    for (int64_t i = 0; i < count; ++i) {
      double* total = totals.row(i);
      if (std::any_of(total, total + g_.value_width, [](double x) { return std::isnan(x); })) {
        const int64_t seen = horizon(queries.begin + i);
        sum_visible(key_head, scores.row(i), seen, read_mask(first_row + i, seen, s.mask), total,
                    s.buffer);
      }
      if (std::all_of(scores.row(i), scores.row(i) + keys, [](double x) { return x == 0; })) {
        std::fill_n(total, g_.value_width, g_.blind_result);
      }
      write_row(first_row + i, total, rows[i], packed, s.buffer);
    }
  }

  /// What is added to a row's scores, or null if there is no mask.
  const EstimateBuffer* read_mask(int64_t row, int64_t keys, EstimateBuffer& buffer) const {
    if (!call_.inputs[3]) return nullptr;
    mask_.read(call_.inputs[3], {row * g_.keys, row * g_.keys + keys}, buffer);
    for (int64_t j = 0; j < keys && !is_additive(); ++j) {
      buffer.values[j] = buffer.values[j] != 0 ? 0 : -infinite;
    }
    return &buffer;
  }

  bool is_additive() const {
    return call_.inputs[3] && call_.inputs[3].type.dtype != DType::boolean;
  }

  /// The variance that a computed mask's errors give to the probabilities.
  static void add_mask_errors(const double* row, int64_t keys, const EstimateBuffer& mask,
                              LineSums& sums) {
    for (int64_t j = 0; j < keys; ++j) {
      if (!(row[j] > 0) || mask.sigmas[j] == 0) continue;
      const double sigma = std::min(row[j] * exp_growth(std::min(mask.sigmas[j], 1e3)), 1.0);
      sums.sigma_squares += 2 * sigma * sigma;
      sums.sigma_fourths += 4 * std::pow(sigma, 4);
    }
  }

  /// Turns a row of unscaled scores into probabilities.
  ProbabilityRow softmax(double* row, int64_t keys, const EstimateBuffer* mask,
                         const LineNorms& query, const LineNorms& key) const {
    const double* added = mask != nullptr ? mask->values.data() : nullptr;
    const int64_t visible =
        keys - (mask != nullptr ? std::count(added, added + keys, -infinite) : 0);
    if (visible == 0) {
      std::fill_n(row, keys, 0.0);
      return {};
    }
    double top = -infinite;
    double largest_score = 0;
    double sum_error = 0;
    vectorised([&, scale = g_.scale] {
      for (int64_t j = 0; j < keys; ++j) row[j] *= scale;
      for (int64_t j = 0; added != nullptr && j < keys; ++j) {
        const bool is_hidden = added[j] == -infinite;
        largest_score = std::max(largest_score, is_hidden ? 0 : std::abs(row[j]));
        row[j] = is_hidden ? -infinite : row[j] + added[j];
      }
      top = largest_of(row, keys);
      const double total = exponentiate(row, keys, top);
      sum_error = positive_sum_error(row, keys, total, longest_softmax_run);
      for (int64_t j = 0; j < keys; ++j) row[j] *= 1 / total;
    });

    // Only scores near the top have any weight.
    constexpr double reach = 4;
    const double scale = std::abs(g_.scale);
    const double product = is_additive() ? largest_score : std::abs(top);
    double score_error = SumError(g_.width + 2)
                             .sigma(product, scale * scale * DotEstimator::squares(query, key),
                                    scale * scale * DotEstimator(g_.width).inherited(query, key));
    score_error += f32_roundoff * (product + reach);
    if (is_additive()) {
      // Adding a mask loses at most the score itself. One as low as the lowest f32 absorbs the
      // score here too, so that there is no error at all.
      const bool absorbs = largest_score + reach + score_error < 0x1p-56 * std::abs(top);
      score_error += std::min(f32_roundoff * std::abs(top), largest_score);
      if (absorbs) score_error = 0;
    }
    const double error = exp_growth(score_error) + exp_error(reach) + stored_.roundoff / 2;
    const double underflow = std::max(stored_.rounding(0) / 2, least_sigma);

    LineSums sums;
    sums.add(row, nullptr, keys);
    sums.sigma_squares =
        error * error * sums.squares + static_cast<double>(visible) * underflow * underflow;
    sums.sigma_fourths = std::pow(error, 4) * sums.fourths;
    if (is_additive()) add_mask_errors(row, keys, *mask, sums);
    return {visible, sums.norms(g_.keys), sum_error + std::sqrt(sums.sigma_squares)};
  }

  /// The product multiplies hidden values by zero, which is wrong if they are not finite.
  void sum_visible(int64_t key_head, const double* probabilities, int64_t keys,
                   const EstimateBuffer* mask, double* total, EstimateBuffer& value) const {
    std::fill_n(total, g_.value_width, 0.0);
    for (int64_t j = 0; j < keys; ++j) {
      if (mask != nullptr && mask->values[j] == -infinite) continue;
      call_.inputs[2].read({(key_head * g_.keys + j) * g_.value_width, g_.value_width}, value);
      for (int64_t d = 0; d < g_.value_width; ++d) total[d] += probabilities[j] * value.values[d];
    }
  }

  void write_row(int64_t row, const double* total, const ProbabilityRow& p, const KeyHead& head,
                 EstimateBuffer& buffer) const {
    const SumError error(std::min(p.visible, longest_softmax_run));
    const DotEstimator dot(g_.keys);
    buffer.make_room(g_.value_width);
    for (int64_t d = 0; d < g_.value_width; ++d) {
      const LineNorms& value = head.value_norms[d];
      buffer.sigmas[d] = error.sigma(total[d], DotEstimator::squares(p.norms, value),
                                     dot.inherited(p.norms, value)) +
                         std::abs(total[d]) * p.shared_error;
    }
    call_.outputs[0]->write({row * g_.value_width, g_.value_width}, total, buffer.sigmas.data());
  }

  const AttentionGeometry& g_;
  const ReferenceCall& call_;
  Walk mask_;
  Precision stored_;
  std::vector<KeyHead> heads_;
};

}  // namespace

void AttentionOp::reference(ReferenceCall& call) const {
  AttentionGeometry geometry = geometry_;
  if (call.inputs[4]) geometry = geometry_.at(call.inputs[4].index_at(0));
  AttentionReference(geometry, call).run();
}

double AttentionOp::reference_scratch(int threads) const {
  const auto packed = [&](std::size_t i) {
    return 16 * static_cast<double>(element_count(input(i).shape));
  };
  return packed(1) + packed(2) +
         threads * 8.0 * (attention_query_block + 4) * static_cast<double>(geometry_.keys);
}

}  // namespace kingpost
