// Constants that follow from a few numbers.
#pragma once

#include <string>
#include <variant>

#include "base/sizes.h"
#include "kingpost/source.h"

namespace kingpost {

/// An integer is kept apart, since a double cannot hold every i64.
using Number = std::variant<int64_t, double>;

double to_real(Number number);
int64_t to_whole(Number number);

/// The elements start, start + step, ... in row-major order, each converted to the tensor's type.
class Progression final : public Source {
 public:
  Progression(const TensorType& type, Number start, Number step = int64_t{0})
      : Source(type), start_(start), step_(step) {}

  void read(int64_t first, int64_t count, void* out) const override;

  /// Whether every element is the same.
  bool is_literal() const { return to_real(step_) == 0; }
  /// The first element as it is stored, if the type is a float or bool, and if it is an integer.
  float real() const;
  int64_t whole() const;

  /// Two with the same bytes here have the same elements.
  std::string key() const;

 private:
  Number start_, step_;
};

/// Bytes that two living sources share only if they have the same elements.
std::string source_key(const Source& source);

/// Null unless all the source's elements are known to be the same.
const Progression* as_literal(const SourcePtr& source);

}  // namespace kingpost
