// A Hugging Face folder, ready to continue text.
#pragma once

#include <optional>

#include "models/decoder.h"
#include "models/generation_config.h"
#include "models/tokenizer/tokenizer.h"

namespace kingpost::llama {

/// A model with its tokenizer, and one cache that grows to what is asked of it. It serves one
/// thread at a time.
class TextModel {
 public:
  /// Checks every file, but loads no weight yet. The capacity in `options` is not used.
  TextModel(Context context, const std::filesystem::path& folder, const DecoderOptions& options);

  const Config& config() const { return model_.config; }
  const GenerationConfig& generation_config() const { return generation_config_; }
  /// Throws if the folder has no tokenizer.json.
  const Tokenizer& tokenizer() const;

  /// Throws if the tokens are none, or more than the context, or not all in the vocabulary.
  void check_prompt(std::span<const Token> tokens) const;

  /// Gives the decoder with an empty cache of at least `capacity`, and loads it the first time.
  Decoder& start(int64_t capacity, const Checkpoints& checkpoints = {});
  /// The same, but if the prompt extends the last one, the cache keeps what it has of the prompt.
  Decoder& resume(std::span<const Token> prompt, int64_t capacity, const Checkpoints& checkpoints);
  /// How often either has been called, by which a caller can tell that the cache is still its own.
  int64_t starts() const { return starts_; }

 private:
  void make_room(int64_t capacity, const Checkpoints& checkpoints);
  /// Empty if the memory is there.
  std::string shortage(const DecoderOptions& options) const;

  Context context_;
  std::filesystem::path folder_;
  DecoderOptions options_;
  Model model_;
  GenerationConfig generation_config_;
  std::optional<Tokenizer> tokenizer_;
  std::optional<Decoder> decoder_;
  std::vector<Token> last_prompt_;
  int64_t starts_ = 0;
};

}  // namespace kingpost::llama
