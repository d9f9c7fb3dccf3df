// A model as one graph of fixed shapes, which is what the harness can check and time.
#pragma once

#include "onnx/planning/stage.h"

namespace kingpost::onnx {

/// Throws `unsupported` if a shape depends on data, or the model draws random numbers.
Graph whole_graph(const Model& model, const Progress& start, StageTranslator::Compute compute);

/// The length of the shortest axis that a value indexes, if it does.
std::optional<int64_t> shortest_table(const GraphData& graph, int value);

}  // namespace kingpost::onnx
