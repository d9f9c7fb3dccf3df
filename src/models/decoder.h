// Llama's forward pass, on the public graph API.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "kingpost/program.h"
#include "models/checkpoints.h"
#include "models/model.h"
#include "models/weight_format.h"

namespace kingpost::llama {

/// Throws, naming the choices, for any other name.
DType parse_cache_type(std::string_view name);

struct DecoderOptions {
  /// The most tokens that the cache holds: the prompt, and what is fed after it.
  int64_t capacity = 2048;
  /// The most tokens in one run. A longer prompt takes several.
  int64_t chunk = 512;
  WeightFormat weights = WeightFormat::stored;
  DType cache = DType::f32;
  CompileOptions compile{};
};

/// What a decoder holds, in bytes.
struct DecoderMemory {
  int64_t weights = 0;
  int64_t cache = 0;
  /// Temporaries, scratch, inputs and logits.
  int64_t working = 0;

  int64_t total() const { return weights + cache + working; }
};

/// Reads no weight and allocates no buffer. It throws what the decoder's constructor would.
DecoderMemory decoder_memory(const Context& context, const Model& model,
                             const DecoderOptions& options);

/// A loaded model, and the key-value cache of one sequence.
class Decoder {
 public:
  Decoder(const Context& context, const Model& model, const DecoderOptions& options,
          const Checkpoints& checkpoints = {});
  Decoder(Decoder&&) noexcept;
  Decoder& operator=(Decoder&&) noexcept;
  ~Decoder();

  /// Appends one or more tokens to the sequence, and gives the logits for the next, which are valid
  /// until the next call. A call that throws leaves the sequence as it was.
  std::span<const float> feed(std::span<const Token> tokens, const Checkpoints& checkpoints = {});

  /// The same, but writes the logits that follow every token, as [tokens, vocabulary].
  void feed(std::span<const Token> tokens, std::span<float> logits,
            const Checkpoints& checkpoints = {});

  /// Forgets all but the first `length` tokens.
  void reset(int64_t length = 0);

  /// Forgets every token, and gives the cache another capacity. The weights are not read again.
  void resize(int64_t capacity, const Checkpoints& checkpoints = {});

  std::span<const Token> sequence() const;
  /// The number of tokens in it.
  int64_t length() const;
  int64_t capacity() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kingpost::llama
