#include "models/generation.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"

namespace kingpost::llama {
namespace {

constexpr int64_t usual_max_tokens = 256;

int64_t max_tokens_of(const GenerationConfig& config, int64_t prompt_length) {
  if (config.max_new_tokens) return *config.max_new_tokens;
  if (!config.max_length) return usual_max_tokens;
  if (prompt_length >= *config.max_length) {
    reject(
        "the prompt's {} tokens leave no room within the model's max_length of {}; say how many "
        "tokens to generate",
        prompt_length, *config.max_length);
  }
  // Many files give the whole context here, and the cache is sized for what is asked.
  return std::min(usual_max_tokens, *config.max_length - prompt_length);
}

SamplingOptions sampling_of(const GenerationConfig& config, const GenerationOptions& options) {
  const SamplingOptions& usual = config.sampling;
  return {.temperature = options.temperature.value_or(usual.temperature),
          .top_k = options.top_k.value_or(usual.top_k),
          .top_p = options.top_p.value_or(usual.top_p),
          .min_p = usual.min_p};
}

}  // namespace

Generation::Generation(std::shared_ptr<TextModel> model, std::vector<Token> prompt,
                       const GenerationOptions& options, const Checkpoints& checkpoints)
    : model_(std::move(model)),
      sequence_(std::move(prompt)),
      prompt_length_(std::ssize(sequence_)),
      max_tokens_(options.max_tokens ? *options.max_tokens
                                     : max_tokens_of(model_->generation_config(), prompt_length_)),
      seed_(options.seed ? *options.seed : std::random_device()()),
      sampling_(sampling_of(model_->generation_config(), options)),
      sampler_(sampling_, seed_) {
  const GenerationConfig& config = model_->generation_config();
  if (config.refusal) throw Error(*config.refusal);
  if (config.sampling_refusal && is_sampled()) throw Error(*config.sampling_refusal);
  if (max_tokens_ < 1) reject("at least one token must be asked for, not {}", max_tokens_);
  model_->tokenizer().bytes_of(0);  // Throws now if no text could be given.
  model_->check_prompt(sequence_);
  take_cache(checkpoints);
}

void Generation::take_cache(const Checkpoints& checkpoints) {
  // The last token is chosen, but never fed.
  const int64_t fed = std::min(max_tokens_ - 1, model_->config().context - prompt_length_);
  decoder_ = &model_->resume(std::span(sequence_).first(prompt_length_), prompt_length_ + fed,
                             checkpoints);
  start_ = model_->starts();
}

std::string Generation::step(const Checkpoints& checkpoints) {
  if (start_ != model_->starts()) take_cache(checkpoints);
  const auto began = std::chrono::steady_clock::now();
  // After a step that threw, the cache may hold the last token already.
  decoder_->reset(std::min(decoder_->length(), std::ssize(sequence_) - 1));
  const std::span<const float> logits =
      decoder_->feed(std::span(sequence_).subspan(decoder_->length()), checkpoints);
  logits_.assign(logits.begin(), logits.end());
  const LogitRules& rules = model_->generation_config().rules;
  rules.apply(sequence_, prompt_length_, logits_);
  const Token token = sampler_.choose(logits_);
  sequence_.push_back(token);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
  if (first_token_seconds_) {
    later_seconds_ += took.count();
  } else {
    first_token_seconds_ = took.count();
  }

  if (std::ranges::count(rules.end_tokens, token) != 0) {
    stop_ = Stop::end_token;
    return {};
  }
  if (std::ssize(sequence_) > model_->config().context) stop_ = Stop::context;
  if (std::ssize(tokens()) == max_tokens_) stop_ = Stop::max_tokens;
  return text_.push(model_->tokenizer().bytes_of(token));
}

std::optional<std::string> Generation::next(const Checkpoints& checkpoints) {
  if (stop_ != Stop::not_yet) return std::nullopt;
  std::string text = step(checkpoints);
  if (stop_ != Stop::not_yet) text += text_.finish();
  return text;
}

std::string Generation::why_empty() const {
  if (stop_ != Stop::end_token || tokens().size() != 1) return "";
  return "the model's first token ends the text, so there is no continuation. A chat model does "
         "that "
         "when the prompt is not in its chat template";
}

std::optional<double> Generation::tokens_per_second() const {
  if (tokens().size() < 2) return std::nullopt;
  return static_cast<double>(tokens().size() - 1) / later_seconds_;
}

}  // namespace kingpost::llama
