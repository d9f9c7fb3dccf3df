#include "graph/access.h"
#include "graph/passes/computed_source.h"
#include "graph/passes/rules.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

/// A result may be larger than what it is made from only up to this. Beyond it, reading the result
/// in every run would be slower than computing it.
constexpr int64_t most_grown_bytes = 256 << 10;

/// A kernel reads a transposed or broadcast constant as well as it would read a copy.
bool is_free_view(const Op& op) {
  const auto* view = dynamic_cast<const ViewOp*>(&op);
  return view != nullptr &&
         element_count(view->outputs()[0].shape) >= element_count(view->input(0).shape);
}

/// For each value, the bytes that hold it if it can be a constant, and otherwise -1.
std::vector<int64_t> constant_bytes(const GraphData& graph) {
  std::vector<int64_t> bytes;
  bytes.reserve(graph.values.size());
  for (const GraphData::ValueInfo& value : graph.values) {
    bytes.push_back(value.constant ? byte_size(value.type) : -1);
  }
  for (const GraphData::Node& node : graph.nodes) {
    int64_t read = 0;
    int64_t written = 0;
    for (const int input : node.inputs) {
      if (input >= 0) read = read < 0 || bytes[input] < 0 ? -1 : checked_add(read, bytes[input]);
    }
    for (const TensorType& type : node.op->outputs()) written += byte_size(type);
    if (is_free_view(*node.op)) written = read;
    if (read < 0 || written > std::max(read, most_grown_bytes)) continue;
    for (const int output : node.outputs) bytes[output] = written;
  }
  return bytes;
}

/// The nodes that could be constants, and that something which cannot be one reads.
std::vector<bool> folding_nodes(const GraphData& graph) {
  const std::vector<int64_t> bytes = constant_bytes(graph);
  std::vector<bool> is_read(graph.values.size());
  for (const GraphData::Output& output : graph.outputs) is_read[output.value] = true;
  std::vector<bool> folds(graph.nodes.size());
  for (std::size_t index = folds.size(); index-- > 0;) {
    const GraphData::Node& node = graph.nodes[index];
    if (!is_live(node, is_read) && bytes[node.outputs.front()] >= 0) continue;
    folds[index] = bytes[node.outputs.front()] >= 0 && !is_free_view(*node.op);
    for (const int input : node.inputs) {
      if (input >= 0 && !folds[index]) is_read[input] = true;
    }
  }
  return folds;
}

}  // namespace

Rule fold_constants(const PassInput& input) {
  const std::vector<bool> folds = folding_nodes(input.graph);
  std::vector<SourcePtr> sources(input.graph.values.size());
  for (std::size_t index = 0; index < folds.size(); ++index) {
    if (!folds[index]) continue;
    for (const int output : input.graph.nodes[index].outputs) {
      sources[output] = computed_source(input.graph, output, input.backend.constants());
    }
  }
  return [sources = std::move(sources)](const Visit& node) {
    std::vector<Value> constants;
    for (const int output : node.outputs) {
      if (!sources[output]) break;
      const std::string name = Access::data(node.graph).values[output].name;
      constants.push_back(Graph(node.graph).constant(name, sources[output]));
    }
    return constants;
  };
}

}  // namespace kingpost
