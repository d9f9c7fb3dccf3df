// A graph together with its inputs.
#pragma once

#include <string>
#include <vector>

#include "harness/checking/checker.h"
#include "kingpost/kingpost.h"

namespace kingpost::testing {

using Floats = std::vector<float>;

inline Recipe normal(double scale) { return {.scale = scale}; }
inline Recipe uniform(double low, double high) { return {Distribution::uniform, high - low, low}; }

/// The dense elements of `values` in another type, and back.
std::vector<std::byte> encode(const Floats& values, DType dtype);
Floats decode(const void* elements, const TensorType& type);
/// `value` after it has been stored as `dtype`.
float stored_as(DType dtype, float value);

class Trial {
 public:
  explicit Trial(std::uint64_t seed = 0) : seed_(seed) {}

  /// Declares a tensor of seeded elements.
  Value input(const TensorType& type, const Recipe& recipe = {}, bool constant = false);
  Value literal(const TensorType& type, const Floats& values, bool constant = false);
  /// Seeded elements, but for `special` at `position`.
  Value spoilt(const TensorType& type, int64_t position, float special, bool constant = false);
  void output(const Value& value);

  const Graph& graph() const { return graph_; }
  /// One for each input that is not a constant.
  const std::vector<SourcePtr>& sources() const { return sources_; }
  std::vector<TensorType> output_types() const;
  /// The elements of an input or a constant.
  Floats elements(const Value& value) const;
  /// The graph, one line for each value.
  std::string describe() const;

  std::unique_ptr<Expectation> expectation(const AccuracyRule& rule = {},
                                           Math math = Math::exact) const;
  /// Checks results that the test computed, after storing them in the outputs' types.
  CheckReport check(const std::vector<Floats>& outputs, const AccuracyRule& rule = {},
                    Math math = Math::exact) const;

 private:
  Value declare(const SourcePtr& source, bool constant);

  std::uint64_t seed_;
  Graph graph_;
  std::vector<SourcePtr> sources_;
};

}  // namespace kingpost::testing
