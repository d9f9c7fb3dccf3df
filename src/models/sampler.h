// Choosing the next token from its logits.
#pragma once

#include <random>
#include <span>
#include <vector>

#include "models/config.h"

namespace kingpost::llama {

/// These apply in their order here, as in transformers.
struct SamplingOptions {
  /// Divides the logits. 0 always takes the largest.
  double temperature = 0.7;
  /// Keeps so many of the likeliest tokens. 0 keeps all.
  int64_t top_k = 0;
  /// Keeps the fewest of the likeliest that hold this share of the probability, and at least one.
  double top_p = 1;
  /// Keeps those that are at least this many times as likely as the likeliest.
  double min_p = 0;
};

/// A choice takes time linear in the vocabulary, which is never sorted.
class Sampler {
 public:
  Sampler(const SamplingOptions& options, std::uint64_t seed);

  /// Of equal logits, the lowest token counts as the likelier. Throws if one is NaN.
  Token choose(std::span<const float> logits);

 private:
  struct Choice {
    /// First the logit, and later the probability times some constant.
    float weight;
    Token token;

    bool operator<(const Choice& other) const {
      return weight != other.weight ? weight > other.weight : token < other.token;
    }
  };

  void keep_top_k();
  void keep_top_p();
  void keep_up_to(Choice last);
  static double total(std::span<const Choice> choices);

  SamplingOptions options_;
  std::mt19937_64 random_;
  /// Always in the order of their tokens, so that a seed gives one text with any standard library.
  std::vector<Choice> choices_;
  std::vector<Choice> ranked_;
};

}  // namespace kingpost::llama
