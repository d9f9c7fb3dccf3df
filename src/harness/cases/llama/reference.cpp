// The tokens are all known, so the whole sequence goes through one layer at a time, with no cache,
// and each weight is read once. The last layer and the head see only the rows that are checked.
//
// How far rounding moves the logits depends on the weights, and so it is measured. Each checked
// row has a shadow, kept after the true rows, which gets a little noise wherever an implementation
// might round. The difference between their logits is a sample of the error.
#include "harness/cases/llama/reference.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "harness/cases/llama/matrix.h"
#include "harness/inputs/random.h"
#include "ops/model_parts/mxfp4.h"
#include "suites/llama_case.h"

namespace kingpost {
namespace {

/// Small enough to act linearly, and far above f64's own rounding.
constexpr double shadow_noise = 1e-7;
/// The queries of one head that a thread takes at a time.
constexpr int64_t query_strip = 96;

double mean_square(const double* values, int64_t count) {
  return std::inner_product(values, values + count, values, 0.0) / static_cast<double>(count);
}

double mean_square_distance(const double* a, const double* b, int64_t count) {
  double sum = 0;
  for (int64_t j = 0; j < count; ++j) sum += (a[j] - b[j]) * (a[j] - b[j]);
  return sum / static_cast<double>(count);
}

double radians_per_position(const llama::Config& config, int64_t pair) {
  const double plain = std::pow(
      config.rope_theta, -2 * static_cast<double>(pair) / static_cast<double>(config.head_width));
  double kept = 1;
  if (const auto& scaling = config.llama3_scaling) {
    const double turns =
        plain * static_cast<double>(scaling->original_context) / (2 * std::numbers::pi);
    const double fast =
        std::clamp((turns - scaling->low_frequency_factor) /
                       (scaling->high_frequency_factor - scaling->low_frequency_factor),
                   0.0, 1.0);
    kept = fast + (1 - fast) / scaling->factor;
  }
  return plain * kept / config.linear_scaling;
}

/// Only the first `visible` of the scores count. The others become 0.
void softmax_of_visible(double* scores, int64_t visible, int64_t count, double scale) {
  const double top = *std::max_element(scores, scores + visible);
  double sum = 0;
  for (int64_t j = 0; j < visible; ++j) {
    scores[j] = std::exp((scores[j] - top) * scale);
    sum += scores[j];
  }
  for (int64_t j = 0; j < visible; ++j) scores[j] /= sum;
  std::fill(scores + visible, scores + count, 0);
}

/// In each matrix here the last `checked_` rows are the shadows of the `checked_` before them.
class ForwardPass {
 public:
  ForwardPass(const Workload& workload, const std::vector<SourcePtr>& inputs, Parallel& parallel)
      : case_(llama_case_of(workload)),
        config_(case_.config),
        length_(case_.prompt + case_.tokens),
        checked_(case_.tokens + 1),
        tokens_(length_),
        parallel_(parallel) {
    inputs[0]->read(0, length_, tokens_.data());
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      const std::size_t leader = workload.leading_input(i);
      StoredWeight& weight = weights_[workload.inputs[leader].name];
      weight.coding = coding_of(workload.inputs[leader]);
      (leader == i ? weight.elements : weight.scales) = inputs[i];
    }
  }

  LlamaLogits run() {
    F64Matrix x(length_ + checked_, config_.width);
    const StoredWeight& embedding = weights_.at("model.embed_tokens.weight");
    for_each_row(x, [&](int64_t i, double* /*row*/) {
      const int64_t token = tokens_[position(x, i)];
      embedding.read({token, token + 1}, x.from(i));
    });
    for (int64_t layer = 0; layer < config_.layers; ++layer) {
      const std::string name = fmt::format("model.layers.{}.", layer);
      const int64_t first_needed = layer + 1 == config_.layers ? case_.prompt - 1 : 0;
      x = with_residual(attention(x, first_needed, name), x);
      x = with_residual(feed_forward(x, name), x);
    }
    F64Matrix last = normalised(x, "model.norm");
    F64Matrix logits = linear(last, config_.tied ? "model.embed_tokens" : "lm_head");

    LlamaLogits result;
    result.values.reserve(checked_ * config_.vocabulary);
    for (int64_t i = 0; i < checked_; ++i) {
      const double* row = logits.row(i);
      result.values.insert(result.values.end(), row, row + config_.vocabulary);
      const double* shadow = logits.row(checked_ + i);
      for (int64_t j = 0; j < config_.vocabulary; ++j) {
        result.errors.push_back(static_cast<float>((shadow[j] - row[j]) / shadow_noise));
      }
    }
    return result;
  }

