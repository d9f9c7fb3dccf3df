// Hugging Face's tokenizer.json, for byte-level BPE.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/running/checkpoint.h"
#include "models/config.h"
#include "models/tokenizer/settings.h"

namespace kingpost::llama {

/// It never changes, so threads may share it. A checkpoint is called now and then in a long text.
class Tokenizer {
 public:
  /// Reads the text of a tokenizer.json. `origin` names it in errors.
  Tokenizer(std::string_view json, const std::string& origin,
            const TokenizerSettings& settings = {});

  /// With `framed`, the file's post-processor adds its tokens, such as Llama 3's
  /// <|begin_of_text|>. Throws unless `text` is UTF-8, or if the file asks to cut or pad these
  /// tokens, which `tokenizers` would do and transformers would not.
  std::vector<Token> encode(std::string_view text, bool framed = true,
                            const Checkpoint& checkpoint = {}) const;

  /// A prompt gets the opening tokens unless it spells them out. It is never closed, cut or padded.
  /// One that is far beyond the model's `context` is refused before it has all been read.
  std::vector<Token> encode_prompt(std::string_view text, int64_t context,
                                   const Checkpoint& checkpoint = {}) const;

  /// What a token stands for, which may be part of a character. It is empty for an id that has no
  /// token, and for a special token unless `special` is set. Throws if the file has no decoder.
  std::string_view bytes_of(Token token, bool special = false) const;

  /// Bytes that make no character give U+FFFD.
  std::string decode(std::span<const Token> tokens, bool special = false) const;

 private:
  std::vector<Token> encode_bare(std::string_view text, int64_t context,
                                 const Checkpoint& checkpoint) const;

  struct Stages;
  std::shared_ptr<const Stages> stages_;
};

}  // namespace kingpost::llama
