// The architecture of a Llama model, as Hugging Face's config.json gives it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sizes.h"
#include "models/json.h"

namespace kingpost::llama {

using Token = std::int32_t;

/// Llama 3's stretching of the slow rotations, which leaves the fast ones alone.
struct Llama3Scaling {
  double factor = 8;
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  int64_t original_context = 8192;
};

struct Config {
  int64_t vocabulary = 0;
  int64_t width = 0;
  /// The width inside the feed-forward block.
  int64_t hidden = 0;
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  /// The most tokens that the model can attend to.
  int64_t context = 0;
  double norm_eps = 1e-5;
  double rope_theta = 10000;
  /// Divides every frequency.
  double linear_scaling = 1;
  std::optional<Llama3Scaling> llama3_scaling{};
  /// Whether the head is the embedding.
  bool tied = false;
  bool attention_bias = false;
  bool mlp_bias = false;
  std::vector<Token> end_tokens{};
  /// The weights or their index, if that has not the usual name.
  std::string weights_file{};
};

/// Reads the text of a config.json. `origin` names it in errors.
Config parse_config(std::string_view json, const std::string& origin);

/// The end tokens that the root of a config.json or a generation_config.json names.
std::vector<Token> end_tokens_of(const JsonValue& root);

/// Throws if a token is not in the vocabulary.
void check_tokens(const Config& config, std::span<const Token> tokens);

/// The radians by which each of a head's pairs turns from one position to the next.
std::vector<double> rope_frequencies(const Config& config);

}  // namespace kingpost::llama
