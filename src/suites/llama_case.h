// A case that runs a whole Llama model: a prompt, and then tokens one at a time.
//
// Its workload has no nodes. The inputs are `tokens` and the weights, by Hugging Face's names, and
// the output is the logits after the prompt and after each later token. Those tokens are given and
// not sampled, so that every implementation does the same work.
#pragma once

#include "graph/graph_data.h"
#include "models/decoder.h"
#include "suites/graph_template.h"
#include "suites/load.h"

namespace kingpost {

/// What `Workload::llama` states.
struct LlamaCase {
  llama::Config config;
  int64_t prompt = 0;
  int64_t tokens = 0;
  llama::WeightFormat weights = llama::WeightFormat::stored;
  DType cache = DType::f32;
  /// The type and the seed of seeded weights.
  DType dtype = DType::bf16;
  std::uint64_t seed = 0;
  /// The model's folder. Empty for seeded weights.
  std::string folder;
};
LlamaCase llama_case_of(const Workload& workload);

/// The graph `llama` of suite files. Its defaults are Llama 3.2 1B.
GraphTemplate llama_graph();

/// Throws Error for a fault that every case would share.
void check_llama_options(const LlamaOptions& options);

/// Applies the command line's choices, and adds the metrics and the label that names the weights.
void finish_llama_case(Case& target, const LlamaOptions& options);

/// The weights as they are before any quantising, with their recipes if they are seeded.
std::vector<Workload::Input> seeded_llama_weights(const LlamaCase& llama);

/// Of the input that has a weight's codes or its plain elements.
llama::Coding coding_of(const Workload::Input& weight);

/// "bf16", "mxfp4", or the types of the matrices joined by "+".
std::string llama_weight_types(const Workload& workload);

struct LlamaCost {
  Cost prefill;
  /// The mean of the later tokens. It reads the weights and the cache.
  Cost step;
  Cost whole;
  int64_t weight_bytes = 0;
  int64_t cache_bytes = 0;
};
LlamaCost llama_cost(const Workload& workload);

}  // namespace kingpost
