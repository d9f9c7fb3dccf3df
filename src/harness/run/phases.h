// Timing a case's prefill and its decoding apart.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "harness/run/implementation_run.h"
#include "harness/timing/ceilings.h"

namespace kingpost {

/// Stands between the rounds and the implementations, and notes how each call divides.
class PhaseTimer {
 public:
  PhaseTimer(std::deque<ImplementationRun>& runs, PhaseCosts costs);

  /// Does what `time_in_rounds` does, and adds the phases to the comparisons. If the calls were too
  /// long for several rounds and `decodes_alone`, more rounds of only the decoding follow.
  RoundResults time(const std::vector<Match>& matches, const RoundRules& rules, bool decodes_alone);

  /// Empty if the implementation's worker does not say how its calls divide.
  std::optional<Phases> phases(std::size_t run) const;

  /// Probes the ceilings that bound either phase.
  void measure_ceilings(Ceilings& ceilings, bool cold) const;
  /// Sets each phase's share of its ceiling, and gives the floor of a whole call.
  Floor rate(Timing& timing, const Ceilings& ceilings) const;

 private:
  /// A time for each round.
  struct Samples {
    std::vector<double> prefill_ns;
    std::vector<double> decode_ns;
  };
  class WholeCalls;
  class DecodingAlone;

  void decode_more(std::vector<Match> matches, const RoundRules& rules);

  std::deque<ImplementationRun>& runs_;
  PhaseCosts costs_;
  std::vector<Samples> samples_;
};

}  // namespace kingpost
