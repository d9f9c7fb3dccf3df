// Saying where the wrong elements of a tensor lie.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/sizes.h"
#include "harness/result.h"
#include "kingpost/tensor.h"

namespace kingpost {

class Mismatches {
 public:
  struct Element {
    int64_t position = 0;
    double got = 0;
    double wanted = 0;
    double allowed = 0;
    double share = 0;  ///< The error over what is allowed.
  };

  explicit Mismatches(const Dims& shape) : shape_(shape) {}

  void add(const Element& element, const Dims& index);
  void merge(const Mismatches& other);

  int64_t count() const { return count_; }
  /// How many are wrong, the worst of them, and their pattern.
  std::string describe() const;
  WrongOutput fields(const std::string& output) const;

 private:
  /// The indices along one axis at which something is wrong.
  struct AxisIndices {
    static constexpr std::size_t most_listed = 4;
    std::vector<int64_t> first_few;  ///< Sorted, and at most one more than are listed.
    int64_t last = 0;

    void add(int64_t index);
  };

  void keep_if_worst(const Element& element);
  std::string pattern() const;
  std::string place() const;
  std::string place_along(int axis) const;

  Dims shape_;
  int64_t count_ = 0;
  int64_t nans_ = 0;
  int64_t zeros_ = 0;
  Element worst_;
  std::array<AxisIndices, Dims::max_rank> axes_;
};

}  // namespace kingpost
