// The references of the operators that are a short formula of a few elements.
#include <array>

#include "base/shape.h"
#include "ops/model_parts/adamw.h"
#include "ops/model_parts/dequantize.h"
#include "ops/model_parts/rope.h"
#include "ops/reference/walk.h"

namespace kingpost {
namespace {

using FourBuffers = std::array<EstimateBuffer, 4>;

/// Walks to the first and the second of each pair in a tensor of shape `own`. They run over
/// `pairs`, which is x's shape with the axis halved.
std::array<Walk, 2> pair_walks(const Dims& own, const Dims& pairs, int axis, bool neighbours) {
  Dims strides = broadcast_strides(own, dense_strides(own), pairs);
  const int64_t second = strides[axis] * (neighbours ? 1 : pairs[axis]);
  if (neighbours) strides[axis] *= 2;
  return {Walk(pairs, strides), Walk(pairs, strides, second)};
}

/// 1 - beta^step, which a kernel may compute from a beta that it has rounded to f32.
Estimate complement_of(double beta, int64_t step = 1) {
  const double power = std::pow(beta, static_cast<double>(step));
  return rounded(1 - power, f32_roundoff / allowed_sigmas * static_cast<double>(step) * power);
}

}  // namespace

void RopeOp::reference(ReferenceCall& call) const {
  Dims pairs = input(0).shape;
  pairs[axis_] /= 2;
  const ReferenceOperand& cos = call.inputs[1];
  const ReferenceOperand& sin = call.inputs[2] ? call.inputs[2] : cos;
  const auto x_walks = pair_walks(input(0).shape, pairs, axis_, neighbours_);
  const auto table_walks = call.inputs[2] ? std::array{Walk::broadcast(cos.type.shape, pairs),
                                                       Walk::broadcast(sin.type.shape, pairs)}
                                          : pair_walks(cos.type.shape, pairs, axis_, true);
  const Precision stored = precision_of(input(0).dtype);
  for_each_range<FourBuffers>(
      call.parallel, element_count(pairs), reference_chunk, [&](Range range, FourBuffers& b) {
        x_walks[0].read(call.inputs[0], range, b[0]);
        x_walks[1].read(call.inputs[0], range, b[1]);
        table_walks[0].read(cos, range, b[2]);
        table_walks[1].read(sin, range, b[3]);
        const auto times = [=](Estimate x, Estimate y) { return maybe_stored(x * y, stored); };
        for (int64_t i = 0; i < range.size(); ++i) {
          const Estimate p = b[0][i];
          const Estimate q = b[1][i];
          b[0].set(i, times(p, b[2][i]) - times(q, b[3][i]));
          b[1].set(i, times(p, b[3][i]) + times(q, b[2][i]));
        }
        x_walks[0].write(*call.outputs[0], range, b[0]);
        x_walks[1].write(*call.outputs[0], range, b[1]);
      });
}

void DequantizeOp::reference(ReferenceCall& call) const {
  const int64_t count = element_count(outputs()[0].shape);
  const Walk scales({count / group_, group_}, {1, 0});
  for_each_range<std::array<
      EstimateBuffer, 2>>(call.parallel, count, reference_chunk, [&](Range range, auto& buffers) {
    auto& [bytes, result] = buffers;
    call.inputs[0].read({range.begin / 2, range.size() / 2}, bytes);
    scales.read(call.inputs[1], range, result);
    for (int64_t i = 0; i < range.size(); ++i) {
      const int code = static_cast<int>(bytes.values[i / 2]) >> (i % 2 * 4) & 15;
      result.set(i, Estimate{static_cast<double>(code)} * result[i]);
    }
    call.outputs[0]->write({range.begin, range.size()}, result.values.data(), result.sigmas.data());
  });
}

void AdamwOp::reference(ReferenceCall& call) const {
  const AdamwOptions& o = options_;
  const Estimate beta1 = rounded(o.beta1);
  const Estimate beta2 = rounded(o.beta2);
  const Estimate rest1 = complement_of(o.beta1);
  const Estimate rest2 = complement_of(o.beta2);
  const Estimate rate = rounded(o.lr) / complement_of(o.beta1, o.step);
  const Estimate v_scale = Estimate{1} / complement_of(o.beta2, o.step);
  const Estimate decay = rounded(1 - o.lr * o.weight_decay);
  const Estimate eps = rounded(o.eps);
  const std::array stored{precision_of(input(0).dtype), precision_of(input(2).dtype),
                          precision_of(input(3).dtype)};
  for_each_range<FourBuffers>(
      call.parallel, element_count(input(0).shape), reference_chunk,
      [&](Range range, FourBuffers& b) {
        const ElementRun run{range.begin, range.size()};
        for (std::size_t i = 0; i < b.size(); ++i) call.inputs[i].read(run, b[i]);
        for (int64_t i = 0; i < run.count; ++i) {
          const Estimate g = b[1][i];
          // The sum's last term covers the form m + (1 - beta1) * (g - m).
          const Estimate m = maybe_stored(beta1 * b[2][i], stored[1]) + rest1 * g +
                             Estimate{0, rest1.sigma * std::abs(b[2].values[i])};
          const Estimate v = maybe_stored(beta2 * b[3][i], stored[2]) + rest2 * g * g;
          const Estimate root = square_root(maybe_stored(v, stored[2]) * v_scale);
          const Estimate change = rate * maybe_stored(m, stored[1]) / (root + eps);
          b[0].set(i, maybe_stored(decay * b[0][i], stored[0]) - change);
          b[1].set(i, m);
          b[2].set(i, v);
        }
        for (std::size_t i = 0; i < call.outputs.size(); ++i) {
          if (call.outputs[i] != nullptr) {
            call.outputs[i]->write(run, b[i].values.data(), b[i].sigmas.data());
          }
        }
      });
}

}  // namespace kingpost
