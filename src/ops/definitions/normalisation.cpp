#include "base/error.h"
#include "base/shape.h"
#include "ops/definition.h"
#include "ops/model_parts/norm.h"
#include "ops/model_parts/softmax.h"

namespace kingpost {
namespace {

Value log_softmax_along(const OpCall& call) {
  if (element_count(call.shape()) == 0) return call[0];
  const Value shifted = call[0] - max(call[0], call.axis(), true);
  return shifted - log(sum(exp(shifted), call.axis(), true));
}

int64_t channel_count(const OpCall& call) {
  if (call.shape().rank() < 2) reject("x must be [batch, channels, ...]");
  return call.shape()[1];
}

/// An input that has one number for each channel, shaped to broadcast against x.
Value by_channel(const OpCall& call, std::size_t input, std::string_view name) {
  require_shape(name, call.shape(input), {channel_count(call)});
  return along_axis(call[input], 1, call.shape().rank());
}

Value normalise_groups(const OpCall& call, int64_t groups) {
  const Dims shape = call.shape();
  const int64_t length = shape[1] / groups * element_count(slice(shape, 2, shape.rank()));
  const Value lines = reshape(call[0], {shape[0], groups, length});
  Value y = reshape(layer_norm(lines, {}, {}, call.real("eps")), shape);
  if (call[1]) y = y * by_channel(call, 1, "weight");
  return call[2] ? y + by_channel(call, 2, "bias") : y;
}

Value normalise_by_group(const OpCall& call) {
  const int64_t groups = call.integer("num_groups");
  if (groups < 1 || channel_count(call) % groups != 0) {
    reject("num_groups {} does not divide the {} channels", groups, channel_count(call));
  }
  return normalise_groups(call, groups);
}

Value normalise_by_batch(const OpCall& call) {
  if (static_cast<bool>(call[1]) != static_cast<bool>(call[2])) {
    reject("give both mean and var, or neither");
  }
  channel_count(call);
  std::vector<int64_t> others{0};
  for (int axis = 2; axis < call.shape().rank(); ++axis) others.push_back(axis);
  const Value centred = call[1] ? Value() : call[0] - mean(call[0], others, true);
  const Value variance =
      call[2] ? by_channel(call, 2, "var") : mean(centred * centred, others, true);
  Value scale = rsqrt(variance + call.real("eps"));
  if (call[3]) scale = scale * by_channel(call, 3, "weight");
  if (!call[1]) return call[4] ? centred * scale + by_channel(call, 4, "bias") : centred * scale;
  // One factor and one term for each channel, as every library has it.
  const Value lost = by_channel(call, 1, "mean") * scale;
  return call[0] * scale + (call[4] ? by_channel(call, 4, "bias") - lost : -lost);
}

}  // namespace

std::vector<Definition> normalisation_definitions() {
  return {
      {.description = {.signature = "softmax(x; axis=-1)",
                       .summary = "exp(x − max) / Σ exp(x − max)",
                       .samples = "x[M,N] | ; axis=0",
                       .torch = "torch.softmax(x, axis)",
                       .onnx = "Softmax"},
       .make = make_as<SoftmaxOp>},
      {.description = {.signature = "log_softmax(x; axis=-1)",
                       .summary = "log(softmax(x)), without underflow",
                       .samples = "x[M,N] | x[M,K,N]; axis=1",
                       .torch = "torch.log_softmax(x, axis)",
                       .onnx = "LogSoftmax"},
       .decompose = log_softmax_along,
       .in_f32 = true},
      {.description = {.signature = "softmin(x; axis=-1)",
                       .summary = "softmax(−x)",
                       .torch = "F.softmin(x, axis)"},
       .decompose = [](const OpCall& call) { return softmax(-call[0], call.axis()); }},
      {.description = {.signature = "rms_norm(x, weight?; eps=1e-5)",
                       .summary = "x / √(mean(x²) + eps)·weight, over the last axis",
                       .samples = "x[M,N] | x[M,N] weight[N]"},
       .make = make_as<NormOp>},
      {.description = {.signature = "layer_norm(x, weight?, bias?; eps=1e-5)",
                       .summary = "(x − mean) / √(var + eps)·weight + bias, over the last axis",
                       .samples = "x[M,N] | x[M,N] weight[N] bias[N]"},
       .make = make_as<NormOp>},
      {.description =
           {.signature = "group_norm(x, weight?, bias?; num_groups:int, eps=1e-5)",
            .summary = "`layer_norm` over each group of channels of x [batch, channels, ...], with "
                       "a weight and bias for each channel",
            .samples = "x[M,12,N] weight[12] bias[12]; num_groups=4 | x[M,6,K,N]; num_groups=2",
            .torch = "F.group_norm(x, num_groups, weight, bias, eps)",
            .onnx = "GroupNormalization(x, weight, bias; num_groups=num_groups, epsilon=eps)"},
       .decompose = normalise_by_group,
       .in_f32 = true},
      {.description = {.signature = "instance_norm(x, weight?, bias?; eps=1e-5)",
                       .summary = "`group_norm`, with a group for each channel",
                       .samples = "x[M,K,N] weight[K] bias[K]",
                       .torch = "F.instance_norm(x, weight=weight, bias=bias, eps=eps)",
                       .onnx = "InstanceNormalization(x, weight, bias; epsilon=eps)"},
       .decompose =
           [](const OpCall& call) {
             return normalise_groups(call, std::max<int64_t>(channel_count(call), 1));
           },
       .in_f32 = true},
      {.description =
           {.signature = "batch_norm(x, mean?, var?, weight?, bias?; eps=1e-5)",
            .summary = "Normalises each channel of x [batch, channels, ...] by the given mean and "
                       "variance, or else by those of the batch",
            .samples =
                "x[M,K,N] mean[K] var[K]~0.5..2 weight[K] bias[K] | x[M,K,N] weight[K] | x[M,N]",
            .torch = "F.batch_norm(x, mean, var, weight, bias, training=mean is None, eps=eps)",
            .onnx = "BatchNormalization(x, weight, bias, mean, var; epsilon=eps)"},
       .decompose = normalise_by_batch,
       .in_f32 = true},
      {.description = {.signature = "normalize(x; ord:number=2, axis=-1, eps=1e-12)",
                       .summary = "x / max(norm(x), eps)",
                       .samples = "x[M,N] | ; ord=1, axis=0",
                       .torch = "F.normalize(x, ord, axis, eps)"},
       .decompose =
           [](const OpCall& call) {
             return call[0] / maximum(norm(call[0], to_real(call.number("ord")), call.axis(), true),
                                      call.real("eps"));
           },
       .in_f32 = true},
  };
}

}  // namespace kingpost
