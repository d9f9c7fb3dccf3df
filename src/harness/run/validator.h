#pragma once

#include <array>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <string>

#include "harness/checking/oracle.h"
#include "harness/dumps/dump_folder.h"
#include "harness/failure.h"
#include "harness/run/staging_area.h"

namespace kingpost {

/// A fault in the oracle is thrown as a Failure.
DrawTraits traits_of(Oracle& oracle);

/// Stages draws and judges outputs, computing each reference once for all who need it.
/// A fault in the oracle is thrown as a Failure.
class Validator {
 public:
  Validator(const Case& test_case, Oracle& oracle, StagingArea& staging, Parallel& parallel,
            DumpFolder& dumps);

  void load_draw(int draw);
  /// Stages a variation. Returns false if it does not count for this case.
  bool load_variation(const VariedInputs& varied, Math math);
  bool holds_variation() const { return variation_ != Variation::none; }
  /// The loosest that a result has been held to, for the staged inputs.
  const Expectation& last_expectation();

  /// A draw whose number is a secret, so it has whatever structure the case's generator gives.
  /// If that never varies, each input gets a secret scale instead.
  CallInputs draw_in_secret();
  /// The least that one has taken, not counting elements that are generated as they are read.
  double drawing_seconds() const { return drawing_seconds_.value_or(0); }

  /// Whether inputs that the harness has altered are still in the operator's domain.
  bool allows(const CallInputs& call_inputs, Math math);
  CheckReport check(const CallInputs& call_inputs, Math math,
                    const std::optional<StatedTypes>& types,
                    std::span<const std::byte> output_bytes);
  /// How long the last reference took.
  double reference_seconds() const { return reference_seconds_; }

  /// Saves a failed call's inputs, wanted outputs and, if there are any, actual ones. Returns a
  /// line to add to the message, or nothing if there is no folder.
  std::string dump(const std::string& who, const CallInputs& call_inputs, Math math,
                   std::span<const std::byte> output_bytes);

 private:
  const Expectation& expectation(const CallInputs& call_inputs, Math math);
  void forget();

  const Case& case_;
  Oracle& oracle_;
  StagingArea& staging_;
  Parallel& parallel_;
  DumpFolder& dumps_;
  std::array<std::shared_ptr<const Expectation>, 2> expectations_;  ///< By `Math`.
  CallInputs expected_;
  Variation variation_ = Variation::none;
  std::optional<Failure> fault_;
  double reference_seconds_ = 0;
  std::optional<double> drawing_seconds_;
  std::random_device secrets_;
};

}  // namespace kingpost
