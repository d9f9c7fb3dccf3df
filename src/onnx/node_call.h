// What a translator sees of one node.
#pragma once

#include <optional>
#include <vector>

#include "base/generated.h"
#include "kingpost/graph.h"
#include "onnx/model.h"

namespace kingpost::onnx {

using Integers = std::vector<int64_t>;

/// A tensor that is drawn anew for each run.
struct Noise {
  const Node* node = nullptr;
  TensorType type{};
  /// Otherwise it is uniform on [0, 1).
  bool is_normal = false;
};

/// The planner's side of a `NodeCall`. Values are named by their index in the model.
class Operands {
 public:
  virtual ~Operands() = default;

  virtual Graph graph() = 0;
  virtual TensorType type(int value) = 0;
  virtual Value declared(int value) = 0;
  virtual Value drawn(const Noise& noise) = 0;
  /// If only a run can tell, these throw and end the stage. The next translates the node again.
  virtual SourcePtr elements(int value) = 0;
  virtual SourcePtr elements(const Value& derived) = 0;
};

class NodeCall {
 public:
  NodeCall(const Model& model, const Node& node, Operands& operands)
      : model_(model), node_(node), operands_(operands) {}

  Graph graph() const { return operands_.graph(); }
  int opset() const { return node_.opset; }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  /// Whether anything reads that output.
  bool wants(int output) const;

  // Inputs.
  bool has(int input) const { return input < std::ssize(node_.inputs) && node_.inputs[input] >= 0; }
  /// Empty if it is left out.
  Value operator[](int input) const;
  std::vector<Value> inputs() const;
  TensorType type(int input = 0) const { return operands_.type(value_of(input)); }
  Dims shape(int input = 0) const { return type(input).shape; }
  DType dtype(int input = 0) const { return type(input).dtype; }
  int rank(int input = 0) const { return shape(input).rank(); }

  // The elements of inputs, on which the plan then depends.
  Integers integers(int input) const;
  std::vector<double> reals(int input) const;
  Number number(int input) const;
  int64_t whole(int input) const { return to_whole(number(input)); }
  /// Of a scalar that the translator has computed. A node may ask for one.
  int64_t whole(const Value& derived) const;
  /// What was an attribute in older opsets, and is an input in newer ones. Empty if it is neither.
  Integers list_or_input(std::string_view name, int input) const;

  // Attributes. One with no default is required.
  bool has(std::string_view name) const { return node_.attributes.contains(name); }
  template <class T>
  T attribute(std::string_view name, const std::optional<T>& usual = {}) const {
    const auto found = node_.attributes.find(name);
    if (found == node_.attributes.end() && usual) return *usual;
    const T* held = found == node_.attributes.end() ? nullptr : std::get_if<T>(&found->second);
    if (held == nullptr) refuse_attribute(name);
    return *held;
  }
  int64_t integer(std::string_view name, std::optional<int64_t> usual = {}) const {
    return attribute(name, usual);
  }
  bool flag(std::string_view name, bool usual = false) const {
    return integer(name, usual ? 1 : 0) != 0;
  }
  double real(std::string_view name, std::optional<double> usual = {}) const;
  std::string word(std::string_view name, const std::optional<std::string>& usual = {}) const {
    return attribute(name, usual);
  }
  Integers list(std::string_view name, const Integers& usual = {}) const {
    return attribute<Integers>(name, usual);
  }
  /// The attribute `axis`, as an axis of the first input that is never negative.
  int axis(std::optional<int64_t> usual = {}) const;
  /// The type that an attribute names, where 0 names none.
  DType named_type(std::string_view name, DType usual) const;
  /// All of them, for an operator of ours that has the same.
  Attributes attributes() const;

  // New tensors.
  Value constant(SourcePtr source) const { return graph().constant("a table", std::move(source)); }
  Value filled(const TensorType& type, Number value) const;
  /// 0, 1, 2, ... as i64, along one axis of a tensor of this rank.
  Value counting(int64_t count, int axis = 0, int rank = 1) const;
  Value noise(const TensorType& type, bool is_normal) const {
    return operands_.drawn({&node_, type, is_normal});
  }

 private:
  int value_of(int input) const;
  [[noreturn]] void refuse_attribute(std::string_view name) const;

  const Model& model_;
  const Node& node_;
  Operands& operands_;
};

}  // namespace kingpost::onnx
