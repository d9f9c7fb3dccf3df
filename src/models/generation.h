// Continuing one prompt.
#pragma once

#include <memory>
#include <optional>

#include "models/sampler.h"
#include "models/text_model.h"
#include "text/utf8.h"

namespace kingpost::llama {

/// What is left empty comes from the model's generation config, or else takes the usual value.
struct GenerationOptions {
  std::optional<int64_t> max_tokens{};
  std::optional<double> temperature{};
  std::optional<int64_t> top_k{};
  std::optional<double> top_p{};
  /// With none, one is drawn.
  std::optional<std::uint64_t> seed{};
};

enum class Stop : std::uint8_t { not_yet, end_token, max_tokens, context };

class Generation {
 public:
  /// Checks the request, and then loads the model with a cache that just holds it.
  Generation(std::shared_ptr<TextModel> model, std::vector<Token> prompt,
             const GenerationOptions& options, const Checkpoints& checkpoints = {});

  /// Chooses a token, and gives the whole characters that it completes, which may be none. Empty
  /// once the text has ended. If the model has served someone else since the last call, the
  /// sequence so far is fed again.
  std::optional<std::string> next(const Checkpoints& checkpoints = {});

  int64_t prompt_length() const { return prompt_length_; }
  /// Those chosen so far, with the end token if one came.
  std::span<const Token> tokens() const { return std::span(sequence_).subspan(prompt_length_); }
  Stop stop() const { return stop_; }
  /// Empty unless it has ended at once.
  std::string why_empty() const;
  bool is_sampled() const { return sampling_.temperature > 0; }
  std::uint64_t seed() const { return seed_; }

  /// These count only the time spent in `next`, and are empty until they are known.
  std::optional<double> first_token_seconds() const { return first_token_seconds_; }
  /// Of the tokens after the first.
  std::optional<double> tokens_per_second() const;

 private:
  void take_cache(const Checkpoints& checkpoints);
  std::string step(const Checkpoints& checkpoints);

  std::shared_ptr<TextModel> model_;
  std::vector<Token> sequence_;
  int64_t prompt_length_;
  int64_t max_tokens_;
  std::uint64_t seed_;
  SamplingOptions sampling_;
  Sampler sampler_;
  std::vector<float> logits_;
  Utf8Stream text_;
  Stop stop_ = Stop::not_yet;

  Decoder* decoder_ = nullptr;
  /// The model's count of starts when this took the cache.
  int64_t start_ = 0;

  std::optional<double> first_token_seconds_;
  double later_seconds_ = 0;
};

}  // namespace kingpost::llama
