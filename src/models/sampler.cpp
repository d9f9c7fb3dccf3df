#include "models/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace kingpost::llama {
namespace {

/// Tokens whose scaled logits are further below the best hold less than 2^-24 of the probability,
/// even if there are 2^24 of them.
constexpr double negligible_logit = 34;

Token likeliest(std::span<const float> logits) {
  std::size_t best = 0;
  float largest = -INFINITY;
  for (std::size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] <= largest) continue;
    best = i;
    largest = logits[i];
    if (std::isnan(largest)) break;
  }
  if (!std::isfinite(largest)) {
    fail(ErrorKind::runtime,
         "the model gave a logit of {}: its weights are damaged, or an f16 cache overflowed",
         largest);
  }
  return static_cast<Token>(best);
}

}  // namespace

Sampler::Sampler(const SamplingOptions& options, std::uint64_t seed)
    : options_(options), random_(seed) {
  if (!std::isfinite(options.temperature) || options.temperature < 0) {
    reject("the temperature must be 0 or more, not {}", options.temperature);
  }
  if (options.top_k < 0) reject("top-k must be 0 or more, not {}", options.top_k);
  if (std::isnan(options.top_p) || options.top_p < 0 || options.top_p > 1) {
    reject("top-p must be from 0 to 1, not {}", options.top_p);
  }
}

Token Sampler::choose(std::span<const float> logits) {
  const Token best = likeliest(logits);
  if (options_.temperature == 0) return best;

  const double largest = logits[best];
  const double least = std::max<double>(largest - negligible_logit * options_.temperature,
                                        std::numeric_limits<float>::lowest());
  choices_.clear();
  for (Token token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] >= least) choices_.push_back({logits[token], token});
  }
  keep_top_k();
  for (Choice& choice : choices_) {
    choice.weight = std::exp(static_cast<float>((choice.weight - largest) / options_.temperature));
  }
  keep_top_p();
  std::erase_if(choices_, [this](const Choice& choice) { return choice.weight < options_.min_p; });

  double left = static_cast<double>(random_() >> 11) * 0x1p-53 * total(choices_);
  for (const Choice& choice : choices_) {
    left -= choice.weight;
    if (left < 0) return choice.token;
  }
  return best;  // Only by rounding.
}

void Sampler::keep_top_k() {
  if (options_.top_k == 0 || options_.top_k >= std::ssize(choices_)) return;
  ranked_ = choices_;
  const auto last = ranked_.begin() + (options_.top_k - 1);
  std::nth_element(ranked_.begin(), last, ranked_.end());
  keep_up_to(*last);
}

// Halves the range of ranks in which the share is reached, by partitioning only that range.
void Sampler::keep_top_p() {
  if (options_.top_p == 1) return;
  double needed = options_.top_p * total(choices_);
  ranked_ = choices_;
  std::span<Choice> range = ranked_;
  while (range.size() > 1) {
    const std::size_t half = range.size() / 2;
    std::nth_element(range.begin(), range.begin() + half, range.end());
    const double likelier = total(range.first(half));
    const bool is_enough = likelier >= needed;
    if (!is_enough) needed -= likelier;
    range = is_enough ? range.first(half) : range.subspan(half);
  }
  keep_up_to(range.front());
}

void Sampler::keep_up_to(Choice last) {
  std::erase_if(choices_, [last](const Choice& choice) { return last < choice; });
}

double Sampler::total(std::span<const Choice> choices) {
  double sum = 0;
  for (const Choice& choice : choices) sum += choice.weight;
  return sum;
}

}  // namespace kingpost::llama
