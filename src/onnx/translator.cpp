#include "onnx/translator.h"

#include <fmt/format.h>

#include "base/error.h"
#include "ops/definition.h"

namespace kingpost::onnx {
namespace {

std::vector<std::string_view> listed(std::string_view text, char separator) {
  std::vector<std::string_view> parts = split_outside_brackets(text, separator);
  std::erase(parts, "");
  return parts;
}

/// The values that a signature can list: words and integers.
std::vector<std::string> words_of(const NodeAttribute& attribute) {
  if (const auto* word = std::get_if<std::string>(&attribute)) return {*word};
  if (const auto* words = std::get_if<std::vector<std::string>>(&attribute)) return *words;
  if (const auto* whole = std::get_if<int64_t>(&attribute)) return {std::to_string(*whole)};
  if (const auto* real = std::get_if<double>(&attribute)) return {fmt::format("{:g}", *real)};
  return {"..."};
}

Translator same_as(const Operator& op) {
  std::vector<std::string> inputs;
  for (const InputRule& rule : op.signature.inputs) {
    inputs.push_back(fmt::format("{}{}", rule.name, rule.is_optional ? "?" : ""));
    if (rule.is_variadic) inputs.emplace_back("...");
  }
  std::vector<std::string_view> attributes;
  for (const AttributeRule& rule : op.signature.attributes) attributes.push_back(rule.name);
  return {fmt::format("{}({}; {})", op.description.onnx, fmt::join(inputs, ", "),
                      fmt::join(attributes, ", ")),
          [&op](NodeCall& call) {
            return call.graph().apply(op.name, call.inputs(), call.attributes());
          }};
}

std::map<std::string, Translator, std::less<>> collect_translators() {
  std::map<std::string, Translator, std::less<>> all;
  for (const auto list :
       {attention_translators, elementwise_translators, grid_translators, indexing_translators,
        layout_translators, norm_translators, pooling_translators, product_translators,
        quantised_translators, recurrent_translators, reduction_translators, resize_translators,
        signal_translators}) {
    for (const Translator& each : list()) all.emplace(each.name, each);
  }
  // ONNX's operator may do more than ours, and is then among those above.
  for (const Operator& op : all_operators()) {
    const std::string name(op.description.onnx);
    if (!name.empty() && name.find('(') == std::string::npos) all.emplace(name, same_as(op));
  }
  return all;
}

}  // namespace

Translator::Translator(std::string_view signature, std::function<Results(NodeCall&)> function,
                       Reads what)
    : name(signature.substr(0, signature.find('('))), translate(std::move(function)), reads(what) {
  const std::string_view inside =
      signature.substr(name.size() + 1, signature.size() - name.size() - 2);
  const std::size_t semicolon = std::min(inside.find(';'), inside.size());
  for (const std::string_view input : listed(inside.substr(0, semicolon), ',')) {
    is_variadic = input == "...";
    if (is_variadic) continue;
    inputs.push_back({std::string(input.substr(0, input.find('?'))), input.ends_with('?')});
  }
  for (const auto entry : listed(inside.substr(std::min(semicolon + 1, inside.size())), ',')) {
    const std::size_t equals = entry.find('=');
    std::set<std::string>& values = attributes[std::string(entry.substr(0, equals))];
    if (equals == std::string_view::npos) continue;
    for (const std::string_view value : listed(entry.substr(equals + 1), '|')) {
      values.emplace(value);
    }
  }
}

std::set<std::string> Translator::lacking_for(const Node& node) const {
  std::set<std::string> lacking;
  for (std::size_t i = 0; i < std::max(inputs.size(), node.inputs.size()); ++i) {
    const bool is_given = i < node.inputs.size() && node.inputs[i] >= 0;
    const bool is_listed = i < inputs.size();
    if (!is_given && (is_listed ? !inputs[i].is_optional : is_variadic)) {
      reject("the {} '{}' lacks its input {}", name, node.name,
             is_listed ? inputs[i].name : std::to_string(i + 1));
    }
    if (is_given && !is_listed && !is_variadic) {
      lacking.insert(fmt::format("{} with {} inputs", name, i + 1));
    }
  }
  for (const auto& [key, attribute] : node.attributes) {
    const auto values = attributes.find(key);
    if (values == attributes.end()) {
      lacking.insert(fmt::format("{} with {}", name, key));
    } else if (!values->second.empty()) {
      for (const std::string& word : words_of(attribute)) {
        if (!values->second.contains(word)) {
          lacking.insert(fmt::format("{} with {}={}", name, key, word));
        }
      }
    }
  }
  return lacking;
}

const std::map<std::string, Translator, std::less<>>& all_translators() {
  static const auto translators = collect_translators();
  return translators;
}

const Translator* find_translator(std::string_view name) {
  const auto found = all_translators().find(name);
  return found == all_translators().end() ? nullptr : &found->second;
}

}  // namespace kingpost::onnx
