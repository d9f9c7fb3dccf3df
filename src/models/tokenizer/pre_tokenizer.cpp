#include "models/tokenizer/pre_tokenizer.h"

#include "base/error.h"

namespace kingpost::llama {
namespace {

/// What ByteLevel splits by: GPT-2's words.
constexpr std::string_view byte_level_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// What Digits splits by: Rust's `is_numeric`, which has the numerals of Unicode 17 too.
constexpr std::string_view numeral = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

/// Steps are read and applied by recursion.
constexpr std::size_t most_steps = 32;

void collect_steps(const JsonValue& step, std::string_view key, std::size_t depth,
                   std::vector<JsonValue>& steps) {
  if (depth + steps.size() >= most_steps) step.unsupported("there are too many steps");
  if (step.at("type").text() != "Sequence") return steps.push_back(step);
  step.at(key).each_item(
      [&](const JsonValue& item) { collect_steps(item, key, depth + 1, steps); });
}

Pattern read_pattern(const JsonValue& pattern) {
  const std::optional<JsonValue> literal = pattern.find("String");
  const std::string& source = (literal ? *literal : pattern.at("Regex")).text();
  try {
    return Pattern(source, literal.has_value());
  } catch (const Error& error) {
    pattern.unsupported(error.what());
  }
}

}  // namespace

std::vector<JsonValue> steps_of(const std::optional<JsonValue>& stage, std::string_view key) {
  std::vector<JsonValue> steps;
  if (stage) collect_steps(*stage, key, 0, steps);
  return steps;
}

PreTokenizer::PreTokenizer(const JsonValue& root, const TokenizerSettings& settings) {
  const std::vector<JsonValue> steps = steps_of(root.find("pre_tokenizer"), "pretokenizers");
  if (steps.empty() || steps.back().at("type").text() != "ByteLevel") {
    root.unsupported(fmt::format(
        "this tokenizer is not supported: its pre_tokenizer does not end in ByteLevel{}. kingpost "
        "reads byte-level BPE, as in Llama 3 and SmolLM2, and not SentencePiece's, as in Llama 2",
        steps.empty() ? "" : " but in " + quote(steps.back().at("type").text())));
  }
  for (const JsonValue& step : steps) {
    if (&step != &steps.back() && step.at("type").text() == "ByteLevel") {
      step.unsupported("ByteLevel is supported only as the last step");
    }
    steps_.push_back(read_step(step));
  }
  if (!settings.is_gpt2) return;
  if (settings.adds_prefix_space && steps_.size() > 1) {
    root.at("pre_tokenizer")
        .unsupported(
            "add_prefix_space in tokenizer_config.json is supported only with a lone ByteLevel");
  }
  steps_.back().adds_space = settings.adds_prefix_space;
}

PreTokenizer::Step PreTokenizer::read_step(const JsonValue& step) {
  const std::string type = step.at("type").text();
  if (type == "ByteLevel") {
    Step result{.adds_space = step.flag("add_prefix_space", true)};
    if (step.flag("use_regex", true)) result.pattern = Pattern(byte_level_words);
    return result;
  }
  if (type == "Digits") {
    return {Pattern(std::string(numeral) + (step.flag("individual_digits", false) ? "" : "+"))};
  }
  if (type != "Split") {
    step.unsupported(quote(type) + " is not supported, only Split, Digits and ByteLevel");
  }
  Step result{read_pattern(step.at("pattern"))};
  const std::string behaviour = step.at("behavior").text();
  if (behaviour == "Removed") {
    result.keeps_matches = step.flag("invert", false);
    result.keeps_gaps = !result.keeps_matches;
  } else if (behaviour != "Isolated") {
    step.at("behavior")
        .unsupported(quote(behaviour) + " is not supported, only Isolated and Removed");
  }
  return result;
}

void PreTokenizer::apply(std::size_t index, std::string_view text, const Take& take) const {
  if (index == steps_.size()) return take(text);
  const Step& step = steps_[index];
  if (step.adds_space && !text.starts_with(' ')) return apply(index, " " + std::string(text), take);
  if (!step.pattern) return apply(index + 1, text, take);
  step.pattern->split(text, [&](std::string_view piece, bool matched) {
    if (matched ? step.keeps_matches : step.keeps_gaps) apply(index + 1, piece, take);
  });
}

}  // namespace kingpost::llama
