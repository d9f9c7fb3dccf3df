// A Llama model before it is loaded: its architecture, and where its weights come from.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "kingpost/source.h"
#include "models/config.h"

namespace kingpost::llama {

/// Tensors by Hugging Face's names, in f32, f16 or bf16. A matrix is [out, in].
using Weights = std::map<std::string, SourcePtr, std::less<>>;

inline constexpr const char* embedding_weight = "model.embed_tokens.weight";
inline constexpr const char* head_weight = "lm_head.weight";

struct Model {
  Config config;
  Weights weights;
};

struct WeightShape {
  std::string name;
  Dims shape;
};

/// Every tensor that the architecture needs. A tied model has no "lm_head.weight".
std::vector<WeightShape> weight_shapes(const Config& config);

/// Opens a Hugging Face folder, and checks its weights against its config.json. The result has
/// exactly the tensors of `weight_shapes`, which stay in their files until a decoder loads them.
Model open_model(const std::filesystem::path& name);

}  // namespace kingpost::llama
