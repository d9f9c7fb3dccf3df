#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "harness/checking/checker.h"
#include "suites/case.h"

namespace kingpost {

/// What is known of how a case's inputs are drawn.
struct DrawTraits {
  /// Whether one draw differs from another.
  bool varies = false;
  /// Whether there are gains that are all 1, which a kernel could ignore.
  bool has_unit_gains = false;
  /// One for each input.
  std::vector<Freedom> freedoms{};
};

/// Where a case's inputs and right answers come from.
class Oracle {
 public:
  virtual ~Oracle() = default;

  /// A source for each of the workload's inputs. Constants are the same in every draw.
  virtual std::vector<SourcePtr> draw(std::uint64_t draw) = 0;

  /// `inputs` has a source for each of the workload's inputs, and need not come from `draw`.
  /// `math` is that of the results which will be checked. For a variation it throws if the case's
  /// own precision cannot hold the values.
  virtual std::shared_ptr<const Expectation> expect(const std::vector<SourcePtr>& inputs, Math math,
                                                    Variation variation) = 0;

  virtual DrawTraits traits() = 0;

  /// The most memory that `expect` holds at once.
  virtual int64_t bytes() const = 0;
};

}  // namespace kingpost
