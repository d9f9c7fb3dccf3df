#include "harness/cases/python/task_bound.h"

#include <algorithm>

#include "harness/checking/normwise.h"

namespace kingpost {
namespace {

/// A plain loop over n terms is off by about sqrt(n) / 5 roundings, and by eight times that in the
/// worst of many elements. Rounding to f16 or TF32 is off by up to 8,192.
double f32_sum_share(int64_t terms) {
  return std::clamp(std::sqrt(static_cast<double>(terms)), 32.0, 256.0) * f32_roundoff;
}

/// `share` is the sigma of an element whose scale is 1.
void allow_fast_math(WantedOutput& output, double share) {
  double squares = 0;
  for (const double sigma : output.sigmas()) squares += sigma * sigma;
  const NormwiseError error(0, squares / (share * share) / static_cast<double>(output.count()));
  for (float& sigma : output.sigmas()) sigma += static_cast<float>(error.widened(sigma / share, 0));
}

/// A bound is scaled down from disturbed runs, which holds while opposite disturbances have
/// opposite effects. Where they are far from that, as in a chaotic recurrence, a rounding may do as
/// much.
void allow_for_chaos(WantedOutput& output, const ErrorSample& up, const ErrorSample& down,
                     double disturbance) {
  constexpr double least_amplification = 64;
  const int64_t columns = output.type.shape.rank() == 0 ? 1 : output.type.shape[-1];
  for (int64_t first = 0; first < output.count(); first += columns) {
    double squares = 0;
    double bend = 0;
    for (int64_t i = first; i < first + columns; ++i) {
      squares += output.values()[i] * output.values()[i];
      bend = std::fmax(bend, std::abs(up[i] + down[i]));
    }
    const double size = std::sqrt(squares / static_cast<double>(columns));
    if (!(size > 0 && bend > least_amplification * disturbance * size)) continue;
    for (float& sigma : output.sigmas().subspan(first, columns)) {
      sigma = std::max(sigma, settled_sigma(0, bend));
    }
  }
}

}  // namespace

double task_disturbance(const Workload& workload, bool varied) {
  if (!varied) return f32_roundoff;
  double size = 256 * f32_roundoff;
  for (const Workload::Output& output : workload.outputs) {
    size = std::max(size, precision_of(output.type.dtype).roundoff);
  }
  return size;
}

int64_t longest_sum(const Workload& workload, const TensorType& output) {
  int64_t terms = 1;
  for (const Workload::Input& input : workload.inputs) {
    const Dims& shape = input.type.shape;
    terms =
        std::max(terms, element_count(shape) / std::max<int64_t>(element_count(output.shape), 1));
    for (const int64_t size : shape) terms = std::max(terms, size);
  }
  return terms;
}

void measure_task_bound(WantedOutput& output, const TaskSamples& samples, const TaskRule& rule) {
  const bool is_narrow = output.type.dtype != DType::f32;
  const Precision precision = precision_of(output.type.dtype);
  // In 16 bits, a few intermediates are rounded to that type.
  const double share = f32_sum_share(rule.terms) + (is_narrow ? precision.roundoff / 2 : 0) +
                       rule.stated_share / allowed_sigmas;
  widen_by_samples(output, samples.disturbed,
                   {.gain = share / rule.disturbance, .least_share = share, .margin = 1});
  if (rule.mirrors) {
    allow_for_chaos(output, samples.disturbed.at(0), samples.disturbed.at(1), rule.disturbance);
  }
  if (rule.math == Math::fast) allow_fast_math(output, share);

  // The last rounding is allowed for anyway.
  ErrorSample native = samples.native;
  for (std::size_t i = 0; is_narrow && i < native.size(); ++i) {
    if (std::abs(native[i]) <= precision.rounding(output.values()[i])) native[i] = 0;
  }
  widen_by_samples(output, {&native, 1});
  if (rule.stated_share > 0) allow_stated_tolerance(output, {0, rule.stated_error});
  // In f32 the elements' bounds bite by themselves, and an approximate function may fill them all.
  if (!is_narrow) output.error_norm = infinite;
}

void allow_stated_tolerance(WantedOutput& output, const AccuracyRule::Allclose& stated) {
  std::ranges::transform(output.values(), output.sigmas(), output.sigmas().begin(),
                         [&](double value, float sigma) {
                           const double allowed = stated.atol + stated.rtol * std::abs(value);
                           return settled_sigma(value, sigma + allowed / allowed_sigmas);
                         });
  output.error_norm = infinite;
}

AccuracyRule::Allclose kernelbench_tolerance(DType dtype) {
  const double tolerance = dtype == DType::f32 ? 1e-4 : 1e-2;
  return {tolerance, tolerance};
}

void limit_to_tolerance(WantedOutput& output, const ErrorSample& native,
                        const AccuracyRule::Allclose& tolerance) {
  // The rule is allclose against the model in its own precision, whose error another order of the
  // sums may exceed a few times.
  constexpr double native_errors = 4;
  double largest = 0;
  for (const double error : native) {
    if (std::isfinite(error)) largest = std::max(largest, std::abs(error));
  }
  std::ranges::transform(
      output.values(), output.sigmas(), output.sigmas().begin(), [&](double value, float sigma) {
        const double allowed =
            tolerance.atol + tolerance.rtol * std::abs(value) + native_errors * largest;
        return std::min(sigma, settled_sigma(value, allowed / allowed_sigmas));
      });
}

}  // namespace kingpost
