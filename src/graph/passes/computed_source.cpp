#include "graph/passes/computed_source.h"

#include <fmt/format.h>

#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "base/dtype.h"
#include "base/generated.h"
#include "base/memory.h"
#include "base/shape.h"
#include "graph/access.h"
#include "graph/choice.h"

namespace kingpost {
namespace {

class ComputedSource final : public Source {
 public:
  /// The graph has no inputs, and one output.
  ComputedSource(const TensorType& type, Graph graph) : Source(type), graph_(std::move(graph)) {}

  void read(int64_t first, int64_t count, void* out) const override {
    const int64_t size = element_size(type().dtype);
    if (count > 0) std::memcpy(out, elements_for(count)->data() + first * size, count * size);
  }

 private:
  std::shared_ptr<const AlignedMemory> elements_for(int64_t count) const {
    const std::lock_guard lock(reading_);
    if (!elements_) {
      auto elements = std::make_shared<AlignedMemory>(byte_size(type()));
      compile(Context({.threads = 1}), graph_, {.without = {"fold_constants"}})
          .run({}, {View{elements->data(), type()}});
      elements_ = std::move(elements);
      unread_ = element_count(type().shape);
    }
    unread_ -= count;
    return unread_ > 0 ? elements_ : std::exchange(elements_, nullptr);
  }

  Graph graph_;
  mutable std::mutex reading_;
  mutable std::shared_ptr<const AlignedMemory> elements_;
  mutable int64_t unread_ = 0;
};

std::set<int> nodes_behind(const GraphData& graph, int value) {
  std::set<int> nodes;
  for (std::vector<int> waiting{value}; !waiting.empty();) {
    const int next = waiting.back();
    waiting.pop_back();
    const int producer = next < 0 ? -1 : graph.values[next].producer;
    if (producer < 0 || !nodes.insert(producer).second) continue;
    const std::vector<int>& inputs = graph.nodes[producer].inputs;
    waiting.insert(waiting.end(), inputs.begin(), inputs.end());
  }
  return nodes;
}

/// The computed source holds the others, so their addresses name them for as long as it lives.
std::string source_key(const SourcePtr& source) {
  const auto* generated = dynamic_cast<const Progression*>(source.get());
  return generated != nullptr ? generated->key() : fmt::format("{}", fmt::ptr(source.get()));
}

}  // namespace

SourcePtr computed_source(const GraphData& graph, int value, ConstantCache& constants) {
  Graph part;
  std::map<int, Value> copies{{-1, Value()}};
  std::string key;
  for (const int index : nodes_behind(graph, value)) {
    const GraphData::Node& node = graph.nodes[index];
    Call call{node.op};
    std::vector<Value> inputs;
    for (const int input : node.inputs) {
      if (!copies.contains(input)) {
        copies[input] = part.constant(graph.values[input].name, graph.values[input].constant);
        key += source_key(graph.values[input].constant) + "; ";
      }
      call.inputs.push_back(Access::id(inputs.emplace_back(copies[input])));
    }
    const std::vector<Value> outputs = part.apply(node.op->name(), inputs, node.attributes);
    for (std::size_t i = 0; i < outputs.size(); ++i) copies[node.outputs[i]] = outputs[i];
    key += describe_call(call) + "; ";
  }
  part.output("a constant", copies.at(value));
  return constants.derived(key + std::to_string(Access::id(copies.at(value))), [&] {
    return std::make_shared<ComputedSource>(graph.values[value].type, part);
  });
}

}  // namespace kingpost
