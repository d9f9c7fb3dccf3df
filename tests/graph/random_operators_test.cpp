// Graphs of any operators, joined at random by way of their samples.
#include <gtest/gtest.h>

#include <map>

#include "base/dtype.h"
#include "base/shape.h"
#include "ops/samples.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

class OperatorChain {
 public:
  OperatorChain(Trial& trial, Draws& draws, int64_t most)
      : trial_(trial), draws_(draws), dtype_(draws.one_in(3) ? draws.dtype() : DType::f32) {
    Dims shape{draws.size(most), draws.size(most)};
    if (draws.one_in(2)) shape = {draws.size(most / 4), draws.size(most / 4), draws.size(most / 2)};
    values_.push_back(trial.input({dtype_, shape}));
  }

  /// Each step is an operator of one of the families, or of any if there are none.
  void grow(int64_t steps, std::initializer_list<std::string_view> families = {}) {
    for (int tries = 0; steps > 0 && tries < 1000; ++tries) {
      const Operator& op = pick(all_operators());
      if (families.size() != 0 && std::ranges::count(families, op.family) == 0) continue;
      steps -= add(op) ? 1 : 0;
      if (draws_.one_in(3)) add_arithmetic();
    }
    trial_.output(values_.back());
    while (draws_.one_in(3)) trial_.output(pick(values_));
  }

 private:
  template <class T>
  const T& pick(const std::vector<T>& items) {
    return items[draws_.between(0, std::ssize(items) - 1)];
  }

  /// The latest value meets a number, or an earlier value that it broadcasts with.
  void add_arithmetic() {
    const Value x = values_.back();
    const Value other = pick(values_);
    if (!is_float(x.type().dtype)) return;
    const std::optional<Dims> both = broadcast_shapes(x.type().shape, other.type().shape);
    if (!both || element_count(*both) > most_elements || draws_.one_in(5)) {
      values_.push_back(draws_.one_in(2) ? x * 0.75 : 1 - x);
    } else {
      values_.push_back(draws_.one_in(2) ? other - x : tanh(x) * other);
    }
  }

  /// An earlier value, made to have the type and the range that a sample asks for.
  static Value fitted(const Value& earlier, const Sample::Input& input) {
    Value x =
        earlier.type().shape == input.type.shape ? earlier : reshape(earlier, input.type.shape);
    if (!input.range && is_float(x.type().dtype)) return x;
    if (input.type.dtype == DType::boolean) return greater(x, 0);
    const auto [low, high] = input.range.value_or(std::pair(-1.0, 1.0));
    x = sigmoid(copy(x, DType::f32)) * ((high - low) * 0.99) + low;
    return copy(is_float(input.type.dtype) ? x : floor(x), input.type.dtype);
  }

  /// Returns false if the operator's sample does not suit the latest values.
  bool add(const Operator& op) {
    const Value x = draws_.one_in(5) ? pick(values_) : values_.back();
    const Dims shape = x.type().shape;
    if (op.name == "update" || element_count(shape) == 0) return false;
    const std::string text = pick(sample_texts(op));
    std::map<char, int64_t> sizes;
    for (const char letter : sample_letters(text)) sizes[letter] = draws_.size(12);
    // The first input's letters take x's sizes, from the last axis on, and the first takes the
    // rest.
    const std::string own = sample_letters(text.substr(0, text.find(']')));
    int64_t rest = element_count(shape);
    for (int i = 1; i <= std::ssize(own); ++i) {
      const int64_t size = i == std::ssize(own) ? rest : i <= shape.rank() ? shape[-i] : 1;
      sizes[own.end()[-i]] = size;
      rest /= size;
    }
    const Sample sample = make_sample(op, text, dtype_, [&](char c) { return sizes.at(c); });
    if (!sample.inputs.empty() &&
        element_count(sample.inputs[0].value().type.shape) != element_count(shape)) {
      return false;
    }
    std::vector<Value> inputs;
    for (const std::optional<Sample::Input>& input : sample.inputs) {
      inputs.push_back(!input ? Value() : inputs.empty() ? fitted(x, *input) : partner(*input));
    }
    const Value y = pick(Graph(trial_.graph()).apply(op.name, inputs, sample.attributes));
    // One number would make the rest of the graph too easy, unless it is put to use.
    if (element_count(y.type().shape) > most_elements) return false;
    values_.push_back(y);
    if (y.type().shape.rank() == 0) values_.push_back(copy(y, DType::f32) * 0.01 + x);
    return true;
  }

  Value partner(const Sample::Input& input) {
    const Value earlier = pick(values_);
    if (earlier.type().shape == input.type.shape && draws_.one_in(2)) return fitted(earlier, input);
    const Recipe recipe = input.range ? uniform(input.range->first, input.range->second) : Recipe{};
    return trial_.input(input.type, recipe, draws_.one_in(3));
  }

  static constexpr int64_t most_elements = 1 << 19;

  Trial& trial_;
  Draws& draws_;
  DType dtype_;
  std::vector<Value> values_;
};

TEST(RandomOperators, OfEveryFamily) {
  expect_right_on_draws(150,
                        [](Trial& t, Draws& d) { OperatorChain(t, d, 40).grow(d.between(2, 5)); });
}

TEST(RandomOperators, MapsAndReductions) {
  expect_right_on_draws(100, [](Trial& t, Draws& d) {
    OperatorChain(t, d, 60).grow(d.between(2, 4),
                                 {"Activations", "Reductions and scans", "Softmax and norms"});
  });
}

TEST(RandomOperators, ViewsAndProducts) {
  expect_right_on_draws(100, [](Trial& t, Draws& d) {
    OperatorChain(t, d, 24).grow(d.between(3, 7), {"Layout", "Products"});
  });
}

TEST(RandomOperators, AcrossTilesAndThreads) {
  expect_right_on_draws(20, [](Trial& t, Draws& d) {
    OperatorChain(t, d, 400).grow(2, {"Reductions and scans", "Softmax and norms", "Layout"});
  });
}

}  // namespace
}  // namespace kingpost::testing
