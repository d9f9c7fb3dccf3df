// config.json, generation_config.json, the files beside tokenizer.json and the index of shards.
#include <cmath>

#include "base/shape.h"
#include "models/generation_config.h"
#include "models/model.h"
#include "models/safetensors.h"
#include "models/tokenizer/settings.h"
#include "target.h"

void fuzz(std::string_view input) {
  using namespace kingpost::llama;
  may_refuse([&] { parse_generation_config({std::string(input), "input"}, {}); });
  const JsonFile file{std::string(input), "input"};
  may_refuse([&] { parse_tokenizer_settings({.config = file}); });
  may_refuse([&] { parse_tokenizer_settings({.special_tokens_map = file}); });
  may_refuse([&] { parse_tokenizer_settings({.added_tokens = file}); });
  may_refuse([&] { parse_shard_index(input, "input"); });
  const Config config = parse_config(input, "input");
  for (const WeightShape& weight : weight_shapes(config)) {
    require(kingpost::element_count(weight.shape) > 0);
  }
  if (config.head_width > 4096) return;  // Only slow.
  for (const double frequency : rope_frequencies(config)) require(std::isfinite(frequency));
}
