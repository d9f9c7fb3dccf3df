#include "models/model.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "models/files.h"
#include "models/json.h"
#include "models/safetensors.h"

namespace kingpost::llama {
namespace {

namespace fs = std::filesystem;

StoredTensors open_safetensors(const fs::path& path) {
  return read_safetensors(open_bytes(path), path.string());
}

StoredTensors open_shards(const fs::path& index) {
  std::map<std::string, StoredTensors> shards;
  StoredTensors tensors;
  for (const auto& [name, file] : parse_shard_index(read_small_file(index), index.string())) {
    if (!shards.contains(file)) shards[file] = open_safetensors(index.parent_path() / file);
    if (!shards[file].contains(name)) {
      reject("{}: it puts {} in {}, which has no such tensor", index.string(), quote(name),
             quote(file));
    }
    tensors[name] = shards[file][name];
  }
  return tensors;
}

StoredTensors open_weights(const fs::path& folder) {
  const fs::path single = folder / "model.safetensors";
  const fs::path index = folder / "model.safetensors.index.json";
  if (is_present(single)) return open_safetensors(single);
  if (is_present(index)) return open_shards(index);
  reject(
      "{} has neither model.safetensors nor model.safetensors.index.json, and kingpost reads "
      "no other format of weights",
      folder.string());
}

StoredTensors open_named_weights(const fs::path& config_file, const std::string& name) {
  if (fs::path(name).filename() == name) {
    const fs::path path = config_file.parent_path() / name;
    if (name.ends_with(".safetensors")) return open_safetensors(path);
    if (name.ends_with(".safetensors.index.json")) return open_shards(path);
  }
  reject("{}: transformers_weights: {} is not a safetensors file or index in the same folder",
         config_file.string(), quote(name));
}

bool same_elements(const SourcePtr& a, const SourcePtr& b) {
  if (!a || !b || a->type() != b->type()) return false;
  constexpr int64_t block = 1 << 18;
  const int64_t total = element_count(a->type().shape);
  std::string left;
  std::string right;
  for (int64_t first = 0; first < total && left == right; first += block) {
    const int64_t count = std::min(block, total - first);
    left.resize(count * element_size(a->type().dtype));
    right.resize(left.size());
    a->read(first, count, left.data());
    b->read(first, count, right.data());
  }
  return left == right;
}

/// A tied model's file may hold the shared matrix under either name, or under both. If the two
/// differ they are kept apart, as transformers keeps them.
void settle_tying(Config& config, StoredTensors& tensors) {
  const auto head = tensors.find(head_weight);
  if (!config.tied || head == tensors.end()) return;
  const auto [embedding, added] = tensors.emplace(embedding_weight, head->second);
  config.tied = added || same_elements(embedding->second.source, head->second.source);
}

Weights take_weights(const Config& config, const StoredTensors& tensors,
                     const std::string& folder) {
  Weights weights;
  for (const auto& [name, shape] : weight_shapes(config)) {
    const auto found = tensors.find(name);
    if (found == tensors.end()) {
      reject("{}: the weights lack the tensor {}, which config.json calls for", folder, name);
    }
    const SourcePtr& source = found->second.source;
    if (!source) {
      fail(ErrorKind::unsupported,
           "{}: {} has the type {}, but only BF16, F16 and F32 are supported", folder, name,
           quote(found->second.dtype));
    }
    if (source->type().shape != shape) {
      reject("{}: the weights give {} the shape {}, but config.json calls for {}", folder, name,
             to_string(source->type().shape), to_string(shape));
    }
    weights[name] = source;
  }
  // To pass over a layer or a bias would be to run another model. Old files also hold RoPE's table.
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with("model.") && !weights.contains(name) && !name.ends_with(".inv_freq")) {
      reject("{}: the weights have the tensor {}, for which config.json has no place", folder,
             quote(name));
    }
  }
  return weights;
}

}  // namespace

std::vector<WeightShape> weight_shapes(const Config& config) {
  std::vector<WeightShape> shapes{{embedding_weight, {config.vocabulary, config.width}}};
  const int64_t query_width = config.heads * config.head_width;
  const int64_t key_width = config.kv_heads * config.head_width;
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    const std::string prefix = fmt::format("model.layers.{}.", layer);
    const auto linear = [&](const char* name, int64_t out, int64_t in, bool bias) {
      shapes.push_back({prefix + name + ".weight", {out, in}});
      if (bias) shapes.push_back({prefix + name + ".bias", {out}});
    };
    shapes.push_back({prefix + "input_layernorm.weight", {config.width}});
    linear("self_attn.q_proj", query_width, config.width, config.attention_bias);
    linear("self_attn.k_proj", key_width, config.width, config.attention_bias);
    linear("self_attn.v_proj", key_width, config.width, config.attention_bias);
    linear("self_attn.o_proj", config.width, query_width, config.attention_bias);
    shapes.push_back({prefix + "post_attention_layernorm.weight", {config.width}});
    linear("mlp.gate_proj", config.hidden, config.width, config.mlp_bias);
    linear("mlp.up_proj", config.hidden, config.width, config.mlp_bias);
    linear("mlp.down_proj", config.width, config.hidden, config.mlp_bias);
  }
  shapes.push_back({"model.norm.weight", {config.width}});
  if (!config.tied) shapes.push_back({head_weight, {config.vocabulary, config.width}});
  return shapes;
}

Model open_model(const fs::path& name) {
  const fs::path folder = model_folder(name);
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored)) {
    reject(
        "{}: {}. A model is a folder with config.json, safetensors and tokenizer.json, or the "
        "name of one that is in Hugging Face's cache",
        folder.string(), is_present(folder) ? "this is not a folder" : "no such folder");
  }
  const fs::path config_file = folder / "config.json";
  Config config = parse_config(read_small_file(config_file), config_file.string());
  if (const fs::path file = folder / "adapter_config.json"; is_present(file)) {
    fail(ErrorKind::unsupported,
         "{}: adapters are not supported; merge it into the weights, and remove this file",
         file.string());
  }
  StoredTensors tensors = config.weights_file.empty()
                              ? open_weights(folder)
                              : open_named_weights(config_file, config.weights_file);
  settle_tying(config, tensors);
  Weights weights = take_weights(config, tensors, folder.string());
  return {std::move(config), std::move(weights)};
}

}  // namespace kingpost::llama
