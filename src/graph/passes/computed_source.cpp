#include "graph/passes/computed_source.h"

#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "base/dtype.h"
#include "base/generated.h"
#include "base/memory.h"
#include "base/placeholder.h"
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

}  // namespace

SourcePtr computed_source(const GraphData& graph, int value, ConstantCache& constants) {
  const auto part = std::make_shared<GraphData>();
  std::map<int, int> copies{{-1, -1}};
  // The computed source holds the others, so their keys stay theirs for as long as it lives.
  std::string key;
  for (const int index : nodes_behind(graph, value)) {
    GraphData::Node node = graph.nodes[index];
    for (int& input : node.inputs) {
      if (copies.emplace(input, part->values.size()).second) {
        part->values.push_back(graph.values[input]);
        key += source_key(*graph.values[input].constant) + "; ";
      }
      input = copies[input];
    }
    key += describe_call({node.op, node.inputs}) + "; ";
    for (std::size_t i = 0; const int output : part->append(std::move(node)).outputs) {
      copies[graph.nodes[index].outputs[i++]] = output;
    }
  }
  part->outputs.push_back({"a constant", copies.at(value)});
  return constants.derived(key + std::to_string(copies.at(value)), [&]() -> SourcePtr {
    const TensorType& type = graph.values[value].type;
    if (std::ranges::any_of(part->values, is_placeholder, &GraphData::ValueInfo::constant)) {
      return std::make_shared<Placeholder>(type);
    }
    return std::make_shared<ComputedSource>(type, Access::graph(part));
  });
}

}  // namespace kingpost
