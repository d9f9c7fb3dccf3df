// The table of ONNX's operators. Those that are the same as one of ours come from its definition,
// and the rest are in operators/.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "onnx/node_call.h"

namespace kingpost::onnx {

/// A node's outputs. One that is not wanted may be missing or empty.
struct Results {
  Results(Value one) : values{std::move(one)} {}
  Results(std::initializer_list<Value> all) : values(all) {}
  Results(std::vector<Value> all) : values(std::move(all)) {}

  std::vector<Value> values;
};

struct Translator {
  /// What the outputs depend on.
  enum class Reads : std::uint8_t { elements, shapes, chance };

  /// The signature is as in `Scatter(data, indices, updates?; axis, reduction=none|add)`, where
  /// `...` stands for more inputs. A node with any other attribute, or other values than are
  /// listed, is refused when the model is loaded.
  Translator(std::string_view signature, std::function<Results(NodeCall&)> function,
             Reads what = Reads::elements);

  /// What it would have to do for this node, and cannot. Throws if a required input is left out.
  std::set<std::string> lacking_for(const Node& node) const;

  struct Input {
    std::string name;
    bool is_optional = false;
  };
  /// With its domain, unless that is the default one.
  std::string name;
  std::vector<Input> inputs;
  bool is_variadic = false;
  /// Each with the values that it may have, unless it may have any.
  std::map<std::string, std::set<std::string>> attributes;
  std::function<Results(NodeCall&)> translate;
  Reads reads;
};

using Translators = std::vector<Translator>;

const std::map<std::string, Translator, std::less<>>& all_translators();
/// Null if there is none.
const Translator* find_translator(std::string_view name);

// The lists in operators/.
Translators attention_translators();
Translators elementwise_translators();
Translators grid_translators();
Translators indexing_translators();
Translators layout_translators();
Translators norm_translators();
Translators pooling_translators();
Translators product_translators();
Translators quantised_translators();
Translators recurrent_translators();
Translators reduction_translators();
Translators resize_translators();
Translators signal_translators();

}  // namespace kingpost::onnx
