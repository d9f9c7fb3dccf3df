#include "onnx/planning/stage.h"

#include <fmt/format.h>

#include <unordered_map>

#include "base/error.h"
#include "base/shape.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "onnx/known.h"
#include "onnx/translator.h"

namespace kingpost::onnx {
namespace {

/// Ends a stage.
struct Undecided {
  int value;
};

/// Of a constant that counts as arithmetic on shapes, and of one that a translator may read.
constexpr int64_t most_small_elements = 256;
constexpr int64_t most_read_elements = 1 << 20;

bool are_equal(const SourcePtr& a, const SourcePtr& b) {
  return a && b && a->type() == b->type() && bytes_in(*a) == bytes_in(*b);
}

}  // namespace

class StageTranslator::Translation final : public Operands {
 public:
  Translation(StageTranslator& owner, const Progress& start)
      : owner_(owner), model_(owner.model_), position_(start.position) {
    for (const auto& [value, slot] : start.slots) {
      entries_[value] = {slot.type, slot.constant, {}, !slot.constant};
      if (slot.constant) continue;
      entries_[value].value = stage_.graph.input(name_of(value), slot.type);
      stage_.reads.emplace_back(value);
    }
  }

  Stage run(const std::vector<int>& outputs) && {
    try {
      while (position_ < std::ssize(model_.nodes)) step();
    } catch (const Undecided& undecided) {
      end_with(undecided.value);
      return std::move(stage_);
    }
    for (const int value : outputs) write(value);
    return std::move(stage_);
  }

  Graph graph() override { return scratch_ ? *scratch_ : stage_.graph; }

  TensorType type(int value) override { return entry(value).type; }

  Value declared(int value) override {
    Entry& each = entry(value);
    if (scratch_) return scratch_->constant("", each.constant);
    if (!each.value) each.value = stage_.graph.constant(name_of(value), each.constant);
    return each.value;
  }

  Value drawn(const Noise& noise) override {
    stage_.reads.emplace_back(noise);
    return stage_.graph.input("noise", noise.type);
  }

  SourcePtr elements(int value) override {
    Entry& each = entry(value);
    if (element_count(each.type.shape) > most_read_elements) {
      reject("{} is too large to be a size or an axis", to_string(each.type));
    }
    if (!each.constant && (each.is_held || varies(each.value))) throw Undecided{value};
    if (!each.constant) each.constant = computed(each.value);
    return each.constant;
  }

  SourcePtr elements(const Value& derived) override {
    if (scratch_) return computed(derived);
    entries_.try_emplace(spare_value(), Entry{derived.type(), nullptr, derived});
    return elements(spare_value());
  }

 private:
  struct Entry {
    TensorType type;
    SourcePtr constant{};
    /// In the stage's graph, once it is needed there.
    Value value{};
    /// Whether the run has it before this stage.
    bool is_held = false;
  };

  /// Stands for what a translator has derived.
  int spare_value() const { return static_cast<int>(model_.values.size()); }
  std::string name_of(int value) const {
    return value == spare_value() ? "a size" : model_.values[value].name;
  }

  Entry& entry(int value) {
    const auto found = entries_.find(value);
    if (found != entries_.end()) return found->second;
    const SourcePtr& constant = model_.values[value].constant;
    if (!constant) reject("nothing has given '{}'", name_of(value));
    return entries_[value] = {constant->type(), constant};
  }

  /// Whether it depends on an input of the graph.
  bool varies(const Value& value) {
    const GraphData& data = Access::data(stage_.graph);
    const auto is_varying = [&](int input) { return input >= 0 && varying_[input]; };
    while (varying_.size() < data.values.size()) {
      const GraphData::ValueInfo& next = data.values[varying_.size()];
      varying_.push_back(next.producer < 0
                             ? !next.constant
                             : std::ranges::any_of(data.nodes[next.producer].inputs, is_varying));
    }
    return varying_[Access::id(value)];
  }

  SourcePtr computed(const Value& value) const {
    const GraphData& data = *Access::owner(value);
    const SourcePtr& constant = data.values[Access::id(value)].constant;
    return constant ? constant : owner_.compute_(data, Access::id(value));
  }

