#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "harness/checker.h"
#include "suites/case.h"

namespace kingpost {

/// Where a case's inputs and right answers come from: its graph, or a user's task file.
class Oracle {
 public:
  virtual ~Oracle() = default;

  /// A source for each of the workload's inputs. Constants are the same in every draw.
  virtual std::vector<SourcePtr> draw(std::uint64_t draw) = 0;

  /// `inputs` has a source for each of the workload's inputs, and need not come from `draw`.
  /// `math` is that of the results which will be checked.
  virtual std::unique_ptr<Expectation> expect(const std::vector<SourcePtr>& inputs, Math math) = 0;

  /// The most memory that `expect` holds at once.
  virtual int64_t bytes() const = 0;
};

/// Whether a case with a graph is checked by projection, instead of being recomputed.
bool is_projected(const Case& test_case);

/// The case and `parallel` must outlive the oracle.
std::unique_ptr<Oracle> make_graph_oracle(const Case& test_case, std::uint64_t seed,
                                          Parallel& parallel);

}  // namespace kingpost
