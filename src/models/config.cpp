// Fields that are left out take the defaults of transformers' LlamaConfig, except the sizes.
#include "models/config.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.h"
#include "models/json.h"

namespace kingpost::llama {
namespace {

/// Far beyond any model, and small enough that no product of two sizes overflows.
constexpr int64_t largest_size = 1 << 24;
constexpr int64_t most_layers = 4096;
constexpr int64_t longest_context = std::numeric_limits<std::int32_t>::max();

int64_t size_or(const JsonValue& object, std::string_view key, int64_t usual,
                int64_t most = largest_size) {
  const std::optional<JsonValue> found = object.find(key);
  return found ? found->integer(1, most) : usual;
}

double rope_number(const JsonValue& value) { return value.number(1e-6, 1e30); }

void check_architecture(const JsonValue& root) {
  const auto refuse = [](const JsonValue& name) {
    name.unsupported(
        fmt::format("the architecture {} is not supported; kingpost runs Llama (LlamaForCausalLM)",
                    quote(name.text())));
  };
  const std::optional<JsonValue> type = root.find("model_type");
  const std::optional<JsonValue> classes = root.find("architectures");
  if (!type && !classes) root.refuse("it names no architecture: 'model_type' is missing");
  if (type && type->text() != "llama") refuse(*type);
  if (classes) {
    classes->each_item([&](const JsonValue& name) {
      if (name.text() != "LlamaForCausalLM" && name.text() != "LLaMAForCausalLM") refuse(name);
    });
  }
  const std::string activation = root.text_or("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") {
    root.at("hidden_act").unsupported(quote(activation) + " is not supported, only 'silu'");
  }
  if (const std::optional<JsonValue> quantization = root.find("quantization_config")) {
    quantization->unsupported("quantised files are not supported; use bf16, f16 or f32 weights");
  }
  if (root.flag("rope_interleaved", false)) {
    root.at("rope_interleaved").unsupported("only RoPE that pairs the halves is supported");
  }
  // Each of these makes transformers read another model than the one at the top of this file.
  refuse_if_set(root, {"per_layer_config", "text_config", "decoder", "generator",
                       "is_encoder_decoder", "configuration_files"});
}

void read_sizes(const JsonValue& root, Config& config) {
  config.vocabulary = root.at("vocab_size").integer(1, largest_size);
  config.width = root.at("hidden_size").integer(1, largest_size);
  config.hidden = root.at("intermediate_size").integer(1, largest_size);
  config.layers = root.at("num_hidden_layers").integer(1, most_layers);
  config.heads = root.at("num_attention_heads").integer(1, largest_size);
  config.kv_heads = size_or(root, "num_key_value_heads", config.heads);
  config.head_width = size_or(root, "head_dim", config.width / config.heads);
  config.context = size_or(root, "max_position_embeddings", 2048, longest_context);
  if (config.heads % config.kv_heads != 0) {
    reject("num_attention_heads, {}, is not a multiple of num_key_value_heads, {}", config.heads,
           config.kv_heads);
  }
  if (!root.find("head_dim") && config.width % config.heads != 0) {
    reject("hidden_size, {}, is not a multiple of num_attention_heads, {}", config.width,
           config.heads);
  }
  if (config.head_width % 2 != 0) {
    reject("a head has the odd width {}, but RoPE turns pairs", config.head_width);
  }
  if (config.heads * config.head_width > largest_size) {
    reject("{} heads of width {} are too many", config.heads, config.head_width);
  }
}

/// The settings that may stand at the top, or among the RoPE's own.
void read_rope_base(const JsonValue& object, Config& config) {
  if (const std::optional<JsonValue> theta = object.find("rope_theta")) {
    config.rope_theta = rope_number(*theta);
  }
  const std::optional<JsonValue> part = object.find("partial_rotary_factor");
  if (part && part->number() != 1) part->unsupported("RoPE on part of a head is not supported");
}

void read_rope_scaling(const JsonValue& rope, Config& config) {
  const std::string type = rope.text_or("rope_type", rope.text_or("type", "default"));
  if (type == "linear") {
    config.linear_scaling = rope_number(rope.at("factor"));
  } else if (type == "llama3") {
    config.llama3_scaling = {
        rope_number(rope.at("factor")), rope_number(rope.at("low_freq_factor")),
        rope_number(rope.at("high_freq_factor")),
        size_or(rope, "original_max_position_embeddings", config.context, longest_context)};
    if (config.llama3_scaling->high_frequency_factor <
        config.llama3_scaling->low_frequency_factor) {
      rope.refuse("high_freq_factor is below low_freq_factor");
    }
  } else if (type != "default" && type != "dynamic") {  // That changes nothing within the context.
    rope.unsupported(
        fmt::format("the RoPE scaling {} is not supported, only 'llama3', 'linear' and 'dynamic'",
                    quote(type)));
  }
}

void read_rope(const JsonValue& root, Config& config) {
  read_rope_base(root, config);
  // transformers 5 renamed the first to the second, and moved theta into it.
  std::optional<JsonValue> rope = root.find("rope_scaling");
  if (!rope || !rope->is_set()) rope = root.find("rope_parameters");
  if (!rope) return;
  rope->each_member([](const std::string& /*key*/, const JsonValue& value) {
    if (value.is_object()) value.unsupported("RoPE for each type of layer is not supported");
  });
  read_rope_base(*rope, config);
  read_rope_scaling(*rope, config);
  if (std::optional<Llama3Scaling>& scaling = config.llama3_scaling) {
    scaling->original_context = size_or(root, "original_max_position_embeddings",
                                        scaling->original_context, longest_context);
  }
}

/// transformers' masks and caches obey these in any model, although Llama does not define them.
void check_attention(const JsonValue& root, const Config& config) {
  if (!root.flag("is_causal", true)) {
    root.at("is_causal").unsupported("only causal attention is supported");
  }
  for (const char* key : {"sliding_window", "attention_chunk_size"}) {
    const std::optional<JsonValue> window = root.find(key);
    if (window && window->number() < static_cast<double>(config.context)) {
      window->unsupported("a window shorter than max_position_embeddings is not supported");
    }
  }
  if (const std::optional<JsonValue> types = root.find("layer_types")) {
    types->each_item([](const JsonValue& type) {
      if (type.text() == "full_attention" || type.text() == "attention") return;
      type.unsupported(quote(type.text()) + " is not supported, only 'full_attention'");
    });
  }
  refuse_if_set(root, {"kv_sharing_modes", "num_kv_shared_layers"});
}

}  // namespace

Config parse_config(std::string_view json, const std::string& origin) {
  Config config;
  read_json(json, origin, [&](const JsonValue& root) {
    check_architecture(root);
    read_sizes(root, config);
    const std::optional<JsonValue> eps = root.find("rms_norm_eps");
    config.norm_eps = eps ? eps->number(0, 1) : 1e-6;
    read_rope(root, config);
    check_attention(root, config);
    config.weights_file = root.text_or("transformers_weights", "");
    config.tied = root.flag("tie_word_embeddings", false);
    config.attention_bias = root.flag("attention_bias", false);
    config.mlp_bias = root.flag("mlp_bias", false);
    config.end_tokens = end_tokens_of(root);
  });
  return config;
}

std::vector<Token> end_tokens_of(const JsonValue& root) {
  std::vector<Token> tokens;
  const auto add = [&](const JsonValue& id) {
    // Some files write -1 for none.
    const auto token = static_cast<Token>(id.integer(-1, largest_size));
    if (token >= 0) tokens.push_back(token);
  };
  if (const std::optional<JsonValue> ids = root.find("eos_token_id")) {
    ids->is_array() ? ids->each_item(add) : add(*ids);
  }
  return tokens;
}

void check_tokens(const Config& config, std::span<const Token> tokens) {
  for (const Token token : tokens) {
    if (token >= 0 && token < config.vocabulary) continue;
    reject("the token {} is outside the model's vocabulary of {}", token, config.vocabulary);
  }
}

std::vector<double> rope_frequencies(const Config& config) {
  std::vector<double> frequencies;
  for (int64_t i = 0; i < config.head_width; i += 2) {
    const double exponent = static_cast<double>(i) / static_cast<double>(config.head_width);
    double frequency = std::pow(config.rope_theta, -exponent) / config.linear_scaling;
    if (const std::optional<Llama3Scaling>& scaling = config.llama3_scaling) {
      // A pair that turns often within the original context is kept, one that turns seldom is
      // slowed, and those between are blended.
      const double turns =
          static_cast<double>(scaling->original_context) * frequency / (2 * std::numbers::pi);
      const double low = scaling->low_frequency_factor;
      const double high = scaling->high_frequency_factor;
      const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
      frequency *= kept + (1 - kept) / scaling->factor;
    }
    frequencies.push_back(frequency);
  }
  return frequencies;
}

}  // namespace kingpost::llama
