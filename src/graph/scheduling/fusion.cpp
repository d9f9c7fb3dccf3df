// Fusion has two passes. The first walks backwards and grows an expression from each map or
// reduction, ending on the operator that feeds it. The second walks forwards and joins each
// operator to the group that makes its first input. So a bias and activation between two products
// go to the first, which has its result in cache anyway.
//
// A group runs where its last node stood. So it may keep a value only for nodes after that one.
#include "graph/scheduling/fusion.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <set>

#include "ops/model_parts/quantized.h"
#include "ops/primitives/conv.h"

namespace kingpost {
namespace {

class Fuser {
 public:
  Fuser(const GraphData& graph, const Views& views, const std::vector<int>& nodes,
        const GroupFilter& supported)
      : graph_(graph),
        views_(views),
        supported_(supported),
        readers_(graph.values.size()),
        free_(nodes.begin(), nodes.end()) {
    for (const GraphData::Output& output : graph.outputs) {
      readers_[views.place(output.value).storage].push_back(std::numeric_limits<int>::max());
    }
    for (const int node : nodes) {
      for (const int value : graph.nodes[node].inputs) {
        if (value >= 0) readers_[views.place(value).storage].push_back(node);
      }
    }
    for (int value = 0; value < std::ssize(graph.values); ++value) {
      if (!views.is_materialised(value)) continue;
      readers_[views.origin(value).storage].push_back(graph.values[value].producer);
    }
  }

  std::vector<Group> run() {
    while (!free_.empty()) {
      const int root = *free_.rbegin();
      Group group = group_of(graph_, root);
      if (!group.epilogue.empty()) {
        grow_epilogue(group);
        attach_calls(group);
        release_branches(group);
      }
      for (const int node : group.nodes()) free_.erase(node);
      groups_[root] = group;
    }
    for (auto& [root, group] : groups_) join_producer(group);

    std::vector<Group> result;
    result.reserve(groups_.size());
    for (const auto& [root, group] : groups_) result.push_back(group);
    return result;
  }

 private:
  /// More would not fit any back end's expression, and would take long to try.
  static constexpr std::size_t most_nodes = 48;

  int producer_of(int value) const {
    return value < 0 ? -1 : graph_.values[views_.place(value).storage].producer;
  }
  bool reduces(int node) const {
    return dynamic_cast<const ReduceOp*>(graph_.nodes[node].op.get()) != nullptr;
  }
  bool convolves(int node) const {
    return dynamic_cast<const ConvOp*>(graph_.nodes[node].op.get()) != nullptr;
  }
  bool gives_bytes(int node) const {
    const Op& op = *graph_.nodes[node].op;
    return is_byte(op.outputs().front().dtype) && is_float(op.input(0).dtype);
  }
  int64_t count_of(int node) const {
    return element_count(graph_.nodes[node].op->outputs().front().shape);
  }

  /// The first node outside `inside` that reads a value, if there is one.
  std::optional<int> first_reader(int value, const std::vector<int>& inside) const {
    std::optional<int> first;
    for (const int reader : readers_[value]) {
      if (std::ranges::count(inside, reader) == 0) first = std::min(first.value_or(reader), reader);
    }
    return first;
  }

  /// The free nodes that the epilogue reads, and that nothing else needs sooner, last first.
  std::vector<int> feeders(const Group& group) const {
    std::set<int, std::greater<>> found;
    for (const int node : group.epilogue) {
      for (const int value : graph_.nodes[node].inputs) found.insert(producer_of(value));
    }
    std::erase_if(found, [&](int node) {
      if (!free_.contains(node) || std::ranges::binary_search(group.epilogue, node)) return true;
      const std::vector<int>& outputs = graph_.nodes[node].outputs;
      const std::optional<int> reader = first_reader(outputs.front(), group.epilogue);
      return outputs.size() != 1 || (reader && *reader < group.epilogue.back());
    });
    return {found.begin(), found.end()};
  }

  bool adopt(Group& group, Group trial) const {
    const std::vector<int> nodes = trial.nodes();
    trial.kept.clear();
    for (const int node : std::span(nodes).first(nodes.size() - 1)) {
      const int value = graph_.nodes[node].outputs.front();
      const std::optional<int> reader = first_reader(value, nodes);
      if (reader && *reader < nodes.back()) return false;
      if (reader) trial.kept.push_back(value);
    }
    if (nodes.size() > most_nodes || !supported_(trial)) return false;
    group = std::move(trial);
    return true;
  }

  static Group with_term(Group group, int node) {
    group.epilogue.insert(std::ranges::upper_bound(group.epilogue, node), node);
    return group;
  }

