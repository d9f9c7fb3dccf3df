// Tensors whose elements are at hand while a plan is made: shapes, axes, scales and tables.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/sizes.h"
#include "kingpost/graph.h"

namespace kingpost::onnx {

/// One element alone becomes a literal, as the passes expect of a number.
SourcePtr known_tensor(const TensorType& type, std::string bytes);
/// These convert each element to the type.
SourcePtr known_integers(const TensorType& type, std::span<const int64_t> elements);
SourcePtr known_reals(const TensorType& type, std::span<const double> elements);

std::string bytes_in(const Source& source);
std::vector<int64_t> integers_in(const Source& source);
std::vector<double> reals_in(const Source& source);

/// Computes a graph of constants by its operators' references, which is quicker than compiling it.
/// It gives a source for each value, or nothing if the graph is too large for that.
std::optional<std::vector<SourcePtr>> evaluate_small(const Graph& graph);

}  // namespace kingpost::onnx
