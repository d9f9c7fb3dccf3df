// Fields that change only transformers' speed, its batches or what else it returns are passed over.
#include "models/generation_config.h"

#include <algorithm>
#include <limits>

#include "base/error.h"

namespace kingpost::llama {
namespace {

std::optional<int64_t> count_at(const JsonValue& root, std::string_view key, int64_t least = 0) {
  const std::optional<JsonValue> found = root.find(key);
  if (!found) return std::nullopt;
  return found->integer(least, std::numeric_limits<int64_t>::max());
}

double number_at(const JsonValue& root, std::string_view key, double usual, double least,
                 double most) {
  const std::optional<JsonValue> found = root.find(key);
  return found ? found->number(least, most) : usual;
}

void refuse_unless_one(const JsonValue& root, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    const std::optional<JsonValue> found = root.find(key);
    if (found && found->number() != 1) found->unsupported("only 1 is supported");
  }
}

void check_search(const JsonValue& root) {
  refuse_unless_one(
      root, {"num_beams", "num_return_sequences", "guidance_scale", "encoder_repetition_penalty"});
  refuse_if_set(root, {"constraints", "force_words_ids", "penalty_alpha", "dola_layers",
                       "sequence_bias", "encoder_no_repeat_ngram_size", "stop_strings", "max_time",
                       "exponential_decay_length_penalty", "token_healing",
                       "force_bos_token_to_be_generated", "assistant_ensemble_weight"});
  for (const char* key : {"forced_bos_token_id", "forced_eos_token_id", "watermarking_config"}) {
    if (root.find(key)) root.at(key).unsupported("this is not supported");
  }
  if (root.text_or("cache_implementation", "") == "quantized") {
    refuse_if_set(root, {"cache_implementation"});
  }
}

void check_sampling(const JsonValue& root) {
  refuse_unless_one(root, {"typical_p"});
  refuse_if_set(root, {"epsilon_cutoff", "eta_cutoff", "top_h"});
}

SamplingOptions read_sampling(const JsonValue& root) {
  SamplingOptions options;
  options.temperature = root.flag("do_sample", true)
                            ? number_at(root, "temperature", options.temperature, 0, 1e6)
                            : 0;
  // Files that were written for vLLM have -1 for all.
  options.top_k = std::max<int64_t>(count_at(root, "top_k", -1).value_or(options.top_k), 0);
  options.top_p = number_at(root, "top_p", options.top_p, 0, 1);
  options.min_p = number_at(root, "min_p", options.min_p, 0, 1);
  return options;
}

std::vector<Token> read_tokens(const std::optional<JsonValue>& list) {
  std::vector<Token> tokens;
  if (!list) return tokens;
  list->each_item([&](const JsonValue& id) {
    tokens.push_back(static_cast<Token>(id.integer(0, std::numeric_limits<Token>::max())));
  });
  return tokens;
}

LogitRules read_rules(const JsonValue& root, const Config& model) {
  LogitRules rules{.end_tokens = end_tokens_of(root),
                   .repetition_penalty = number_at(root, "repetition_penalty", 1, 1e-6, 1e6),
                   .unrepeated_ngram = count_at(root, "no_repeat_ngram_size").value_or(0),
                   .min_length = count_at(root, "min_length").value_or(0),
                   .min_new_tokens = count_at(root, "min_new_tokens"),
                   .suppressed = read_tokens(root.find("suppress_tokens")),
                   .suppressed_first = read_tokens(root.find("begin_suppress_tokens"))};
  if (rules.end_tokens.empty()) rules.end_tokens = model.end_tokens;
  if (const std::optional<JsonValue> words = root.find("bad_words_ids")) {
    words->each_item([&](const JsonValue& item) {
      std::vector<Token> word = read_tokens(item);
      if (word.empty()) item.refuse("a word must have a token");
      const bool is_end = word.size() == 1 && std::ranges::count(rules.end_tokens, word[0]) != 0;
      if (!is_end) rules.bad_words.push_back(std::move(word));
    });
  }
  return rules;
}

}  // namespace

GenerationConfig parse_generation_config(const JsonFile& file, const Config& model) {
  GenerationConfig config;
  read_json(file.text, file.origin, [&](const JsonValue& root) {
    const auto refusal_of = [&](const auto& check) -> std::optional<Error> {
      try {
        check(root);
        return std::nullopt;
      } catch (const Error& error) {
        return Error(error.kind(), fmt::format("{}: {}", file.origin, error.what()));
      }
    };
    config.refusal = refusal_of([&](const JsonValue& fields) {
      check_search(fields);
      config.sampling = read_sampling(fields);
      config.max_new_tokens = count_at(fields, "max_new_tokens", 1);
      config.max_length = count_at(fields, "max_length");
      config.rules = read_rules(fields, model);
    });
    config.sampling_refusal = refusal_of(check_sampling);
  });
  return config;
}

}  // namespace kingpost::llama