 private:
  int64_t first_shadow(const F64Matrix& x) const { return x.rows() - checked_; }

  int64_t position(const F64Matrix& x, int64_t row) const {
    return length_ - (row < first_shadow(x) ? first_shadow(x) : x.rows()) + row;
  }

  template <class Visit>
  void for_each_row(F64Matrix& x, const Visit& visit) {
    parallel_.for_each(x.rows(), [&](int64_t i, int /*thread*/) { visit(i, x.row(i)); });
  }

  /// Adds noise of `size` times the root mean square of each run of `block` elements.
  void disturb(F64Matrix& x, Range rows, double size, int64_t block = 1) {
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const std::uint64_t key = derive_key(0, disturbed_rows_++);
      double* row = x.row(i);
      for (int64_t first = 0; first < x.columns(); first += block) {
        const int64_t count = std::min(block, x.columns() - first);
        const double amount = size * std::sqrt(mean_square(row + first, count));
        for (int64_t j = first; j < first + count; ++j) {
          row[j] += (random_word(key, j) & 1) != 0 ? amount : -amount;
        }
      }
    }
  }

  void round_result(F64Matrix& x) { disturb(x, {first_shadow(x), x.rows()}, shadow_noise); }

  /// The factor of a product may be quantised in blocks.
  void round_factor(F64Matrix& x) {
    disturb(x, {first_shadow(x), x.rows()}, shadow_noise, mxfp4_block);
  }

  F64Matrix vector_named(const std::string& name) const {
    const StoredWeight& weight = weights_.at(name);
    F64Matrix vector(1, weight.columns());
    weight.read({0, 1}, vector.from(0));
    return vector;
  }

  F64Matrix normalised(F64Matrix& x, const std::string& name) {
    F64Matrix gain = vector_named(name + ".weight");
    F64Matrix y(x.rows(), x.columns());
    for_each_row(y, [&](int64_t i, double* row) {
      const double size = std::sqrt(mean_square(x.row(i), x.columns()) + config_.norm_eps);
      for (int64_t j = 0; j < x.columns(); ++j) row[j] = x.row(i)[j] / size * gain.row(0)[j];
    });
    round_factor(y);
    return y;
  }

  F64Matrix linear(F64Matrix& x, const std::string& name, int64_t first_row = 0) {
    F64Matrix y = times_weight(x, first_row, weights_.at(name + ".weight"), parallel_);
    if (weights_.contains(name + ".bias")) {
      F64Matrix bias = vector_named(name + ".bias");
      for_each_row(y, [&](int64_t /*i*/, double* row) {
        for (int64_t j = 0; j < y.columns(); ++j) row[j] += bias.row(0)[j];
      });
    }
    round_result(y);
    return y;
  }

  /// `change` may lack the first rows of `x`.
  F64Matrix with_residual(F64Matrix change, F64Matrix& x) {
    for_each_row(change, [&](int64_t i, double* row) {
      const double* before = x.row(i + x.rows() - change.rows());
      for (int64_t j = 0; j < x.columns(); ++j) row[j] += before[j];
    });
    round_result(change);
    return change;
  }

  F64Matrix feed_forward(F64Matrix& x, const std::string& layer) {
    F64Matrix normal = normalised(x, layer + "post_attention_layernorm");
    F64Matrix gate = linear(normal, layer + "mlp.gate_proj");
    F64Matrix up = linear(normal, layer + "mlp.up_proj");
    for_each_row(gate, [&](int64_t i, double* row) {
      for (int64_t j = 0; j < gate.columns(); ++j) row[j] *= up.row(i)[j] / (1 + std::exp(-row[j]));
    });
    round_factor(gate);
    return linear(gate, layer + "mlp.down_proj");
  }

  void rotate(F64Matrix& x) {
    const int64_t half = config_.head_width / 2;
    for_each_row(x, [&](int64_t i, double* row) {
      for (int64_t pair = 0; pair < half; ++pair) {
        const double angle =
            static_cast<double>(position(x, i)) * radians_per_position(config_, pair);
        const double cosine = std::cos(angle);
        const double sine = std::sin(angle);
        for (int64_t j = pair; j < x.columns(); j += config_.head_width) {
          const double first = row[j];
          row[j] = first * cosine - row[j + half] * sine;
          row[j + half] = first * sine + row[j + half] * cosine;
        }
      }
    });
    round_result(x);
  }

