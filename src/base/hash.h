#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "base/sizes.h"
#include "kingpost/tensor.h"

namespace kingpost {

/// Joins several things into a key for a hash table.
class Hash {
 public:
  void add(int64_t number) {
    value_ = (value_ ^ value_ >> 29 ^ static_cast<std::size_t>(number)) * 0x9e3779b97f4a7c15;
  }
  void add(std::span<const int64_t> numbers) {
    for (const int64_t number : numbers) add(number);
    add(std::ssize(numbers));
  }
  void add(std::string_view text) { add(static_cast<int64_t>(std::hash<decltype(text)>()(text))); }
  void add(const TensorType& type) {
    add(static_cast<int64_t>(type.dtype));
    add(std::span(type.shape.begin(), type.shape.end()));
  }

  std::size_t value() const { return value_; }

 private:
  std::size_t value_ = 1;
};

}  // namespace kingpost
