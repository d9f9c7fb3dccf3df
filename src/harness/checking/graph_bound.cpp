// Each operator's reference overstates a little what its operands' errors can do, and over many
// operators that compounds until the bound admits anything. So a deep graph is evaluated again with
// each operator's own error, and nothing inherited, really added to its results.
#include "harness/checking/graph_bound.h"

#include <algorithm>
#include <bit>

#include "base/dtype.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "harness/checking/measured_bound.h"
#include "harness/failure.h"
#include "harness/inputs/random.h"

namespace kingpost {
namespace {

/// The first run rounds as the graph's types do, and the others add noise of that size.
constexpr int fewest_runs = 3;
/// Where a few leave the bound loose, because the error keeps to a few directions.
constexpr int most_runs = 12;

/// Whether so many computed elements are rounded to bytes that some are sure to be tipped.
bool is_quantised_model(const GraphData& graph) {
  constexpr int64_t many = 1 << 18;
  int64_t quantised = 0;
  for (const GraphData::Node& node : graph.nodes) {
    if (node.op->name() != "quantize_linear" || graph.values[node.inputs[0]].producer < 0) continue;
    quantised += std::min(element_count(node.op->outputs().front().shape), many / 4);
  }
  return quantised >= many;
}

/// Errors need a few operators to compound. Those of a quantiser, a comparison or anything else
/// that turns computed floats into integers are rare and large, which a few samples would miss.
bool can_be_measured(const GraphData& graph) {
  if (is_quantised_model(graph)) return true;
  std::vector<int> depths(graph.values.size());
  int deepest = 0;
  for (const GraphData::Node& node : graph.nodes) {
    int depth = 1;
    for (const int value : node.inputs) depth = std::max(depth, value < 0 ? 0 : depths[value] + 1);
    for (const int value : node.outputs) {
      const bool is_real = is_float(graph.values[value].type.dtype);
      if (!is_real && depth > 1) return false;
      depths[value] = is_real ? depth : 0;
    }
    deepest = std::max(deepest, depth);
  }
  return deepest >= 3;
}

/// The share of a typical value that a sigma may grow to, before it is worth measuring.
double tolerable_share(const GraphData& graph, Math math) {
  double share = math == Math::fast ? 0x1p-13 : 0x1p-15;
  for (const GraphData::ValueInfo& value : graph.values) {
    if (value.producer >= 0) share = std::max(share, 2 * precision_of(value.type.dtype).roundoff);
  }
  return share;
}

/// Uniform, from -1 to 1.
double noise_at(std::uint64_t key, int64_t position) {
  return static_cast<double>(static_cast<int64_t>(derive_key(key, position))) * 0x1p-63;
}

double unit_in_last_place(double value, const Precision& precision) {
  constexpr std::uint64_t exponent = 0x7ffULL << 52;
  const double size = std::max(std::abs(value), precision.least_normal);
  return 2 * precision.roundoff *
         std::bit_cast<double>(std::bit_cast<std::uint64_t>(size) & exponent);
}

/// Makes a result's sigmas real, and leaves it exact. Each element gets an error of its own, and
/// one that it shares with its row, as from a sum that scales them all.
void disturb(const WantedOutput& result, std::uint64_t key, bool rounds, double gain,
             Parallel& parallel) {
  const Precision precision = precision_of(result.type.dtype);
  const int64_t columns = result.type.shape.rank() == 0 ? 1 : result.type.shape[-1];
  double* values = result.tensor->values();
  float* sigmas = result.tensor->sigmas();
  for_each_range<char>(parallel, result.count(), 1 << 14, [&](Range piece, char& /*scratch*/) {
    for (int64_t i = piece.begin; i < piece.end; ++i) {
      // A zero that nothing was rounded to stays one, as a mask's must before it is scaled by 1e38.
      const bool is_true_zero = values[i] == 0 && sigmas[i] <= static_cast<float>(least_sigma);
      const double sigma = gain * std::exchange(sigmas[i], 0);
      if (sigma == 0 || is_true_zero || !is_float(result.type.dtype) || !std::isfinite(values[i])) {
        continue;
      }
      const double shared = std::copysign(1.0, values[i]) * noise_at(key + 1, i / columns);
      const double value = values[i] + sigma * (std::sqrt(3.0) * noise_at(key, i) + shared);
      const double unit = unit_in_last_place(value, precision);
      values[i] = rounds ? std::nearbyint(value / unit) * unit
                         : value + gain * unit / 2 * noise_at(key + 2, i);
    }
  });
}

/// A kernel may store a result in its type, or square it in f32.
void require_in_range(const WantedOutput& result) {
  const double largest = std::min(precision_of(result.type.dtype).largest / 2, 0x1p56);
  const auto fits = [=](double value) { return std::abs(value) < largest; };
  if (std::ranges::all_of(result.values(), fits)) return;
  throw Failure(Status::invalid_reference, "a value overflows in the case's own precision");
}

WantedOutput with_measured_bound(const WantedOutput& output, std::span<const ErrorSample> samples) {
  // Noise can take a value out of a function's domain, and one NaN spoils the whole of a loss.
  const auto is_lost = [](const ErrorSample& sample) {
    return std::ranges::all_of(sample, [](float error) { return std::isnan(error); });
  };
  if (std::ranges::any_of(samples, is_lost)) return output;
  WantedOutput measured = unmeasured_output(output.name, output.type);
  std::ranges::copy(output.values(), measured.values().begin());
  widen_by_samples(measured, samples);
  return measured;
}

/// A quantised output moves by whole steps or not at all, so an element that no sample moved may
/// still move as far as the others did.
void allow_a_step(const WantedOutput& output, std::span<const ErrorSample> samples) {
  std::vector<float> moves;
  for (const ErrorSample& sample : samples) {
    for (const float error : sample) {
      if (std::isnormal(error)) moves.push_back(std::abs(error));
    }
  }
  if (moves.empty()) return;
  const auto middle = moves.begin() + std::ssize(moves) / 2;
  std::ranges::nth_element(moves, middle);
  for (float& sigma : output.sigmas()) sigma = std::max(sigma, *middle / 2);
}

bool is_loose(const WantedOutput& output) {
  return output.error_norm >
         output.root_mean_square() * std::sqrt(static_cast<double>(output.count())) / 8;
}

}  // namespace

std::vector<WantedOutput> bounded_outputs(const Graph& graph, const std::vector<SourcePtr>& inputs,
                                          Parallel& parallel, Math math, bool varied) {
  const GraphData& data = Access::data(graph);
  const bool measurable = can_be_measured(data);
  double loosest = 0;
  Evaluation evaluation{.math = math, .rounded_inputs = varied};
  evaluation.visit = [&](const WantedOutput& result) {
    if (varied) require_in_range(result);
    if (measurable) loosest = std::max(loosest, typical_share(result.sigmas(), result.values()));
  };
  std::vector<WantedOutput> outputs = evaluate_in_f64(graph, inputs, parallel, evaluation);
  if (loosest <= tolerable_share(data, math)) return outputs;

  std::vector<std::vector<ErrorSample>> samples(outputs.size());
  std::vector<WantedOutput> measured;
  for (int run = 0; run < most_runs; ++run) {
    // Varied inputs make near ties. More noise, first one way and then the other, tips any that a
    // kernel's rounding might.
    const bool mirrors = varied && run == 2;
    const double gain = !varied ? 1 : mirrors ? -4 : 4;
    const std::uint64_t key = derive_key(0, mirrors ? 1 : run);
    std::uint64_t results = 0;
    evaluation.visit = [&](const WantedOutput& result) {
      disturb(result, derive_key(key, results++), run == 0, gain, parallel);
    };
    const std::vector<WantedOutput> disturbed =
        evaluate_in_f64(graph, inputs, parallel, evaluation);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      samples[i].push_back(error_sample(outputs[i], disturbed[i].values()));
    }
    if (run + 1 != fewest_runs && run + 1 != most_runs) continue;
    measured.clear();
    std::ranges::transform(outputs, samples, std::back_inserter(measured), with_measured_bound);
    if (varied || std::ranges::none_of(measured, is_loose)) break;
  }

  for (std::size_t i = 0; i < outputs.size() && is_quantised_model(data); ++i) {
    allow_a_step(measured[i], samples[i]);
  }
  // While the carried bound means anything, it may be the tighter one for some elements.
  for (std::size_t i = 0; i < outputs.size() && loosest < 1; ++i) {
    std::ranges::transform(measured[i].sigmas(), outputs[i].sigmas(), measured[i].sigmas().begin(),
                           [](float a, float b) { return std::min(a, b); });
  }
  return measured;
}

int64_t bounded_outputs_bytes(const Graph& graph) {
  const GraphData& data = Access::data(graph);
  if (!can_be_measured(data)) return evaluation_bytes(graph);
  double kept = 0;
  for (const GraphData::Output& output : data.outputs) {
    kept += static_cast<double>(element_count(data.values[output.value].type.shape)) *
            (2 * ReferenceTensor::bytes_per_element + (most_runs + 1) * sizeof(float));
  }
  return evaluation_bytes(graph) + static_cast<int64_t>(std::min(kept, 0x1p61));
}

}  // namespace kingpost
