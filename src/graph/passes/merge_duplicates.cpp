#include <unordered_map>

#include "base/generated.h"
#include "base/hash.h"
#include "graph/access.h"
#include "graph/passes/rules.h"
#include "ops/model_parts/update.h"
#include "ops/primitives/view.h"

namespace kingpost {
namespace {

/// For each value, itself or else the first constant that has the same elements.
std::vector<int> first_equal_constants(const GraphData& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::unordered_map<std::string, int> firsts;
  std::vector<int> result(graph.values.size());
  for (int value = 0; value < std::ssize(result); ++value) {
    const SourcePtr& constant = graph.values[value].constant;
    result[value] = constant && uses[value] > 0
                        ? firsts.try_emplace(source_key(*constant), value).first->second
                        : value;
  }
  return result;
}

class Merger {
 public:
  explicit Merger(const GraphData& graph) : equals_(first_equal_constants(graph)) {
    seen_.reserve(graph.nodes.size());
  }

  Replacement operator()(const Visit& node) {
    if (is_update(*node.op)) return {};
    const std::size_t first_input = inputs_.size();
    for (const Value& value : node.inputs) {
      inputs_.push_back(value ? equals_[Access::id(value)] : -1);
    }
    const std::span inputs = std::span(inputs_).subspan(first_input);
    if (node.is("add") || node.is("mul")) std::ranges::sort(inputs);
    Hash hash;
    hash.add(inputs);
    hash.add(node.op->name());
    hash.add(node.type());
    // Slices of one tensor differ in nothing else, and may be many.
    if (const auto* view = node.as<ViewOp>()) hash.add(view->layout().offset);

    for (auto [each, end] = seen_.equal_range(hash.value()); each != end; ++each) {
      const Seen& earlier = each->second;
      if (!is_same(*earlier.op, *node.op) ||
          !std::ranges::equal(inputs,
                              std::span(inputs_).subspan(earlier.first_input, inputs.size()))) {
        continue;
      }
      std::vector<Value> outputs;
      outputs.reserve(node.outputs.size());
      for (int i = 0; i < std::ssize(node.outputs); ++i) {
        outputs.push_back(Access::value(Access::owner(node.graph), earlier.first_output + i));
      }
      return outputs;
    }
    seen_.emplace(hash.value(), Seen{node.op, first_input, node.outputs.front()});
    return {};
  }

 private:
  struct Seen {
    OpPtr op;
    std::size_t first_input;
    int first_output;
  };

  static bool is_same(const Op& a, const Op& b) {
    return &a == &b || (a.name() == b.name() && a.inputs().size() == b.inputs().size() &&
                        a.attributes() == b.attributes());
  }

  std::vector<int> equals_;
  /// Those of all the nodes so far, end to end.
  std::vector<int64_t> inputs_;
  std::unordered_multimap<std::size_t, Seen> seen_;
};

}  // namespace

Rule merge_duplicates(const PassInput& input) { return Merger(input.graph); }

}  // namespace kingpost