  /// A node of fewer elements is worth having only if it comes from a reduction. So it is tried
  /// together with the nodes of its size that lead back to one.
  bool adopt_with_reduction(Group& group, int smaller) const {
    Group trial = with_term(group, smaller);
    for (int node = smaller; !reduces(node); trial = with_term(trial, node)) {
      const std::vector<int> nodes = feeders(trial);
      const auto next = std::ranges::find_if(nodes, [&](int each) {
        return each < node && is_term(graph_.nodes[each]) && count_of(each) == count_of(smaller);
      });
      if (next == nodes.end() || trial.epilogue.size() > most_nodes) return false;
      node = *next;
    }
    return adopt(group, trial);
  }

  void grow_epilogue(Group& group) const {
    const auto add = [&](int node) {
      if (!is_term(graph_.nodes[node])) return false;
      // Bytes are cheap to store. Of two quantised branches, the second stays with its own product.
      if (gives_bytes(node) && std::any_of(group.epilogue.begin(), group.epilogue.end() - 1,
                                           std::bind_front(&Fuser::gives_bytes, this))) {
        return false;
      }
      return adopt(group, with_term(group, node)) ||
             (!reduces(node) && count_of(node) < count_of(group.epilogue.back()) &&
              adopt_with_reduction(group, node));
    };
    while (std::ranges::any_of(feeders(group), add)) {
    }
  }

  void attach_calls(Group& group) const {
    std::vector<int> nodes = feeders(group);
    std::erase_if(nodes, [&](int node) { return is_term(graph_.nodes[node]); });
    for (const int second : nodes) {
      for (const int first : nodes) {
        const GraphData::Node& a = graph_.nodes[first];
        const GraphData::Node& b = graph_.nodes[second];
        const bool twins =
            first < second && a.op->name() == b.op->name() && a.inputs.front() == b.inputs.front();
        if (twins && adopt(group, {.calls = {first, second}, .epilogue = group.epilogue})) return;
      }
    }
    for (const int node : nodes) {
      if (adopt(group, {.calls = {node}, .epilogue = group.epilogue})) return;
    }
  }

  /// Maps of another operator's result go with that operator, as a shortcut's batch norm does.
  void release_branches(Group& group) const {
    if (group.calls.size() != 1) return;
    std::set<int> joined{group.calls.front()};
    std::set<int> branch;
    for (const int node : group.epilogue) {
      bool continues = false;
      for (const int value : graph_.nodes[node].inputs) {
        const int producer = producer_of(value);
        if (joined.contains(producer)) joined.insert(node);
        continues = continues || branch.contains(producer) ||
                    (free_.contains(producer) && convolves(producer) &&
                     readers_[views_.place(value).storage].size() == 1);
      }
      if (continues && !joined.contains(node) && !reduces(node)) branch.insert(node);
    }
    Group trial = group;
    std::erase_if(trial.epilogue, [&](int node) { return branch.contains(node); });
    if (!branch.empty() && can_run_first(branch, trial)) adopt(group, trial);
  }

  /// Whether the nodes need nothing of the group.
  bool can_run_first(const std::set<int>& nodes, const Group& group) const {
    return std::ranges::none_of(nodes, [&](int node) {
      return std::ranges::any_of(graph_.nodes[node].inputs, [&](int value) {
        return std::ranges::binary_search(group.epilogue, producer_of(value));
      });
    });
  }

  void join_producer(Group& group) {
    if (group.calls.empty()) return;
    const auto producer =
        groups_.find(producer_of(graph_.nodes[group.calls.front()].inputs.front()));
    if (producer == groups_.end() || graph_.nodes[producer->first].outputs.size() != 1) return;
    if (join(producer->second, group)) groups_.erase(producer);
  }

  bool join(const Group& first, Group& second) const {
    Group trial = second;
    if (first.calls.empty()) {
      trial.prologue = first.epilogue;
      return adopt(second, trial);
    }
    // A norm whose input is needed anyway does better as a part of the product after it.
    if (first_reader(graph_.nodes[first.nodes().back()].outputs.front(), second.calls)) {
      return false;
    }
    if (first.calls.size() == 1 && first.before < 0 && first.epilogue.empty() && first.after < 0) {
      trial.prologue = first.prologue;
      trial.before = first.calls.front();
      if (adopt(second, trial)) return true;
    }
    if (first.after >= 0 || second.calls.size() != 1 || !second.epilogue.empty()) return false;
    trial = first;
    trial.after = second.calls.front();
    return adopt(second, trial);
  }

  const GraphData& graph_;
  const Views& views_;
  const GroupFilter& supported_;
  /// For each storage, the nodes that read it. An output counts as a node after them all.
  std::vector<std::vector<int>> readers_;
  std::set<int> free_;
  std::map<int, Group> groups_;  ///< By last node.
};

}  // namespace

std::vector<Group> fuse(const GraphData& graph, const Views& views, const std::vector<int>& nodes,
                        const GroupFilter& supported) {
  return Fuser(graph, views, nodes, supported).run();
}

}  // namespace kingpost