  /// Turns keys or values into those that the shadows see. The earlier rows have no shadows, and
  /// are taken to have strayed as far as those that do.
  void let_shadows_in(F64Matrix& x) {
    const int64_t first_checked = length_ - checked_;
    double strayed = 0;
    double size = 0;
    for (int64_t i = first_checked; i < length_; ++i) {
      strayed += mean_square_distance(x.row(i), x.row(i + checked_), x.columns());
      size += mean_square(x.row(i), x.columns());
      std::copy_n(x.row(i + checked_), x.columns(), x.row(i));
    }
    if (size > 0) disturb(x, {0, first_checked}, std::sqrt(strayed / size));
  }

  void attend(F64Matrix& q, Range rows, F64Matrix& k, F64Matrix& v, F64Matrix& out) {
    F64Matrix across(v.columns(), length_);
    for_each_row(across, [&](int64_t j, double* row) {
      for (int64_t i = 0; i < length_; ++i) row[i] = v.row(i)[j];
    });
    const int64_t width = config_.head_width;
    const double scale = 1 / std::sqrt(static_cast<double>(width));
    const int64_t strips = ceil_div(rows.size(), query_strip);
    parallel_.for_each(config_.heads * strips, [&](int64_t item, int /*thread*/) {
      const int64_t head = item / strips;
      const int64_t shared = head / (config_.heads / config_.kv_heads);
      const int64_t first = rows.begin + item % strips * query_strip;
      const int64_t count = std::min(query_strip, rows.end - first);
      const int64_t keys = position(q, first) + count;
      F64Matrix scores(count, keys);
      add_product(q.from(first, head * width), k.from(0, shared * width), scores.from(0), count,
                  keys, width);
      for (int64_t i = 0; i < count; ++i) {
        softmax_of_visible(scores.row(i), position(q, first + i) + 1, keys, scale);
      }
      add_product(scores.from(0), across.from(shared * width), out.from(first, head * width), count,
                  width, keys);
    });
  }

  F64Matrix attention(F64Matrix& x, int64_t first_needed, const std::string& layer) {
    F64Matrix normal = normalised(x, layer + "input_layernorm");
    F64Matrix q = linear(normal, layer + "self_attn.q_proj", first_needed);
    F64Matrix k = linear(normal, layer + "self_attn.k_proj");
    F64Matrix v = linear(normal, layer + "self_attn.v_proj");
    rotate(q);
    rotate(k);
    F64Matrix mixed(q.rows(), q.columns());
    attend(q, {0, first_shadow(q)}, k, v, mixed);
    let_shadows_in(k);
    let_shadows_in(v);
    attend(q, {first_shadow(q), q.rows()}, k, v, mixed);
    round_factor(mixed);
    return linear(mixed, layer + "self_attn.o_proj");
  }

  LlamaCase case_;
  const llama::Config& config_;
  int64_t length_;
  int64_t checked_;
  std::vector<llama::Token> tokens_;
  Parallel& parallel_;
  std::map<std::string, StoredWeight> weights_;
  std::uint64_t disturbed_rows_ = 0;
};

}  // namespace

LlamaLogits llama_reference(const Workload& workload, const std::vector<SourcePtr>& inputs,
                            Parallel& parallel) {
  return ForwardPass(workload, inputs, parallel).run();
}

int64_t llama_reference_bytes(const Workload& workload, int threads) {
  const LlamaCase llama = llama_case_of(workload);
  const llama::Config& config = llama.config;
  const int64_t checked = llama.tokens + 1;
  const int64_t rows = llama.prompt + llama.tokens + checked;
  const int64_t queries = config.heads * config.head_width;
  const int64_t attending = 2 * queries + 3 * config.kv_heads * config.head_width;
  const int64_t columns = 3 * config.width + std::max(attending, 2 * config.hidden) +
                          threads * (query_strip + config.head_width);
  const int64_t doubles =
      checked_add(checked_mul(rows, columns), checked_mul(4 * checked, config.vocabulary));
  return checked_add(
      checked_mul(doubles, sizeof(double)),
      threads * times_weight_scratch(std::max({config.width, config.hidden, queries})));
}

}  // namespace kingpost
