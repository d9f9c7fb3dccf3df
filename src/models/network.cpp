#include "models/network.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "kingpost/ops.h"

namespace kingpost::llama {

/// Declares one graph.
class Network::Builder {
 public:
  struct Place {
    Value cos, sin, position;
  };

  explicit Builder(const Network& network)
      : config_(network.config_), format_(network.format_), tensors_(network.tensors_) {}

  Graph& graph() { return built_.graph; }
  const NetworkGraph& built() const { return built_; }

  Value embed(const Value& tokens) {
    const Mxfp4 table = weight(embedding_weight);
    if (!table.scales) return lookup(table.codes, tokens, DType::f32);
    return apply_op("lookup_quantized", {table.codes, table.scales, tokens});
  }

  /// A layer up to its attention, which also stores the tokens' keys and values.
  Value attend(int64_t layer, const Value& x, const Place& place, const TensorType& cache) {
    const std::string prefix = layer_prefix(layer);
    const Value normed = norm(x, prefix + "input_layernorm");
    const auto heads = [&](const char* name, int64_t count) {
      return reshape(linear(normed, prefix + name), {1, -1, count, config_.head_width});
    };
    const auto turn = [&](const Value& value) { return rope(value, place.cos, place.sin); };
    const auto swap_heads = [](const Value& value) { return transpose(value, {0, 2, 1, 3}); };
    const auto store = [&](const char* name, const Value& value) {
      built_.held_bytes = checked_add(built_.held_bytes, byte_size(cache));
      return update(graph().state(prefix + name, cache), swap_heads(value), place.position, 2);
    };
    const Value q = swap_heads(turn(heads("self_attn.q_proj", config_.heads)));
    const Value k = store("keys", turn(heads("self_attn.k_proj", config_.kv_heads)));
    const Value v = store("values", heads("self_attn.v_proj", config_.kv_heads));
    const Value attended = attention(q, k, v, {}, {.causal = true, .position = place.position});
    return reshape(swap_heads(attended), {-1, config_.heads * config_.head_width});
  }

  /// The rest of that layer.
  Value finish_layer(int64_t layer, const Value& x, const Value& attended) {
    const std::string prefix = layer_prefix(layer);
    const Value mixed = add(linear(attended, prefix + "self_attn.o_proj"), x);
    const Value normed = norm(mixed, prefix + "post_attention_layernorm");
    const Value gate = silu(linear(normed, prefix + "mlp.gate_proj"));
    const Value hidden = mul(gate, linear(normed, prefix + "mlp.up_proj"));
    return add(linear(hidden, prefix + "mlp.down_proj"), mixed);
  }

  Value logits(const Value& x) {
    return product(norm(x, "model.norm"), config_.tied ? embedding_weight : head_weight);
  }

 private:
  static std::string layer_prefix(int64_t layer) { return fmt::format("model.layers.{}.", layer); }

  /// With no scales, `codes` is the tensor as it is stored.
  Mxfp4 weight(const std::string& name) {
    const Tensor& tensor = tensors_.at(name);
    built_.held_bytes = checked_add(built_.held_bytes, tensor.bytes());
    return {graph().constant(name, tensor.elements),
            tensor.scales ? graph().constant(name + ".scales", tensor.scales) : Value()};
  }

  Value product(const Value& x, const std::string& name) {
    const Mxfp4 w = weight(name);
    const Coding coding = tensors_.at(name).coding;
    if (coding == Coding::plain) return matmul(x, w.codes, {.transpose_b = true});
    if (coding == Coding::mxfp4) return matmul_mxfp4(x, {}, w.codes, w.scales);
    const std::string activations = rounds_activations(format_) ? "int8" : "float";
    return apply_op("matmul_quantized", {x, w.codes, w.scales},
                    {{"bits", bits_of(coding)}, {"activations", activations}});
  }

  Value linear(const Value& x, const std::string& name) {
    const Value y = product(x, name + ".weight");
    return tensors_.contains(name + ".bias") ? add(y, weight(name + ".bias").codes) : y;
  }

  Value norm(const Value& x, const std::string& name) {
    return rms_norm(x, weight(name + ".weight").codes, config_.norm_eps);
  }

  const Config& config_;
  WeightFormat format_;
  const std::map<std::string, Tensor>& tensors_;
  NetworkGraph built_;
};

int64_t Network::Tensor::bytes() const {
  return byte_size(elements->type()) + (scales ? byte_size(scales->type()) : 0);
}

Network::Network(const Model& model, WeightFormat format) : config_(model.config), format_(format) {
  if (config_.layers < 1) reject("a model needs at least one layer");
  for (const auto& [name, shape] : weight_shapes(config_)) {
    const auto found = model.weights.find(name);
    if (found == model.weights.end() || !found->second) reject("the weights lack {}", name);
    const SourcePtr& source = found->second;
    if (source->type().shape != shape || !is_float(source->type().dtype)) {
      reject("{} is {}, but the model needs floats {}", name, to_string(source->type()),
             to_string(shape));
    }
    if (const Coding coding = coding_of(format, {name, shape}); coding != Coding::plain) {
      const CodedSources quantised = coded_sources(coding, source);
      tensors_[name] = {quantised.codes, quantised.scales, coding};
    } else {
      tensors_[name] = {source};
    }
  }
}

int64_t Network::weight_bytes() const {
  int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors_) bytes = checked_add(bytes, tensor.bytes());
  return bytes;
}

NetworkGraph Network::body(int64_t rows, int64_t capacity, DType cache) const {
  Builder builder(*this);
  Graph& graph = builder.graph();
  const TensorType angles{DType::f32, {rows, 1, config_.head_width / 2}};
  const TensorType stored{cache, {1, config_.kv_heads, capacity, config_.head_width}};
  Value x = builder.embed(graph.varying_input("tokens", {DType::i32, {rows}}));
  const Builder::Place place{graph.varying_input("cos", angles), graph.varying_input("sin", angles),
                             graph.input("position", {DType::i32, {}})};
  Value attended = builder.attend(0, x, place, stored);
  for (int64_t layer = 1; layer < config_.layers; ++layer) {
    x = builder.finish_layer(layer - 1, x, attended);
    attended = builder.attend(layer, x, place, stored);
  }
  graph.output("residual", x);
  graph.output("attended", attended);
  return builder.built();
}

NetworkGraph Network::head(int64_t rows) const {
  Builder builder(*this);
  Graph& graph = builder.graph();
  const Value x = graph.varying_input("residual", {DType::f32, {rows, config_.width}});
  const Value attended =
      graph.varying_input("attended", {DType::f32, {rows, config_.heads * config_.head_width}});
  graph.output("logits", builder.logits(builder.finish_layer(config_.layers - 1, x, attended)));
  return builder.built();
}

}  // namespace kingpost::llama
