// A few samples say little about one element, but much about a row, a column or the whole. So each
// element's bound is generous, and borrows from its neighbours, and it is the bound on the norm of
// the whole error that is tight.
#include "harness/checking/measured_bound.h"

#include <algorithm>
#include <numeric>

namespace kingpost {
namespace {

double finite_or_zero(double value) { return std::isfinite(value) ? value : 0; }

/// Each element's root mean square over the samples.
std::vector<float> own_errors(std::span<const ErrorSample> samples, double gain) {
  std::vector<float> own(samples.front().size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    double squares = 0;
    for (const ErrorSample& sample : samples) {
      const double error = finite_or_zero(sample[i]);
      squares += error * error;
    }
    const double error = gain * std::sqrt(squares / static_cast<double>(samples.size()));
    own[i] = static_cast<float>(std::min<double>(error, std::numeric_limits<float>::max()));
  }
  return own;
}

/// The error that is usual for an element's row and column, if the two act independently.
class UsualErrors {
 public:
  UsualErrors(std::span<const float> errors, int64_t columns)
      : rows_(errors.size() / columns), columns_(columns) {
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        rows_[row] += errors[row * columns + column];
        columns_[column] += errors[row * columns + column];
      }
    }
    mean_ = std::reduce(rows_.begin(), rows_.end()) / static_cast<double>(errors.size());
    average(rows_, columns);
    average(columns_, std::ssize(rows_));
  }

  double at(int64_t row, int64_t column) const {
    return mean_ > 0 ? rows_[row] * (columns_[column] / mean_) : 0;
  }

 private:
  /// A short line may be small by chance, so it is drawn up towards the mean of all.
  void average(std::vector<double>& sums, int64_t length) const {
    constexpr double borrowed = 16;
    const auto n = static_cast<double>(length);
    for (double& sum : sums) sum = std::max(sum / n, (sum + borrowed * mean_) / (n + borrowed));
  }

  std::vector<double> rows_, columns_;
  double mean_ = 0;
};

double finite_dot(const ErrorSample& a, const ErrorSample& b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += finite_or_zero(double{a[i]} * b[i]);
  return sum;
}

/// In how many directions the error varies, by how alike the samples are. Deep models' errors
/// often keep to a few.
double directions_among(std::span<const ErrorSample> samples) {
  constexpr double assumed = 64;
  if (samples.size() < 2) return assumed;
  double alike = 0;
  for (std::size_t i = 1; i < samples.size(); ++i) {
    const ErrorSample& a = samples[i - 1];
    const ErrorSample& b = samples[i];
    alike += finite_or_zero(std::pow(finite_dot(a, b), 2) / finite_dot(a, a) / finite_dot(b, b));
  }
  return static_cast<double>(samples.size() - 1) / alike;
}

/// The norm that another draw of the error stays below. The fewer its degrees of freedom, the more
/// it may differ from the samples', and the more so if they are few.
double largest_norm(std::span<const float> errors, std::span<const ErrorSample> samples) {
  double squares = 0;
  double fourths = 0;
  for (const double error : errors) {
    squares += error * error;
    fourths += error * error * error * error;
  }
  if (fourths == 0) return 0;
  const double freedom = std::min(squares * squares / fourths, directions_among(samples));
  const double doubt = 36 / std::max(static_cast<double>(samples.size()), 3.0);
  return (2 + doubt / std::sqrt(freedom)) * std::sqrt(squares);
}

}  // namespace

WantedOutput unmeasured_output(const std::string& name, const TensorType& type) {
  WantedOutput output{name, type, std::make_shared<ReferenceTensor>(element_count(type.shape)), 0};
  std::ranges::fill(output.sigmas(), static_cast<float>(least_sigma));
  return output;
}

ErrorSample error_sample(const WantedOutput& wanted, std::span<const double> run) {
  ErrorSample errors(run.size());
  std::ranges::transform(run, wanted.values(), errors.begin(),
                         [](double got, double value) { return static_cast<float>(got - value); });
  return errors;
}

double typical_share(std::span<const float> errors, std::span<const double> values) {
  constexpr std::size_t enough = 1024;
  std::vector<double> shares;
  for (std::size_t i = 0; i < values.size(); i += values.size() / enough | 1U) {
    if (values[i] == 0 || !std::isfinite(values[i])) continue;
    shares.push_back(std::abs(errors[i] / values[i]));
  }
  if (shares.empty()) return 0;
  const auto middle = shares.begin() + std::ssize(shares) / 2;
  std::ranges::nth_element(shares, middle);
  return *middle;
}

void widen_by_samples(WantedOutput& output, std::span<const ErrorSample> samples,
                      const Sampling& sampling) {
  const std::span<const double> values = output.values();
  if (values.empty()) return;
  std::vector<float> own = own_errors(samples, sampling.gain);
  output.largest_sample =
      std::max(output.largest_sample, std::ranges::max(own) / std::min(sampling.gain, 1.0));
  const double norm = largest_norm(own, samples);
  const double by_size = 2 * sampling.least_share * output.root_mean_square() *
                         std::sqrt(static_cast<double>(values.size()));
  output.error_norm = std::hypot(output.error_norm, std::max(norm, by_size));

  const double share = std::max(sampling.least_share, typical_share(own, values));
  for (std::size_t i = 0; i < own.size(); ++i) {
    own[i] = std::max(own[i], static_cast<float>(share * finite_or_zero(std::abs(values[i]))));
  }

  // An element's value and all its samples may be small by chance, but hardly ever by more than
  // this. So a tiny value keeps a tiny bound. An exact zero may be a ReLU's, which a rounding tips.
  const double luck = samples.size() == 1 ? 16384 : 256;
  const int64_t columns = output.type.shape.rank() == 0 ? 1 : output.type.shape[-1];
  const UsualErrors usual(own, columns);
  const std::span<float> sigmas = output.sigmas();
  for (int64_t row = 0, i = 0; i < std::ssize(own); ++row) {
    for (int64_t column = 0; column < columns; ++column, ++i) {
      const double most = values[i] == 0 ? infinite : luck * own[i];
      const double sigma = std::max<double>(own[i], std::min(usual.at(row, column), most));
      sigmas[i] = settled_sigma(values[i], sigmas[i] + sampling.margin * sigma);
    }
  }
}

}  // namespace kingpost
