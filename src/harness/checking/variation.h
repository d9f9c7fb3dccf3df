// Inputs of other distributions than a case's own, on which a right kernel is still right.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/checking/wanted_output.h"

namespace kingpost {

enum class Variation : std::uint8_t { none, signs, larger, smaller, offset };

/// What may be done to an input without breaking anything that its generator guarantees.
enum class Freedom : std::uint8_t {
  fixed,  ///< Indices, probabilities, tables and constants.
  scale,  ///< What is triangular, positive definite, sparse or sorted stays so if it is scaled.
  any,
};

struct VariedInputs {
  Variation variation = Variation::none;
  std::vector<SourcePtr> sources;
  /// For a failure's message: "on inputs 256 times larger".
  std::string occasion;
};

/// The forms of one variation of a draw, the strongest first. There are none if it would change no
/// input.
std::vector<VariedInputs> vary(const std::vector<SourcePtr>& draw,
                               const std::vector<Freedom>& freedoms, Variation variation);

SourcePtr scaled_source(SourcePtr floats, float factor);

/// Adapts a bound to varied inputs. Where no bound can be trusted, it asks only that nothing
/// overflows.
void allow_for(Variation variation, std::span<WantedOutput> outputs);

}  // namespace kingpost
