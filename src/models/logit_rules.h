// What the tokens so far do to the logits of the next, as in transformers' logits processors.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "models/config.h"

namespace kingpost::llama {

struct LogitRules {
  std::vector<Token> end_tokens{};
  /// Divides the positive logits of tokens that have come, and multiplies the negative ones.
  double repetition_penalty = 1;
  /// No run of so many tokens comes twice. 0 is no rule.
  int64_t unrepeated_ngram = 0;
  /// No end token comes before these. The first counts the prompt, and yields to the second.
  int64_t min_length = 0;
  std::optional<int64_t> min_new_tokens{};
  std::vector<Token> suppressed{};
  /// Only as the first new token.
  std::vector<Token> suppressed_first{};
  /// Runs of tokens that are never completed. None is empty.
  std::vector<std::vector<Token>> bad_words{};

  /// `sequence` begins with the prompt. A token that may not come next gets minus infinity.
  void apply(std::span<const Token> sequence, int64_t prompt_length, std::span<float> logits) const;
};

}  // namespace kingpost::llama
