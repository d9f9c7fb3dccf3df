#include "models/decoder.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/dtype.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"
#include "graph/access.h"
#include "graph/preview.h"
#include "graph/running/run_list.h"
#include "models/network.h"

namespace kingpost::llama {
namespace {

/// The most rows in one run of the head: enough to be bound by arithmetic, with small temporaries.
constexpr int64_t head_rows = 128;

int64_t body_rows(const Config& config, const DecoderOptions& options) {
  if (options.capacity < 1 || options.capacity > config.context) {
    reject("a cache of {} tokens was asked for, but the model's context is 1 to {}",
           options.capacity, config.context);
  }
  if (options.chunk < 1) reject("a chunk must have at least one token, not {}", options.chunk);
  if (!is_float(options.cache)) reject("the cache cannot be {}", dtype_name(options.cache));
  return std::min(options.chunk, options.capacity);
}

}  // namespace

/// The body's program, with its inputs and outputs.
class Body {
 public:
  Body(const Context& context, const Network& network, const DecoderOptions& options,
       const Checkpoint& checkpoint)
      : rows_(body_rows(network.config(), options)),
        width_(network.config().width),
        attended_width_(network.config().heads * network.config().head_width),
        frequencies_(rope_frequencies(network.config())),
        program_(compile_with(context, network.body(rows_, options.capacity, options.cache).graph,
                              options.compile, {}, checkpoint)),
        cos_(rows_ * frequencies_.size()),
        sin_(cos_.size()),
        residual_(byte_size({DType::f32, {rows_, width_}})),
        attended_(byte_size({DType::f32, {rows_, attended_width_}})) {}

  static int64_t buffer_bytes(const Config& config, int64_t rows) {
    return byte_size({DType::f32, {rows, config.width + (config.heads + 1) * config.head_width}});
  }

  int64_t rows() const { return rows_; }

  void run(std::span<const Token> tokens, int64_t position, const Checkpoint& checkpoint) {
    const int64_t count = std::ssize(tokens);
    const int64_t pairs = std::ssize(frequencies_);
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t pair = 0; pair < pairs; ++pair) {
        const double angle = static_cast<double>(position + row) * frequencies_[pair];
        cos_[row * pairs + pair] = static_cast<float>(std::cos(angle));
        sin_[row * pairs + pair] = static_cast<float>(std::sin(angle));
      }
    }
    const TensorType angles{DType::f32, {count, 1, pairs}};
    position_ = static_cast<std::int32_t>(position);
    const std::array<ConstView, 4> inputs{{{tokens.data(), {DType::i32, {count}}},
                                           {cos_.data(), angles},
                                           {sin_.data(), angles},
                                           {&position_, {DType::i32, {}}}}};
    Access::run(program_, inputs, std::array{residual({0, count}), attended({0, count})},
                checkpoint);
  }

  View residual(Range rows) const { return part(residual_, width_, rows); }
  View attended(Range rows) const { return part(attended_, attended_width_, rows); }

 private:
  static View part(const AlignedMemory& memory, int64_t width, Range rows) {
    return {memory.as<float>() + rows.begin * width, {DType::f32, {rows.size(), width}}};
  }

  int64_t rows_, width_, attended_width_;
  std::vector<double> frequencies_;
  Program program_;
  std::vector<float> cos_, sin_;
  std::int32_t position_ = 0;
  AlignedMemory residual_, attended_;
};

DecoderMemory decoder_memory(const Context& context, const Model& model,
                             const DecoderOptions& options) {
  const Config& config = model.config;
  const Network network(model, options.weights);
  const int64_t rows = body_rows(config, options);
  DecoderMemory memory{
      .weights = network.weight_bytes(),
      .cache =
          byte_size({options.cache,
                     {2, config.layers, config.kv_heads, options.capacity, config.head_width}}),
      .working = Body::buffer_bytes(config, rows) + byte_size({DType::f32, {config.vocabulary}})};
  for (const NetworkGraph& part :
       {network.body(rows, options.capacity, options.cache), network.head(head_rows)}) {
    memory.working += preview(context, part.graph, options.compile).bytes - part.held_bytes;
  }
  return memory;
}