  void step() {
    const Node& node = model_.nodes[position_];
    NodeCall call(model_, node, *this);
    try {
      if (node.translator == nullptr) {
        position_ = call.has(0) && call.whole(0) != 0 ? position_ + 1 : node.jump_to;
        return;
      }
      if (is_wanted(call) && !evaluate(node, call)) declare(node, call);
    } catch (const Error& error) {
      fail(error.kind(), "the {}{}: {}", node.translator != nullptr ? node.translator->name : "If",
           node.name.empty() ? "" : fmt::format(" '{}'", node.name), error.what());
    }
    entries_.erase(spare_value());
    for (const int input : node.inputs) {
      if (input >= 0 && model_.values[input].last_use == position_) entries_.erase(input);
    }
    ++position_;
  }

  static bool is_wanted(const NodeCall& call) {
    for (int i = 0; i < call.output_count(); ++i) {
      if (call.wants(i)) return true;
    }
    return false;
  }

  /// One for each output, and empty for one that is not wanted.
  static std::vector<Value> translated(const Node& node, NodeCall& call) {
    std::vector<Value> results = node.translator->translate(call).values;
    results.resize(node.outputs.size());
    for (int i = 0; i < call.output_count(); ++i) {
      if (!call.wants(i)) results[i] = {};
      if (call.wants(i) && !results[i]) {
        fail(ErrorKind::unsupported, "kingpost cannot give its output {}", i + 1);
      }
    }
    return results;
  }

  /// Computes the node now, if it needs only shapes and small constants.
  bool evaluate(const Node& node, NodeCall& call) {
    using Reads = Translator::Reads;
    if (node.translator->reads == Reads::chance) return false;
    const bool reads_elements = node.translator->reads == Reads::elements;
    std::vector<SourcePtr> inputs;
    for (const int input : node.inputs) {
      if (input < 0 || !reads_elements) continue;
      const Entry& each = entry(input);
      if (!each.constant || element_count(each.type.shape) > most_small_elements) return false;
      inputs.push_back(each.constant);
    }
    Memo& memo = owner_.memos_[position_];
    if (!reads_elements || memo.outputs.empty() || memo.inputs != inputs) {
      const Graph scratch = scratch_.emplace();
      const std::vector<Value> results = translated(node, call);
      scratch_.reset();
      const std::optional<std::vector<SourcePtr>> sources = evaluate_small(scratch);
      if (!sources) return false;
      memo.inputs = std::move(inputs);
      memo.outputs.resize(results.size());
      for (std::size_t i = 0; i < results.size(); ++i) {
        const SourcePtr result = results[i] ? (*sources)[Access::id(results[i])] : nullptr;
        if (!are_equal(result, memo.outputs[i])) memo.outputs[i] = result;
      }
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (const SourcePtr& result = memo.outputs[i]) {
        entries_[node.outputs[i]] = {result->type(), result};
      }
    }
    return true;
  }

  void declare(const Node& node, NodeCall& call) {
    stage_.graph.set_layer(node.name);
    const std::vector<Value> results = translated(node, call);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!results[i]) continue;
      const GraphData::ValueInfo& info = Access::data(stage_.graph).values[Access::id(results[i])];
      entries_[node.outputs[i]] = {info.type, info.constant, results[i]};
    }
  }

  void write(int value) {
    stage_.graph.output(name_of(value), declared(value));
    stage_.writes.push_back(value);
  }

  void end_with(int question) {
    stage_.question = question;
    stage_.end.position = position_;
    for (const auto& [value, each] : entries_) {
      const bool is_needed =
          value == spare_value() ||
          (model_.values[value].last_use >= position_ && !model_.values[value].constant);
      if (is_needed) stage_.end.slots[value] = {each.type, each.constant};
    }
    for (auto& [value, slot] : stage_.end.slots) {
      const Entry& each = entry(value);
      if (each.constant || each.is_held) continue;
      if (varies(each.value)) {
        write(value);
      } else {
        slot.constant = computed(each.value);
      }
    }
  }

  StageTranslator& owner_;
  const Model& model_;
  int position_;
  Stage stage_;
  std::unordered_map<int, Entry> entries_;
  std::vector<bool> varying_;
  /// Set while a node is being evaluated.
  std::optional<Graph> scratch_;
};

Progress at_start(const Model& model, const std::vector<TensorType>& inputs) {
  Progress start;
  for (std::size_t i = 0; i < inputs.size(); ++i) start.slots[model.input_values[i]] = {inputs[i]};
  return start;
}

Stage StageTranslator::translate(const Progress& start, const std::vector<int>& outputs) {
  return Translation(*this, start).run(outputs);
}

}  // namespace kingpost::onnx
