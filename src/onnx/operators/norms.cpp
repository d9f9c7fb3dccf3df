#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

double epsilon(const NodeCall& call, double usual = 1e-5) { return call.real("epsilon", usual); }

/// A layer norm or an RMS norm, over all the axes from `axis` on.
struct Norm {
  Value x;
  int axis;
  double eps;
  bool centres;

  Value result(const Value& weight, const Value& bias) const {
    const Dims shape = shape_of(x);
    const Dims row = from_axis(shape, axis);
    const auto fits = [&](const Value& each) { return !each || shape_of(each) == row; };
    if (row.rank() == 1 && fits(weight) && fits(bias)) return of_rows(x, weight, bias);
    const Dims rows{element_count(slice(shape, 0, axis)), element_count(row)};
    const Value scaled = reshape(of_rows(reshape(widened(x), rows), {}, {}), shape) * weight;
    return as_type(bias ? scaled + bias : scaled, dtype_of(x));
  }

  Value mean_if(bool is_wanted) const {
    return is_wanted && centres ? mean(widened(x), axes_between(axis, rank_of(x)), true) : Value();
  }

  Value inverse_spread_if(bool is_wanted) const {
    if (!is_wanted) return {};
    const Integers axes = axes_between(axis, rank_of(x));
    return rsqrt((centres ? var(widened(x), axes, true) : mean(square(widened(x)), axes, true)) +
                 eps);
  }

  Value of_rows(const Value& rows, const Value& weight, const Value& bias) const {
    return centres ? layer_norm(rows, weight, bias, eps) : rms_norm(rows, weight, eps);
  }
};

Results layer_normalisation(NodeCall& call) {
  const Norm norm{call[0], call.axis(-1), epsilon(call), true};
  return {norm.result(call[1], call[2]), norm.mean_if(call.wants(1)),
          norm.inverse_spread_if(call.wants(2))};
}

Results rms_normalisation(NodeCall& call) {
  const Norm norm{call[0], call.axis(-1), epsilon(call), false};
  return {as_type(norm.result(call[1], {}), call.dtype(1)), norm.inverse_spread_if(call.wants(1))};
}

Results skip_normalisation(const NodeCall& call, const Value& beta, const Value& bias,
                           bool centres) {
  const Value x = (bias ? call[0] + bias : call[0]) + call[1];
  const Norm norm{x, checked_axis(-1, shape_of(x)), epsilon(call, 1e-12F), centres};
  return {norm.result(call[2], beta), norm.mean_if(call.wants(1)),
          norm.inverse_spread_if(call.wants(2)), x};
}

Results embed_normalisation(NodeCall& call) {
  const Value positions = call.has(8) ? call[8] : call.counting(size_of(call[0], 1));
  Value x = take(call[2], call[0]) + take(call[3], positions);
  if (call.has(1) && call.has(4)) x = x + take(call[4], call[1]);
  const Value lengths = call.has(7) ? as_type(sum(equal(call[7], 1), 1), DType::i32)
                                    : call.filled({DType::i32, {size_of(call[0], 0)}}, int64_t{0});
  return {layer_norm(x, call[5], call[6], epsilon(call, 1e-12F)), lengths, x};
}

Results batch_normalisation(NodeCall& call) {
  const Value x = call[0];
  if (!call.flag("training_mode")) {
    return batch_norm(x, call[3], call[4], call[1], call[2], epsilon(call));
  }
  Integers others = axes_between(2, call.rank());
  others.push_back(0);
  const auto running = [&](const Value& old, const Value& now) {
    const double momentum = call.real("momentum", 0.9F);
    return as_type(old * momentum + now * (1 - momentum), dtype_of(old));
  };
  return {batch_norm(x, {}, {}, call[1], call[2], epsilon(call)),
          running(call[3], mean(widened(x), others)), running(call[4], var(widened(x), others))};
}

/// Before opset 21, a group's channels shared one scale and bias.
Value group_normalisation(NodeCall& call) {
  const int64_t groups = require_positive("num_groups", call.integer("num_groups"));
  const auto by_channel = [&](const Value& each) {
    return call.opset() < 21 ? repeat(each, size_of(call[0], 1) / groups, 0) : each;
  };
  return group_norm(call[0], groups, by_channel(call[1]), by_channel(call[2]), epsilon(call));
}

Value lp_normalisation(NodeCall& call) {
  const Value size =
      norm(widened(call[0]), static_cast<double>(call.integer("p", 2)), call.axis(-1), true);
  return as_type(where(equal(size, 0), 0, call[0] / size), call.dtype());
}

Value standardised(NodeCall& call) {
  const Value x = widened(call[0]);
  const Integers axes = call.list("axes", {0, 2, 3});
  return as_type((x - mean(x, axes, true)) / (stddev(x, axes, true) + 1e-9), call.dtype());
}

Value local_response(NodeCall& call) {
  const int64_t size = require_positive("size", call.integer("size"));
  const Value squares = padded(square(widened(call[0])), 1, (size - 1) / 2, size / 2);
  const Value nearby = mean(sliding_window_view(squares, {size}, 1), -1);
  const Value base = nearby * call.real("alpha", 1e-4F) + call.real("bias", 1);
  return as_type(call[0] / power(base, call.real("beta", 0.75)), call.dtype());
}

}  // namespace

Translators norm_translators() {
  return {
      {"LayerNormalization(X, Scale, B?; axis, epsilon, stash_type=1)", layer_normalisation},
      {"RMSNormalization(X, scale; axis, epsilon, stash_type=1)", rms_normalisation},
      {"SimplifiedLayerNormalization(X, scale; axis, epsilon, stash_type=1)", rms_normalisation},
      {"BatchNormalization(X, scale, B, input_mean, input_var; epsilon, momentum, training_mode, "
       "spatial=1)",
       batch_normalisation},
      {"InstanceNormalization(input, scale, B; epsilon)",
       [](NodeCall& call) { return instance_norm(call[0], call[1], call[2], epsilon(call)); }},
      {"GroupNormalization(X, scale, bias; epsilon, num_groups, stash_type=1)",
       group_normalisation},
      {"LpNormalization(input; axis, p=1|2)", lp_normalisation},
      {"MeanVarianceNormalization(X; axes)", standardised},
      {"LRN(X; alpha, beta, bias, size)", local_response},
      {"com.microsoft.SkipLayerNormalization(input, skip, gamma, beta?, bias?; epsilon)",
       [](NodeCall& call) { return skip_normalisation(call, call[3], call[4], true); }},
      {"com.microsoft.SkipSimplifiedLayerNormalization(input, skip, gamma, bias?; epsilon)",
       [](NodeCall& call) { return skip_normalisation(call, {}, call[3], false); }},
      {"com.microsoft.EmbedLayerNormalization(input_ids, segment_ids?, word_embedding, "
       "position_embedding, segment_embedding?, gamma, beta, mask?, position_ids?; epsilon, "
       "mask_index_type)",
       embed_normalisation},
  };
}

}  // namespace kingpost::onnx
