// The references of the operators that work on one line at a time: softmax and the norms.
#include "base/shape.h"
#include "ops/model_parts/norm.h"
#include "ops/model_parts/softmax.h"
#include "ops/reference/reductions.h"
#include "ops/reference/vectorised.h"
#include "ops/reference/walk.h"

namespace kingpost {
namespace {

/// If errors may reorder the largest scores, they are far from small. Each sigma then becomes that
/// which lets its probability be anything up to the most that they allow.
bool bound_uncertain_line(const double* values, double* sigmas, int64_t count, double top) {
  constexpr double large_sigma = 0.5;
  constexpr double negligible = -30;
  if (largest_of(sigmas, count) < large_sigma / 2) return false;
  const double of_top = sigmas[std::max_element(values, values + count) - values];
  const auto reach = [&](int64_t i) {
    return values[i] - top + allowed_sigmas * (sigmas[i] + of_top);
  };
  bool uncertain = false;
  for (int64_t i = 0; i < count; ++i) {
    uncertain = uncertain || (sigmas[i] + of_top > large_sigma && reach(i) > negligible);
  }
  for (int64_t i = 0; uncertain && i < count; ++i) {
    sigmas[i] = exponential(std::min(reach(i), 0.0)) / allowed_sigmas;
  }
  return uncertain;
}

void softmax_line(double* values, double* sigmas, int64_t count) {
  const double top = largest_of(values, count);
  if (bound_uncertain_line(values, sigmas, count, top)) {
    const double total = exponentiate(values, count, top);
    for (int64_t i = 0; i < count; ++i) values[i] /= total;
    return;
  }
  for (int64_t i = 0; i < count; ++i) sigmas[i] += exp_error(values[i] - top);
  const double total = exponentiate(values, count, top);
  double weighted = 0;
#pragma omp simd reduction(+ : weighted)
  for (int64_t i = 0; i < count; ++i) weighted += values[i] * sigmas[i];
  const double shared =
      weighted / total + positive_sum_error(values, count, total, longest_softmax_run);
  for (int64_t i = 0; i < count; ++i) {
    values[i] *= 1 / total;
    const double sigma = values[i] * exp_growth(sigmas[i] + shared);
    sigmas[i] = sigma > 1 ? 1 : sigma;
  }
}

struct NormScratch {
  EstimateBuffer row;
  std::vector<double> squares;
};

Estimate mean_of(const double* values, const double* sigmas, int64_t count) {
  double total = 0;
  double squares = 0;
  double inherited = 0;
#pragma omp simd reduction(+ : total, squares, inherited)
  for (int64_t i = 0; i < count; ++i) {
    total += values[i];
    squares += values[i] * values[i];
    inherited += sigmas[i] * sigmas[i];
  }
  const auto n = static_cast<double>(count);
  const SumError error(std::min(count, longest_norm_run));
  // An error that all the elements share drops out when the mean is subtracted.
  return rounded(total / n, (error.sigma(total, squares, 0) + std::sqrt(inherited)) / n);
}

/// Replaces the row by (x - mean) / sqrt(variance + eps).
void normalise_line(double* values, double* sigmas, double* squares, int64_t count, Estimate mean,
                    double eps) {
  double total = 0;
  double noise = 0;
  double cross = 0;
#pragma omp simd reduction(+ : total, noise, cross)
  for (int64_t i = 0; i < count; ++i) {
    values[i] -= mean.value;
    squares[i] = values[i] * values[i];
    total += squares[i];
    noise += sigmas[i] * sigmas[i];
    cross += squares[i] * sigmas[i] * sigmas[i];
  }
  const auto n = static_cast<double>(count);
  const double inverse = 1 / (total / n + eps);
  const double scale = std::sqrt(inverse);
  // Errors in the elements change the variance to first order, and raise it to second order.
  const double raised = allowed_sigmas / 2 * (noise / n + mean.sigma * mean.sigma);
  const double scale_error = positive_sum_error(squares, count, total, longest_norm_run) / 2 +
                             2 * f32_roundoff + inverse * (std::sqrt(cross) / n + raised);
  for (int64_t i = 0; i < count; ++i) {
    values[i] *= scale;
    sigmas[i] = scale * (sigmas[i] + mean.sigma) + std::abs(values[i]) * scale_error;
  }
}

}  // namespace

void SoftmaxOp::reference(ReferenceCall& call) const {
  const Dims& shape = input(0).shape;
  const int64_t length = shape[axis_];
  const int64_t inner = element_count(slice(shape, axis_ + 1, shape.rank()));
  const int64_t outer = element_count(slice(shape, 0, axis_));
  const Walk lines({outer, inner, length}, {length * inner, 1, inner});
  for_each_range<EstimateBuffer>(
      call.parallel, element_count(shape), length, [&](Range line, EstimateBuffer& buffer) {
        lines.read(call.inputs[0], line, buffer);
        vectorised([&] { softmax_line(buffer.values.data(), buffer.sigmas.data(), length); });
        lines.write(*call.outputs[0], line, buffer);
      });
}

void NormOp::reference(ReferenceCall& call) const {
  const int64_t length = input(0).shape[-1];
  const bool scaled = static_cast<bool>(call.inputs[1]);
  const bool shifted = centred_ && call.inputs[2];
  EstimateBuffer weight;
  EstimateBuffer bias;
  if (scaled) call.inputs[1].read({0, length}, weight);
  if (shifted) call.inputs[2].read({0, length}, bias);
  const Precision stored = precision_of(input(0).dtype);
  for_each_range<NormScratch>(
      call.parallel, element_count(input(0).shape), length, [&](Range line, NormScratch& s) {
        call.inputs[0].read({line.begin, length}, s.row);
        s.squares.resize(length);
        double* values = s.row.values.data();
        double* sigmas = s.row.sigmas.data();
        vectorised([&] {
          const Estimate mean = centred_ ? mean_of(values, sigmas, length) : Estimate{};
          normalise_line(values, sigmas, s.squares.data(), length, mean, eps_);
          for (int64_t i = 0; scaled && i < length; ++i) {
            s.row.set(i, maybe_stored(s.row[i], stored) * weight[i]);
          }
          for (int64_t i = 0; shifted && i < length; ++i) {
            s.row.set(i, maybe_stored(s.row[i], stored) + bias[i]);
          }
        });
        call.outputs[0]->write({line.begin, length}, values, sigmas);
      });
}

double SoftmaxOp::reference_scratch(int threads) const {
  const auto whole = static_cast<double>(element_count(input(0).shape));
  return 16 * std::min(whole, threads * static_cast<double>(input(0).shape[axis_]));
}

double NormOp::reference_scratch(int threads) const {
  const auto whole = static_cast<double>(element_count(input(0).shape));
  return 56 * std::min(whole, threads * static_cast<double>(input(0).shape[-1]));
}

}  // namespace kingpost
