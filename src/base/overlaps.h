#pragma once

#include <vector>

#include "kingpost/tensor.h"

namespace kingpost {

/// Finds which of a call's tensors overlap, without comparing each with each. Two overlap if the
/// address ranges that they span have a byte in common.
class Overlaps {
 public:
  /// Up to so many views, nothing else allocates.
  void reserve(std::size_t views);
  void clear();
  void add(const ConstView& view);
  /// Called after the last `add`.
  void find();

  /// Whether a view overlaps one that was added before it.
  bool meets_earlier(std::size_t index) const { return meets_earlier_[index]; }

 private:
  struct Span {
    int64_t begin, end;
    std::size_t index;
  };

  std::vector<Span> spans_;
  std::vector<bool> meets_earlier_;
};

}  // namespace kingpost
