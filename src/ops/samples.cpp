#include "ops/samples.h"

#include "base/dtype.h"

namespace kingpost {
namespace {

bool is_size_letter(char c) { return c >= 'A' && c <= 'Z'; }

double sample_bound(std::string_view text) {
  return real_attribute({{"bound", parse_attribute(text)}}, "bound").value();
}

Sample::Input parse_sample_input(std::string_view text, DType dtype) {
  const std::size_t open = text.find('[');
  const std::size_t close = text.find(']') + 1;
  const std::vector<std::string_view> head = split_outside_brackets(text.substr(0, open), ':');
  const Attribute sizes = parse_attribute(text.substr(open, close - open));
  Sample::Input input{std::string(head.front()),
                      {head.size() > 1 ? parse_dtype(head.back()).value() : dtype,
                       Dims(std::get<std::vector<int64_t>>(sizes))}};
  if (close < text.size()) {
    const std::string_view range = text.substr(close + 1);
    const std::size_t dots = range.find("..");
    input.range = {sample_bound(range.substr(0, dots)), sample_bound(range.substr(dots + 2))};
  } else if (input.type.dtype == DType::boolean) {
    input.range = {0, 1};
  }
  return input;
}

}  // namespace

std::vector<std::string> sample_texts(const Operator& op) {
  std::string usual;
  for (const InputRule& input : op.signature.inputs) {
    if (!input.is_optional) usual += std::string(input.name) + "[M,N] ";
  }
  std::vector<std::string> texts;
  for (const std::string_view text : split_outside_brackets(op.description.samples, '|')) {
    texts.push_back((text.starts_with(';') ? usual : "") + std::string(text));
  }
  if (texts.empty()) texts.push_back(usual);
  return texts;
}

std::string sample_letters(std::string_view text) {
  std::string letters;
  for (const char c : text) {
    if (is_size_letter(c) && letters.find(c) == std::string::npos) letters += c;
  }
  return letters;
}

Sample make_sample(const Operator& op, std::string_view text, DType dtype,
                   const std::function<int64_t(char letter)>& size_of) {
  std::string sized;
  for (const char c : text) {
    sized += is_size_letter(c) ? std::to_string(size_of(c)) : std::string{c};
  }
  const std::size_t end = std::min(sized.find(';'), sized.size());
  const std::string inputs = sized.substr(0, end);
  const std::string attributes = sized.substr(std::min(end + 1, sized.size()));

  Sample sample;
  for (const std::string_view part : split_outside_brackets(inputs, ' ')) {
    const Sample::Input input = parse_sample_input(part, dtype);
    const std::vector<InputRule>& rules = op.signature.inputs;
    if (!rules.front().is_variadic) {
      sample.inputs.resize(std::ranges::find(rules, input.name, &InputRule::name) - rules.begin());
    }
    sample.inputs.emplace_back(input);
  }
  for (const std::string_view part : split_outside_brackets(attributes, ',')) {
    const std::size_t equals = part.find('=');
    sample.attributes.emplace(part.substr(0, equals), parse_attribute(part.substr(equals + 1)));
  }
  return sample;
}

}  // namespace kingpost
