#include "models/text_model.h"

#include <cstdlib>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/error.h"
#include "graph/access.h"
#include "models/files.h"
#include "runtime/backend.h"
#include "runtime/machine.h"

namespace kingpost::llama {
namespace {

/// A parsed tokenizer.json is twenty times its tables, in small blocks that the allocator would
/// keep beside the weights.
void return_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace

TextModel::TextModel(Context context, const std::filesystem::path& folder,
                     const DecoderOptions& options)
    : context_(std::move(context)),
      folder_(model_folder(folder)),
      options_(options),
      model_(open_model(folder_)) {
  const std::optional<JsonFile> config = find_json_file(folder_ / "config.json");
  const std::optional<JsonFile> generation = find_json_file(folder_ / "generation_config.json");
  generation_config_ =
      parse_generation_config(generation ? *generation : config.value(), model_.config);
  if (const std::filesystem::path file = folder_ / "tokenizer.json"; is_present(file)) {
    const TokenizerSettings settings = parse_tokenizer_settings(
        {.model_config = config,
         .config = find_json_file(folder_ / "tokenizer_config.json"),
         .special_tokens_map = find_json_file(folder_ / "special_tokens_map.json"),
         .added_tokens = find_json_file(folder_ / "added_tokens.json")});
    tokenizer_.emplace(read_small_file(file), file.string(), settings);
    return_free_memory();
  }
}

const Tokenizer& TextModel::tokenizer() const {
  if (!tokenizer_) {
    reject("{} has no tokenizer.json, and kingpost reads no other format of tokenizer",
           folder_.string());
  }
  return *tokenizer_;
}

void TextModel::check_prompt(std::span<const Token> tokens) const {
  if (tokens.empty()) reject("the prompt is empty, and the model has no token to begin with");
  if (std::ssize(tokens) > config().context) {
    reject("the prompt has {} tokens, which is beyond the model's context of {}", tokens.size(),
           config().context);
  }
  check_tokens(config(), tokens);
}

std::string TextModel::shortage(const DecoderOptions& options) const {
  if (!Access::backend(context_)->uses_host_memory()) return "";  // A device refuses for itself.
  const DecoderMemory memory = decoder_memory(context_, model_, options);
  const int64_t weights = decoder_ ? 0 : memory.weights;
  const int64_t available = available_memory();
  if (weights + memory.cache + memory.working <= available) return "";
  return fmt::format(
      "the model needs {} for its weights and {} for a cache of {} tokens, but {} is free. Fewer "
      "tokens, an f16 cache or int8 weights need less",
      format_bytes(memory.weights), format_bytes(memory.cache), options.capacity,
      format_bytes(available));
}

void TextModel::make_room(int64_t capacity, const Checkpoints& checkpoints) {
  ++starts_;
  if (decoder_ && decoder_->capacity() >= capacity) return;
  // A new cache is empty. So a model that is used again gets one that longer prompts will fit.
  constexpr int64_t least_growth = 1024;
  DecoderOptions options = options_;
  options.capacity = std::min(capacity + std::max(capacity, least_growth), config().context);
  if (!decoder_ || options.capacity < capacity || !shortage(options).empty()) {
    options.capacity = capacity;
    if (const std::string why = shortage(options); !why.empty()) {
      fail(ErrorKind::resource_exceeded, "{}", why);
    }
  }
  if (decoder_) return decoder_->resize(options.capacity, checkpoints);
  decoder_.emplace(context_, model_, options, checkpoints);
}

Decoder& TextModel::start(int64_t capacity, const Checkpoints& checkpoints) {
  return resume({}, capacity, checkpoints);
}

Decoder& TextModel::resume(std::span<const Token> prompt, int64_t capacity,
                           const Checkpoints& checkpoints) {
  make_room(capacity, checkpoints);
  const auto shared = [&](std::span<const Token> other) {
    return std::ranges::mismatch(prompt, other).in1 - prompt.begin();
  };
  // The same prompt again is computed as it was, so that a seed repeats its text to the bit. The
  // last token of the earlier prompt may have merged with the text after it.
  const bool extends =
      prompt.size() > last_prompt_.size() && shared(last_prompt_) + 1 >= std::ssize(last_prompt_);
  decoder_->reset(extends ? shared(decoder_->sequence()) : 0);
  last_prompt_.assign(prompt.begin(), prompt.end());
  return *decoder_;
}

}  // namespace kingpost::llama
