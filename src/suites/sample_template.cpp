// The one-line suite that an operator's definition gives.
#include <algorithm>
#include <map>

#include "base/dtype.h"
#include "base/shape.h"
#include "ops/samples.h"
#include "suites/graph_template.h"
#include "suites/values.h"

namespace kingpost {
namespace {

/// The most that the largest input has by default: 2^20, and room for a fixed axis of 3.
constexpr int64_t usual_sample_elements = int64_t{3} << 19;

class FirstSample {
 public:
  explicit FirstSample(const Operator& op)
      : op_(op), text_(sample_texts(op).front()), letters_(sample_letters(text_)) {
    const Sample narrow = at_size(DType::f16, 1);
    const Sample wide = at_size(DType::f32, 2);
    for (const auto& [name, value] : wide.attributes) {
      (narrow.attributes.at(name) == value ? fixed_ : sized_).emplace(name, value);
    }
    // If every input has a type of its own, the variable `dtype` stands for that of the first.
    for (std::size_t i = wide.inputs.size(); i-- > 0;) {
      if (wide.inputs[i]) varied_ = wide.inputs[i].value().type.dtype;
    }
    for (std::size_t i = 0; i < wide.inputs.size(); ++i) {
      if (wide.inputs[i] &&
          narrow.inputs[i].value().type.dtype != wide.inputs[i].value().type.dtype) {
        varied_ = DType::f32;
      }
    }
  }

  std::vector<GraphTemplate::Variable> variables() const {
    std::vector<GraphTemplate::Variable> all;
    std::map<char, int64_t> sizes = usual_sizes();
    for (const char letter : letters_) all.push_back({{letter}, sizes[letter]});
    for (const AttributeRule& rule : op_.signature.attributes) {
      using enum AttributeRule::Kind;
      if (variable_of(rule) == "dtype") continue;
      GraphTemplate::Variable variable{variable_of(rule), rule.usual,
                                       rule.kind == integers || rule.kind == number};
      if (const auto given = fixed_.find(rule.name); given != fixed_.end()) {
        variable.default_value = rule.kind == real ? to_number(given->second) : given->second;
      }
      if (sized_.contains(rule.name)) variable.default_value.reset();
      all.push_back(variable);
    }
    all.push_back({"dtype", std::string(dtype_name(varied_))});
    return all;
  }

  /// The attributes, and the sizes too if an attribute follows from them.
  std::vector<std::string> parameters() const {
    std::vector<std::string> names;
    for (const AttributeRule& rule : op_.signature.attributes) names.push_back(variable_of(rule));
    for (const char letter : sized_.empty() ? "" : letters_) names.push_back({letter});
    return names;
  }

  Workload operator()(const Attributes& values) const {
    const DType dtype = dtype_named(to_word(values.at("dtype")));
    const std::string text = without_unset_sizes(values);
    const Sample sample = make_sample(op_, text, varied_,
                                      [&](char letter) { return to_integer(values.at({letter})); });
    Workload workload;
    Workload::Node node{std::string(op_.name), {}, {}};
    InputTypes types;
    auto seed = static_cast<std::uint64_t>(to_integer(values.at("seed")));
    for (std::optional<Sample::Input> input : sample.inputs) {
      node.inputs.push_back(input ? input->name : "");
      types.emplace_back();
      if (!input) continue;
      // The range that every bool has would make integers all 0.
      if (input->type.dtype == DType::boolean && varied_ == DType::boolean) input->range.reset();
      // Rounded down, positive fractions would all be 0.
      const bool is_fraction = input->range && input->range->first > 0 && input->range->second <= 1;
      if (is_fraction && input->type.dtype == varied_ && !is_float(dtype)) input->range = {1, 10};
      if (input->type.dtype == varied_) input->type.dtype = dtype;
      types.back() = input->type;
      workload.inputs.push_back({input->name, input->type, recipe_of(*input, seed++)});
    }
    for (const AttributeRule& rule : op_.signature.attributes) {
      const Attribute& value = values.at(variable_of(rule));
      if (!is_unset(value)) {
        node.attributes.emplace(rule.name, value);
      } else if (sized_.contains(rule.name)) {
        node.attributes.insert(*sample.attributes.find(rule.name));
      }
    }
    const std::size_t count = make_op(op_.name, types, node.attributes)->outputs().size();
    const std::string stem = std::ranges::count(node.inputs, "y") == 0 ? "y" : "z";
    for (std::size_t i = 0; i < count; ++i) {
      node.outputs.push_back(count == 1 ? stem : stem + std::to_string(i));
      workload.outputs.push_back({node.outputs.back(), {}});
    }
    workload.nodes.push_back(std::move(node));
    return workload;
  }

 private:
  static Recipe recipe_of(const Sample::Input& input, std::uint64_t seed) {
    Recipe recipe = usual_recipe(input.type.dtype);
    if (const auto range = input.range) {
      recipe = {Distribution::uniform, range->second - range->first, range->first};
    }
    recipe.seed = seed;
    return recipe;
  }

  /// In a shape, a size that is unset adds no axis.
  std::string without_unset_sizes(const Attributes& values) const {
    std::string text;
    bool in_shape = false;
    for (const char c : text_) {
      in_shape = c == '[' || (in_shape && c != ']');
      const bool is_letter = letters_.find(c) != std::string::npos;
      if (!in_shape || !is_letter || !is_unset(values.at({c}))) text += c;
    }
    return text;
  }

  Sample at_size(DType dtype, int64_t size) const {
    return make_sample(op_, text_, dtype, [&](char) { return size; });
  }

  /// Where `dtype` is the inputs' type, the result's is `to`.
  std::string variable_of(const AttributeRule& rule) const {
    return rule.name == "dtype" && !op_.signature.inputs.empty() ? "to" : std::string(rule.name);
  }

  /// Powers of two, halved in turn until the inputs are small enough.
  std::map<char, int64_t> usual_sizes() const {
    std::map<char, int64_t> sizes;
    for (const char letter : letters_) sizes[letter] = letters_.size() == 1 ? 1 << 20 : 1 << 10;
    const auto is_large = [](const std::optional<Sample::Input>& input) {
      return input && element_count(input->type.shape) > usual_sample_elements;
    };
    for (std::size_t turn = 0;; ++turn) {
      const Sample sample = make_sample(op_, text_, varied_, [&](char c) { return sizes[c]; });
      if (std::ranges::none_of(sample.inputs, is_large)) return sizes;
      sizes[letters_[turn % letters_.size()]] /= 2;
    }
  }

  const Operator& op_;
  std::string text_;
  std::string letters_;
  /// The sample's attributes: those that follow from its sizes, and the others.
  Attributes sized_, fixed_;
  /// The inputs of this type take that of the variable `dtype`.
  DType varied_ = DType::f32;
};

}  // namespace

GraphTemplate sample_template(const Operator& op) {
  const FirstSample sample(op);
  return {std::string(op.name), sample.variables(), sample.parameters(), sample};
}

}  // namespace kingpost
