// Each pass, as the rule that it applies to every node in turn.
#pragma once

#include "graph/passes/rewriter.h"
#include "runtime/backend.h"

namespace kingpost {

/// What a pass may look at before it starts. Its rule may not keep the graph.
struct PassInput {
  const GraphData& graph;
  Backend& backend;
};

/// Whether it is a composite for which the back end has no kernel.
bool needs_expanding(const OpPtr& op, Backend& backend);
/// Replaces each of those by its decomposition.
Rule expand(const PassInput& input);
/// Replaces a product of two dequantised tensors by one of their bytes.
Rule recognise_quantized(const PassInput& input);
/// Makes the zeros around an image the padding of the convolution that reads it.
Rule fold_pads(const PassInput& input);
/// For `Weights::int8`: rounds the constant of each product that is large enough.
Rule quantize_weights(ConstantCache& constants);
/// Drops what does nothing, and spells each thing in one way.
Rule simplify(const PassInput& input);
/// Computes once what is declared twice.
Rule merge_duplicates(const PassInput& input);
/// Replaces maps of one tensor that compute an activation, however they are spelt.
Rule recognise_activations(const PassInput& input);
/// Replaces the parts of a layer norm, an RMS norm or a softmax, with its weight and bias.
Rule recognise_norms(const PassInput& input);
/// Replaces two products with a softmax between them, and finds causal masks and grouped heads.
Rule recognise_attention(const PassInput& input);
/// Replaces the parts of a rotary embedding.
Rule recognise_rope(const PassInput& input);
/// Moves constant scales and offsets after a product into its weights and bias.
Rule fold_scales(const PassInput& input);
/// Spells a group norm among convolutions by the statistics of each channel.
Rule open_group_norms(const PassInput& input);
/// Makes one product of those that give an attention its queries, keys and values.
Rule join_products(const PassInput& input);
/// Moves transposes after the maps that read them, so that those can join what came before.
Rule sink_views(const PassInput& input);
/// Replaces what depends only on constants by a constant, which is computed when it is read.
Rule fold_constants(const PassInput& input);

}  // namespace kingpost
