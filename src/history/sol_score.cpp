#include "history/sol_score.h"

#include <algorithm>

namespace kingpost {

double sol_score(double ns, double baseline_ns, double floor_ns) {
  if (ns <= floor_ns) return 1;
  return baseline_ns <= floor_ns ? 0 : (baseline_ns - floor_ns) / (baseline_ns + ns - 2 * floor_ns);
}

std::optional<double> sol_score(const CaseRecord& record, const Result& result) {
  const auto format = record.labels.find("format");
  if (format == record.labels.end() ||
      (format->second != "flashinfer" && format->second != "sol-execbench") ||
      is_rival(result.role) || !result.timing || !result.timing->roofline_fraction) {
    return std::nullopt;
  }
  std::optional<double> baseline;
  for (const Result& peer : record.outcome.results) {
    if (peer.role != Role::peer || !peer.timing) continue;
    baseline = std::min(peer.timing->reported_ns(), baseline.value_or(peer.timing->reported_ns()));
  }
  if (!baseline) return std::nullopt;
  const double ns = result.timing->reported_ns();
  return sol_score(ns, *baseline, ns * *result.timing->roofline_fraction);
}

}  // namespace kingpost
