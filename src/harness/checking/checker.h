// Deciding whether a result is right.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/parallel.h"
#include "harness/checking/variation.h"
#include "harness/result.h"
#include "kingpost/program.h"
#include "suites/case.h"

namespace kingpost {

struct CheckReport {
  bool passed = false;
  /// How the reference was computed.
  std::string method;
  /// The norm of the error over the norm of the reference.
  double relative_error = 0;
  /// The largest error as a share of its element's bound. Above 1 fails.
  double worst_share = 0;
  int64_t wrong_elements = 0;
  /// For a failure: how many elements, the worst with its index, got and wanted, and the pattern.
  std::string message;
  std::optional<WrongOutput> failure{};
};

/// The right outputs for one set of inputs, and how far from them a result may be.
class Expectation {
 public:
  virtual ~Expectation() = default;

  /// The outputs are dense, and of the types that the case declares.
  virtual CheckReport check(std::span<const ConstView> outputs, Parallel& parallel) const = 0;

  /// The same for outputs that were computed in other types than the case's, if it allows that.
  virtual CheckReport check_as(const StatedTypes& /*types*/, std::span<const ConstView> outputs,
                               Parallel& parallel) const {
    return check(outputs, parallel);
  }

  /// Whether every wanted value is finite.
  virtual bool finite() const = 0;

  /// Whether a result of zeros would pass, unless it is empty.
  virtual bool admits_zeros() const = 0;
  /// The outputs, if all their elements are known and kept; and whether those of another
  /// expectation would pass this one.
  virtual std::vector<WantedOutput> wanted() const { return {}; }
  virtual bool admits(std::span<const WantedOutput> /*outputs*/) const { return false; }

  /// Writes NAME.wanted.npy, in f64, for each output, or for those of its rows that are known.
  virtual void dump(const std::filesystem::path& folder) const = 0;
};

/// Evaluates the graph in f64. `inputs` has a source for each of its inputs that is not a constant.
/// With fast `math`, products have the norm-wise bound.
std::unique_ptr<Expectation> expect(const Graph& graph, const std::vector<SourcePtr>& inputs,
                                    const AccuracyRule& rule, Parallel& parallel,
                                    Math math = Math::exact, Variation variation = Variation::none);

/// What a report calls a method of checking, when it is used for results of this `math`.
std::string method_under(Math math, const std::string& method);

/// For true values that were computed elsewhere. `method` goes into each report.
std::unique_ptr<Expectation> expect_outputs(std::vector<WantedOutput> outputs,
                                            const AccuracyRule& rule, std::string method);

}  // namespace kingpost
