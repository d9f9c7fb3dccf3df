#include <map>
#include <tuple>

#include "base/generated.h"
#include "graph/access.h"
#include "graph/passes/rules.h"
#include "ops/model_parts/update.h"

namespace kingpost {
namespace {

/// For each value, itself or else the first constant that has the same elements.
std::vector<int> first_equal_constants(const GraphData& graph) {
  std::map<std::pair<const Source*, std::string>, int> firsts;
  std::vector<int> result;
  for (const GraphData::ValueInfo& value : graph.values) {
    result.push_back(static_cast<int>(result.size()));
    if (!value.constant) continue;
    const auto* generated = dynamic_cast<const Progression*>(value.constant.get());
    const std::pair key{generated != nullptr ? nullptr : value.constant.get(),
                        generated != nullptr ? generated->key() : ""};
    result.back() = firsts.emplace(key, result.back()).first->second;
  }
  return result;
}

}  // namespace

Rule merge_duplicates(const PassInput& input) {
  using Key = std::tuple<std::vector<int>, std::string, Attributes>;
  return [&graph = input.graph, equals = first_equal_constants(input.graph),
          seen = std::map<Key, int>()](const Visit& node) mutable -> Replacement {
    if (is_update(*node.op)) return {};
    std::vector<int> inputs;
    for (const Value& value : node.inputs) inputs.push_back(value ? equals[Access::id(value)] : -1);
    if (node.is("add") || node.is("mul")) std::ranges::sort(inputs);
    const auto [first, is_new] =
        seen.emplace(Key{inputs, node.op->name(), node.op->attributes()}, node.index);
    if (is_new) return {};
    std::vector<Value> earlier;
    for (const int output : graph.nodes[first->second].outputs) {
      earlier.push_back(Access::value(Access::owner(node[0]), output));
    }
    return earlier;
  };
}

}  // namespace kingpost
