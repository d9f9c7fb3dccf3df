#include "models/logit_rules.h"

#include <algorithm>
#include <cmath>

namespace kingpost::llama {
namespace {

void penalize_repeats(std::span<const Token> sequence, float penalty, std::span<float> logits) {
  std::vector<bool> seen(logits.size());
  for (const Token token : sequence) {
    if (seen[token]) continue;
    seen[token] = true;
    logits[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  }
}

}  // namespace

void LogitRules::apply(std::span<const Token> sequence, int64_t prompt_length,
                       std::span<float> logits) const {
  if (repetition_penalty != 1) {
    penalize_repeats(sequence, static_cast<float>(repetition_penalty), logits);
  }
  const auto ban = [&](Token token) {
    if (token < std::ssize(logits)) logits[token] = -INFINITY;
  };
  const auto ban_completing = [&](std::span<const Token> run) {
    const std::span<const Token> start = run.first(run.size() - 1);
    if (start.size() > sequence.size()) return;
    if (std::ranges::equal(start, sequence.last(start.size()))) ban(run.back());
  };
  const int64_t length = std::ssize(sequence);
  for (int64_t first = 0; unrepeated_ngram > 0 && unrepeated_ngram <= length - first; ++first) {
    ban_completing(sequence.subspan(first, unrepeated_ngram));
  }
  std::ranges::for_each(bad_words, ban_completing);
  if (min_new_tokens ? length - prompt_length < *min_new_tokens : length < min_length) {
    std::ranges::for_each(end_tokens, ban);
  }
  std::ranges::for_each(suppressed, ban);
  if (length == prompt_length) std::ranges::for_each(suppressed_first, ban);
}

}  // namespace kingpost::llama
