// Llama as two graphs. The body is what every token needs in order to fill the cache. The head is
// what only a token whose logits are wanted needs: all that follows the last layer's attention.
// Each has a varying length, and they share their weights by naming the same sources. The caches
// are the body's state, which `update` writes and causal `attention` reads at a position.
#pragma once

#include "kingpost/graph.h"
#include "models/decoder.h"

namespace kingpost::llama {

struct NetworkGraph {
  Graph graph{};
  /// The bytes of its constants and its state.
  int64_t held_bytes = 0;
};

class Network {
 public:
  /// Throws if the model lacks a tensor, or has one of another shape.
  Network(const Model& model, WeightFormat format);

  const Config& config() const { return config_; }
  int64_t weight_bytes() const;

  /// For n tokens, up to `rows`. It takes tokens i32 [n], cos and sin [n, 1, head_width / 2] and
  /// the first token's position i32 []. It gives the residual [n, width] and the last layer's
  /// attended values [n, heads × head_width].
  NetworkGraph body(int64_t rows, int64_t capacity, DType cache) const;

  /// Takes up to `rows` rows of the body's outputs, and gives their logits.
  NetworkGraph head(int64_t rows) const;

 private:
  class Builder;

  struct Tensor {
    SourcePtr elements;
    /// Unless it is plain, the elements are codes.
    SourcePtr scales{};
    Coding coding = Coding::plain;

    int64_t bytes() const;
  };

  Config config_;
  WeightFormat format_;
  /// Graphs share a loaded tensor by naming the same source.
  std::map<std::string, Tensor> tensors_;
};

}  // namespace kingpost::llama
