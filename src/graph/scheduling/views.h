// Views, which move no data.
#pragma once

#include <vector>

#include "graph/graph_data.h"
#include "runtime/task.h"

namespace kingpost {

/// Where a value's elements are.
struct Place : Layout {
  int storage = -1;  ///< The value that owns them.
};

/// Each value is in dense storage of its own, or at some strides in another's.
class Views {
 public:
  explicit Views(const GraphData& graph);

  /// If `node` is a view, places its output and returns true.
  bool absorb(const GraphData::Node& node);

  /// Makes an update's result the very elements of its state.
  void alias(const GraphData::Node& update);

  /// Gives a view dense storage of its own, which a copy of `origin(value)` must fill.
  void materialise(int value);
  void restore(int value) { current_[value] = origin_[value]; }
  bool is_materialised(int value) const {
    return current_[value].storage != origin_[value].storage;
  }

  const Place& place(int value) const { return current_[value]; }
  const Place& origin(int value) const { return origin_[value]; }
  /// Whether it is all of its storage, in order.
  bool is_whole(int value) const;

  /// A tensor of this type as a task would read it from `place`, counted from the storage's start.
  Operand operand(const TensorType& type, const Place& place) const;

 private:
  const GraphData& graph_;
  /// Each length has kernels of its own, which would each pack their own copy of a constant. So a
  /// graph whose length varies keeps its constants as they are, and its kernels are not told.
  /// Quantised weights are the exception: they have one packed form, whatever the length.
  std::vector<bool> may_pack_;
  std::vector<Place> current_;
  std::vector<Place> origin_;
};

}  // namespace kingpost
