// The cases that an operator's description gives, at sizes that the caller picks.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ops/definition.h"

namespace kingpost {

struct Sample {
  struct Input {
    std::string name;
    TensorType type;
    /// Draws are uniform from the first up to the second. With none, they are normal.
    std::optional<std::pair<double, double>> range{};
  };

  /// In the operator's order. One that is left out is empty.
  std::vector<std::optional<Input>> inputs;
  Attributes attributes;
};

/// The text of each, with its letters still in it.
std::vector<std::string> sample_texts(const Operator& op);
/// The letters that stand for sizes in such a text, in the order in which they first appear.
std::string sample_letters(std::string_view text);

/// `dtype` is for the inputs that have none of their own.
Sample make_sample(const Operator& op, std::string_view text, DType dtype,
                   const std::function<int64_t(char letter)>& size_of);

}  // namespace kingpost
