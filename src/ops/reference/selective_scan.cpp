#include "ops/model_parts/selective_scan.h"

#include "ops/reference/call.h"

namespace kingpost {
namespace {

/// One state of one channel, with its errors kept apart by how they add up over the steps.
struct ScanState {
  double value = 0;
  double variance = 0;   ///< From roundings, which are independent.
  double drift = 0;      ///< The change for each unit of a relative bias in exp.
  double inherited = 0;  ///< From errors in the inputs, which may all point one way.

  void advance(Estimate delta, Estimate u, Estimate a, Estimate b) {
    const double exponent = delta.value * a.value;
    const double decay = exponential(exponent);
    const double kept = decay * value;
    const double added = delta.value * b.value * u.value;
    const double rounding = exp_error(exponent) * std::abs(kept) +
                            2 * f32_roundoff * std::abs(added) + least_sigma * std::abs(value);
    const double exponent_error = std::abs(delta.value) * a.sigma + std::abs(a.value) * delta.sigma;
    const double added_error = std::abs(b.value * u.value) * delta.sigma +
                               std::abs(delta.value * u.value) * b.sigma +
                               std::abs(delta.value * b.value) * u.sigma;
    value = kept + added;
    variance = decay * decay * variance + rounding * rounding;
    drift = decay * drift + kept;
    inherited = decay * inherited + std::abs(kept) * exp_growth(exponent_error) + added_error;
  }
};

struct ScanScratch {
  EstimateBuffer delta, u, a, result;
  std::vector<ScanState> states;
};

void scan_channel(const EstimateBuffer& b, const EstimateBuffer& c, int64_t steps, ScanScratch& s) {
  const SumError error(std::ssize(s.states));
  for (int64_t t = 0; t < steps; ++t) {
    double total = 0;
    double squares = 0;
    double variance = 0;
    double drift = 0;
    double inherited = 0;
    for (int64_t i = 0; i < std::ssize(s.states); ++i) {
      ScanState& h = s.states[i];
      h.advance(s.delta[t], s.u[t], s.a[i], b[i * steps + t]);
      const Estimate weight = c[i * steps + t];
      total += weight.value * h.value;
      squares += weight.value * h.value * weight.value * h.value;
      variance += weight.value * weight.value * h.variance;
      drift += weight.value * h.drift;
      inherited += std::abs(weight.value) * h.inherited + std::abs(h.value) * weight.sigma;
    }
    const double biased = f32_roundoff / allowed_sigmas * std::abs(drift);
    s.result.set(t, {total, error.sigma(total, squares, variance) + biased + inherited});
  }
}

}  // namespace

void SelectiveScanOp::reference(ReferenceCall& call) const {
  const int64_t steps = input(0).shape[1];
  const int64_t states = input(2).shape[1];
  EstimateBuffer b;
  EstimateBuffer c;
  call.inputs[3].read({0, states * steps}, b);
  call.inputs[4].read({0, states * steps}, c);
  for_each_range<ScanScratch>(
      call.parallel, input(0).shape[0], 1, [&](Range channel, ScanScratch& s) {
        const ElementRun run{channel.begin * steps, steps};
        call.inputs[0].read(run, s.delta);
        call.inputs[1].read(run, s.u);
        call.inputs[2].read({channel.begin * states, states}, s.a);
        s.states.assign(states, {});
        s.result.make_room(steps);
        scan_channel(b, c, steps, s);
        call.outputs[0]->write(run, s.result.values.data(), s.result.sigmas.data());
      });
}

double SelectiveScanOp::reference_scratch(int threads) const {
  return (32 * static_cast<double>(input(2).shape[1]) + 48.0 * threads) *
         static_cast<double>(input(0).shape[1]);
}

}  // namespace kingpost
