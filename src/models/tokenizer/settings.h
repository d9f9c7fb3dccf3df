// What the files beside tokenizer.json say, as transformers' AutoTokenizer reads them.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "models/config.h"
#include "models/json.h"

namespace kingpost::llama {

struct AddedToken {
  std::string text{};
  bool special = false;
  /// Those that are not normalized are looked for first.
  bool normalized = false;
  /// Whether it takes the white space beside it.
  bool strips_left = false;
  bool strips_right = false;

  bool operator==(const AddedToken&) const = default;
};

/// Reads a token's text, or an object with its content and flags.
AddedToken read_added_token(const JsonValue& entry, bool special = false);

struct TokenizerSettings {
  /// By their stated ids.
  std::map<Token, AddedToken> listed{};
  /// Whether `listed` is added_tokens_decoder, which overrides the flags in tokenizer.json.
  /// Otherwise it is added_tokens.json, which yields to that file.
  bool lists_all = false;
  /// Special tokens, which are added unless their text is known: bos_token and its like, those
  /// under other names, and those with none.
  std::vector<AddedToken> named{}, own_named{}, extra{};
  /// Whether special tokens in a text are plain text.
  bool splits_special_tokens = false;
  /// The class GPT2Tokenizer puts `adds_prefix_space` in place of what tokenizer.json says.
  bool is_gpt2 = false;
  bool adds_prefix_space = false;
};

struct TokenizerFiles {
  std::optional<JsonFile> model_config{}, config{}, special_tokens_map{}, added_tokens{};
};

TokenizerSettings parse_tokenizer_settings(const TokenizerFiles& files);

}  // namespace kingpost::llama
