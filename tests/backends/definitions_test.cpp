// Every operator on the cases that its definition gives, so that a new one is tested as it is.
#include <gtest/gtest.h>

#include <map>

#include "ops/samples.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

void declare_sample(Trial& trial, Draws& draws, const Operator& op, const std::string& text) {
  std::map<char, int64_t> sizes;
  const std::string letters = sample_letters(text);
  for (const char letter : letters) sizes[letter] = draws.size(letters.size() > 2 ? 20 : 70);
  const Sample sample = make_sample(op, text, draws.dtype(), [&](char c) { return sizes.at(c); });
  std::vector<Value> inputs;
  for (const std::optional<Sample::Input>& input : sample.inputs) {
    const auto range = input ? input->range : std::nullopt;
    const Recipe recipe = range ? uniform(range->first, range->second) : Recipe{};
    inputs.push_back(input ? trial.input(input->type, recipe) : Value());
  }
  for (const Value& result : Graph(trial.graph()).apply(op.name, inputs, sample.attributes)) {
    trial.output(result);
  }
}

class EveryOperator : public ::testing::TestWithParam<const Operator*> {};

TEST_P(EveryOperator, IsRightOnItsSamples) {
  const Operator& op = *GetParam();
  if (op.name == "update") GTEST_SKIP() << "it needs a state, and has tests of its own";
  static const std::vector<Context> contexts = tested_contexts();
  const int rounds = extensive() ? 20 : tests_in_software() ? 1 : 3;
  std::uint64_t seed = GetParam() - all_operators().data();
  for (const std::string& text : sample_texts(op)) {
    for (int round = 0; round < rounds && !HasFailure(); ++round, seed += 1000) {
      SCOPED_TRACE(text);
      Trial trial(seed);
      Draws draws(seed);
      declare_sample(trial, draws, op, text);
      expect_right(trial, contexts, {.fuse = round % 3 != 2});
    }
  }
}

std::vector<const Operator*> operator_pointers() {
  std::vector<const Operator*> all;
  for (const Operator& op : all_operators()) all.push_back(&op);
  return all;
}

INSTANTIATE_TEST_SUITE_P(Defined, EveryOperator, ::testing::ValuesIn(operator_pointers()),
                         [](const auto& each) { return std::string(each.param->name); });

}  // namespace
}  // namespace kingpost::testing
