// What the references of both convolutions gather for each output.
#pragma once

#include "ops/reference/product.h"

namespace kingpost {

/// The arguments of `SumError::sigma`.
struct ConvSums {
  double total = 0;
  double squares = 0;
  double inherited = 0;

  /// One tap's product over the channels.
  void add(double product, const DotEstimator& dot, const LineNorms& weight, const LineNorms& x) {
    total += product;
    squares += DotEstimator::squares(weight, x);
    inherited += dot.inherited(weight, x);
  }
};

/// Adds one channel's bias to the sums of some of its pixels, which are `step` apart, and writes
/// them from `outputs.first` on. Each has at most `terms` products.
inline void write_conv_sums(const ReferenceCall& call, int64_t channel, int64_t terms,
                            const ConvSums* sums, int64_t step, ElementRun outputs,
                            EstimateBuffer& room) {
  const ReferenceOperand& biases = call.inputs[2];
  const SumError error(terms + 1);
  // A bias may be added to a sum that has already been stored.
  const Precision stored = biases ? precision_of(biases.type.dtype) : Precision{};
  Estimate bias;
  if (biases) biases.read({channel, 1}, &bias.value, &bias.sigma);
  room.make_room(outputs.count);
  for (int64_t i = 0; i < outputs.count; ++i) {
    const auto [total, squares, inherited] = sums[i * step];
    const double sigma = error.sigma(total, squares + 2 * bias.value * bias.value, inherited);
    room.set(i, maybe_stored({total, sigma}, stored) + bias);
  }
  call.outputs[0]->write(outputs, room.values.data(), room.sigmas.data());
}

}  // namespace kingpost