struct Decoder::State {
  State(Context home, const Model& model, const DecoderOptions& chosen,
        const Checkpoint& checkpoint)
      : context(std::move(home)),
        options(chosen),
        network(model, options.weights),
        body(context, network, options, checkpoint),
        head(
            compile_with(context, network.head(head_rows).graph, options.compile, {}, checkpoint)) {
    sequence.reserve(options.capacity);
  }

  Context context;
  DecoderOptions options;
  Network network;
  Body body;
  Program head;
  std::vector<float> last_logits = std::vector<float>(network.config().vocabulary);
  std::vector<Token> sequence;

  void check(std::span<const Token> tokens) const {
    const int64_t length = std::ssize(sequence);
    if (tokens.empty()) reject("there are no tokens to feed");
    if (std::ssize(tokens) > options.capacity - length) {
      reject("{} more tokens do not fit a cache that holds {} of {}", tokens.size(), length,
             options.capacity);
    }
    check_tokens(network.config(), tokens);
  }

  /// Runs every token, and writes the logits of those from `first_wanted` on.
  void run(std::span<const Token> tokens, int64_t first_wanted, float* logits,
           const Checkpoints& checkpoints) {
    const int64_t vocabulary = network.config().vocabulary;
    const int64_t total = std::ssize(tokens);
    // Even chunks, because a short last one would read all the weights for little.
    const int64_t chunks = ceil_div(total, body.rows());
    for (int64_t index = 0; index < chunks; ++index) {
      if (index > 0 && checkpoints.between_chunks) checkpoints.between_chunks();
      const Range chunk = even_part(total, chunks, index);
      body.run(tokens.subspan(chunk.begin, chunk.size()), std::ssize(sequence) + chunk.begin,
               checkpoints.between_kernels);
      for (int64_t first = std::max(chunk.begin, first_wanted); first < chunk.end;
           first += head_rows) {
        const Range rows{first - chunk.begin, std::min(first + head_rows, chunk.end) - chunk.begin};
        const View output{logits + (first - first_wanted) * vocabulary,
                          {DType::f32, {rows.size(), vocabulary}}};
        Access::run(head, std::array<ConstView, 2>{body.residual(rows), body.attended(rows)},
                    {&output, 1}, checkpoints.between_kernels);
      }
    }
    sequence.insert(sequence.end(), tokens.begin(), tokens.end());
  }
};

Decoder::Decoder(const Context& context, const Model& model, const DecoderOptions& options,
                 const Checkpoints& checkpoints)
    : state_(std::make_unique<State>(context, model, options, checkpoints.between_kernels)) {}
Decoder::Decoder(Decoder&&) noexcept = default;
Decoder& Decoder::operator=(Decoder&&) noexcept = default;
Decoder::~Decoder() = default;

std::span<const float> Decoder::feed(std::span<const Token> tokens,
                                     const Checkpoints& checkpoints) {
  state_->check(tokens);
  state_->run(tokens, std::ssize(tokens) - 1, state_->last_logits.data(), checkpoints);
  return state_->last_logits;
}

void Decoder::feed(std::span<const Token> tokens, std::span<float> logits,
                   const Checkpoints& checkpoints) {
  state_->check(tokens);
  const std::size_t wanted = tokens.size() * state_->last_logits.size();
  if (logits.size() != wanted) {
    reject("{} tokens have {} logits, but there is room for {}", tokens.size(), wanted,
           logits.size());
  }
  state_->run(tokens, 0, logits.data(), checkpoints);
}

void Decoder::reset(int64_t length) {
  if (length < 0 || length > this->length()) {
    reject("cannot keep {} tokens of a sequence of {}", length, this->length());
  }
  // Attention is causal, so it never reads what the cache still holds beyond the sequence.
  state_->sequence.resize(length);
}

void Decoder::resize(int64_t capacity, const Checkpoints& checkpoints) {
  DecoderOptions options = state_->options;
  options.capacity = capacity;
  // The old body keeps the weights loaded until the new one has them.
  state_->body = Body(state_->context, state_->network, options, checkpoints.between_kernels);
  state_->options = options;
  state_->sequence.clear();
  state_->sequence.reserve(capacity);
}

std::span<const Token> Decoder::sequence() const { return state_->sequence; }
int64_t Decoder::length() const { return std::ssize(state_->sequence); }
int64_t Decoder::capacity() const { return state_->options.capacity; }

}  // namespace kingpost::llama
