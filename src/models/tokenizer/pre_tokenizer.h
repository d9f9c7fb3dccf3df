// Cutting text into words, across which no token reaches.
#pragma once

#include <optional>
#include <vector>

#include "models/json.h"
#include "models/tokenizer/pattern.h"
#include "models/tokenizer/settings.h"

namespace kingpost::llama {

/// Any Split and Digits steps, and then ByteLevel. Llama 3 has a Split, and SmolLM2 has Digits.
class PreTokenizer {
 public:
  using Take = std::function<void(std::string_view word)>;

  /// Reads the root of a tokenizer.json.
  PreTokenizer(const JsonValue& root, const TokenizerSettings& settings);

  void split(std::string_view text, const Take& take) const { apply(0, text, take); }

 private:
  struct Step {
    std::optional<Pattern> pattern{};
    bool adds_space = false;
    bool keeps_matches = true;
    bool keeps_gaps = true;
  };

  static Step read_step(const JsonValue& step);
  void apply(std::size_t index, std::string_view text, const Take& take) const;

  std::vector<Step> steps_;
};

/// The steps of a stage of tokenizer.json, with any Sequence opened. It lists them under `key`.
std::vector<JsonValue> steps_of(const std::optional<JsonValue>& stage, std::string_view key);

}  // namespace kingpost::llama
