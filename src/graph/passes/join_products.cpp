// Products of one input with several constant weights, as for queries, keys and values, become one
// product of the joined weights and biases, and slices of it. The input is then packed once, and a
// norm before it can join the product.
//
// A product is joined only if attention is all that reads it, since that reads a slice in place.
// Any other reader would lose its place in the product's epilogue, or need a copy. The rule does
// not depend on the number of rows, so programs that differ in that share one packed weight.
#include <map>
#include <tuple>

#include "base/shape.h"
#include "graph/access.h"
#include "graph/passes/rules.h"
#include "ops/decomposition.h"
#include "ops/primitives/matmul.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

/// By their indices in the graph.
struct Projection {
  int product = -1;
  int last = -1;  ///< The node that adds the bias, or else the product.
  int weight = -1;
  int bias = -1;
  /// Whether the constant is [columns, depth].
  bool is_by_columns = false;
  int64_t columns = 0;
};

class ProjectionFinder {
 public:
  explicit ProjectionFinder(const GraphData& graph)
      : graph_(graph), uses_(count_uses(graph)), readers_(graph.values.size()) {
    for (int index = 0; index < std::ssize(graph.nodes); ++index) {
      for (const int input : graph.nodes[index].inputs) {
        if (input < 0) continue;
        readers_[input].push_back(index);
        ++source_uses_[graph.values[input].constant.get()];
      }
    }
  }

  /// The sets of two or more that can be joined.
  std::vector<std::vector<Projection>> sets() const {
    std::map<std::tuple<int, DType, DType, bool>, std::vector<Projection>> by_input;
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      const std::optional<Projection> found = projection_at(index);
      if (!found) continue;
      const GraphData::Node& node = graph_.nodes[index];
      by_input[{node.inputs[0], type_of(found->weight).dtype, type_of(node.outputs[0]).dtype,
                found->is_by_columns}]
          .push_back(*found);
    }
    std::vector<std::vector<Projection>> all;
    for (const auto& [key, set] : by_input) {
      if (set.size() > 1) all.push_back(set);
    }
    return all;
  }

 private:
  const TensorType& type_of(int value) const { return graph_.values[value].type; }
  const ViewOp* view_at(int node) const {
    return node < 0 ? nullptr : dynamic_cast<const ViewOp*>(graph_.nodes[node].op.get());
  }

  bool only_attention_reads(int value) const {
    return uses_[value] == std::ssize(readers_[value]) &&
           std::ranges::all_of(readers_[value], [&](int reader) {
             const GraphData::Node& node = graph_.nodes[reader];
             return view_at(reader) != nullptr ? only_attention_reads(node.outputs[0])
                                               : node.op->name() == "attention";
           });
  }

  std::optional<Projection> projection_at(int index) const {
    const GraphData::Node& node = graph_.nodes[index];
    const auto* op = dynamic_cast<const MatmulOp*>(node.op.get());
    if (op == nullptr || op->input(1).shape.rank() != 2 || op->geometry().transpose_a ||
        op->geometry().transpose_out) {
      return std::nullopt;
    }
    Projection found{
        index, index, node.inputs[1], -1, op->geometry().transpose_b, op->geometry().columns};
    if (const int producer = graph_.values[found.weight].producer;
        producer >= 0 && uses_[found.weight] == 1 &&
        graph_.nodes[producer].op->name() == "transpose" && !view_at(producer)->is_reshape()) {
      found.weight = graph_.nodes[producer].inputs[0];
      found.is_by_columns = !found.is_by_columns;
    }
    const SourcePtr& source = graph_.values[found.weight].constant;
    if (!source || uses_[found.weight] != 1 || source_uses_.at(source.get()) != 1) {
      return std::nullopt;
    }
    take_bias(found);
    return only_attention_reads(graph_.nodes[found.last].outputs[0]) ? std::optional(found)
                                                                     : std::nullopt;
  }

  void take_bias(Projection& found) const {
    const int result = graph_.nodes[found.product].outputs[0];
    if (uses_[result] != 1 || readers_[result].empty()) return;
    const GraphData::Node& sum = graph_.nodes[readers_[result].front()];
    if (sum.op->name() != "add" || type_of(sum.outputs[0]) != type_of(result)) return;
    const int bias = sum.inputs[sum.inputs[0] == result ? 1 : 0];
    if (!graph_.values[bias].constant ||
        type_of(bias) != TensorType{type_of(result).dtype, {found.columns}}) {
      return;
    }
    found.bias = bias;
    found.last = readers_[result].front();
  }

  const GraphData& graph_;
  std::vector<int> uses_;
  std::vector<std::vector<int>> readers_;
  std::map<const Source*, int> source_uses_;
};

/// Declares the joined product in the place of the first, and gives each one's slice.
std::map<int, Value> joined_slices(const Visit& first, const std::vector<Projection>& set) {
  const auto constant = [&](int id) { return Access::value(Access::owner(first[0]), id); };
  const DType dtype = first.type().dtype;
  std::vector<Value> weights;
  std::vector<Value> biases;
  for (const Projection& each : set) {
    weights.push_back(constant(each.weight));
    biases.push_back(each.bias >= 0 ? constant(each.bias)
                                    : full(first.graph, {each.columns}, 0, dtype));
  }
  const bool is_by_columns = set.front().is_by_columns;
  Value joined = matmul(first[0], concatenate(weights, is_by_columns ? 0 : 1),
                        {.transpose_b = is_by_columns, .dtype = dtype});
  if (std::ranges::any_of(set, [](const Projection& each) { return each.bias >= 0; })) {
    joined = joined + concatenate(biases);
  }
  std::map<int, Value> slices;
  for (int64_t end = 0; const Projection& each : set) {
    end += each.columns;
    slices[each.last] = part_of(joined, -1, end - each.columns, end);
  }
  return slices;
}

}  // namespace

Rule join_products(const PassInput& input) {
  std::map<int, std::vector<Projection>> sets;
  for (const auto& set : ProjectionFinder(input.graph).sets()) sets[set.front().product] = set;
  return [sets, slices = std::map<int, Value>()](const Visit& node) mutable {
    if (sets.contains(node.index)) slices.merge(joined_slices(node, sets.at(node.index)));
    return slices.contains(node.index) ? slices.at(node.index) : Value();
  };
}

}  // namespace kingpost
