#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kingpost/source.h"
#include "kingpost/tensor.h"

namespace kingpost {

class Graph;
struct GraphData;

using Attribute = std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// A tensor in a graph. The default value stands for an optional input that is left out.
class Value {
 public:
  Value() = default;

  explicit operator bool() const { return graph_ != nullptr; }
  TensorType type() const;
  /// The graph that it belongs to.
  Graph graph() const;

 private:
  friend class Access;
  std::shared_ptr<GraphData> graph_;
  int id_ = -1;
};

/// A computation, declared once and then compiled. `kingpost/ops.h` has the operators.
/// Each step is checked as it is declared, and one that throws leaves the graph as it was.
/// A copy refers to the same graph.
class Graph {
 public:
  Graph();

  /// A tensor that each run supplies. Runs take their inputs in the order of these calls.
  Value input(const std::string& name, const TensorType& type);

  /// An input whose size on `axis` is a maximum. Each run gives all such inputs one length, from 1
  /// up to that, and the sizes of whatever is computed from them follow.
  Value varying_input(const std::string& name, const TensorType& type, int axis = 0);

  /// A tensor that the program keeps between runs, such as a key-value cache. It starts as zeros,
  /// and `update` changes it.
  Value state(const std::string& name, const TensorType& type);

  /// A tensor that is read and packed when the graph is compiled. Graphs that are compiled in one
  /// context from the same source share its packed form.
  Value constant(const std::string& name, SourcePtr source);

  /// Applies an operator by name, for front ends that hold graphs as data.
  std::vector<Value> apply(std::string_view op, const std::vector<Value>& inputs,
                           const Attributes& attributes = {});

  /// Names the layer of a model to which the operators declared from now on belong. Each step of
  /// the program remembers the layers that it came from.
  void set_layer(const std::string& name);

  /// Makes `value` a result. Runs take their outputs in the order of these calls.
  void output(const std::string& name, const Value& value);

 private:
  friend class Access;
  explicit Graph(std::shared_ptr<GraphData> data) : data_(std::move(data)) {}
  std::shared_ptr<GraphData> data_;
};

}  // namespace kingpost
