// How a model's makers ask for text to be generated: generation_config.json or, where there is
// none, the same fields in config.json.
#pragma once

#include <optional>

#include "kingpost/error.h"
#include "models/json.h"
#include "models/logit_rules.h"
#include "models/sampler.h"

namespace kingpost::llama {

struct GenerationConfig {
  /// What a request leaves open.
  SamplingOptions sampling{};
  std::optional<int64_t> max_new_tokens{};
  /// With the prompt.
  std::optional<int64_t> max_length{};

  LogitRules rules{};

  /// What kingpost cannot do. It is thrown when text is asked for, since logits do not depend on
  /// it, and the second only if that text is sampled.
  std::optional<Error> refusal{}, sampling_refusal{};
};

/// If the file names no end token, those of `model` stand.
GenerationConfig parse_generation_config(const JsonFile& file, const Config& model);

}  // namespace kingpost::llama
