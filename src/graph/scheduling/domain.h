// The axes that the maps and reductions of one expression share.
#pragma once

#include <optional>
#include <vector>

#include "base/layout.h"

namespace kingpost {

/// Nodes that have reshapes between them see the same elements under different shapes. This finds
/// one shape with enough axes that each tensor which they read has a single stride along each.
class Domain {
 public:
  /// A tensor has an element for each of the domain's, or for each of its lines.
  enum class Level : std::uint8_t { full, reduced };

  /// The lines run along the axes on which the shapes differ.
  Domain(const Dims& shape, const Dims& reduced_shape);

  /// Empty for a shape whose number of elements suits neither.
  std::optional<Level> level_of(const Dims& shape) const;
  /// Whether the lines of another domain are the same.
  bool has_lines_of(const Domain& other) const;

  /// Splits axes for a tensor of this shape and these strides. Returns false, and leaves the domain
  /// as it was, if the sizes do not divide or there would be too many.
  bool refine(const Dims& shape, const Dims& strides);

  Dims shape(Level level) const;
  /// For a tensor that the domain was refined for. They are 0 along an axis that it lacks.
  Dims strides_of(const Dims& shape, const Dims& strides) const;

 private:
  struct Axis {
    int64_t size = 1;
    bool is_reduced = false;

    bool operator==(const Axis&) const = default;
  };

  /// Splits an axis, if need be, so that the last of the level's axes hold `elements` together.
  bool cut(int64_t elements, Level level);
  std::vector<Axis> merged() const;

  std::vector<Axis> axes_;
};

}  // namespace kingpost
