#include "base/error.h"
#include "base/shape.h"
#include "ops/definition.h"

namespace kingpost {
namespace {

/// The losses, their mean or their sum.
Value total_loss(const OpCall& call, const Value& losses) {
  const int reduction = word_attribute(call.attributes, "reduction", {"none", "mean", "sum"});
  return reduction == 0 ? losses : reduction == 1 ? mean(losses) : sum(losses);
}

/// Half the square of the error up to `edge`, and straight beyond it.
Value huber_of(const OpCall& call, double edge) {
  if (edge <= 0) reject("the edge of the square part must be positive, not {}", edge);
  const Value size = abs(call[0] - call[1]);
  const Value inner = minimum(size, edge);
  return inner * (size - inner * 0.5);
}

Value smooth_l1_of(const OpCall& call) {
  const double beta = call.real("beta");
  return total_loss(call, beta == 0 ? abs(call[0] - call[1]) : huber_of(call, beta) / beta);
}

Value binary_entropy_of(const OpCall& call) {
  constexpr double least_log = -100;
  return total_loss(call, (call[1] - 1) * maximum(log1p(-call[0]), least_log) -
                              call[1] * maximum(log(call[0]), least_log));
}

Value divergence_of(const OpCall& call) {
  const Value& target = call[1];
  return total_loss(call, target * (log(where(equal(target, 0), 1, target)) - call[0]));
}

/// Each target's `offset` less its element of x, whose classes are on axis 1.
Value class_loss(const OpCall& call, const ValueOrNumber& offset) {
  const Value& x = call[0];
  const Value counts = not_equal(call[1], call.integer("ignore_index"));
  const Value classes = expand_dims(where(counts, call[1], 0), 1);
  const Value losses = where(counts, offset - squeeze(take_along_axis(x, classes, 1), 1), 0);
  if (text_attribute(call.attributes, "reduction") != "mean") return total_loss(call, losses);
  return sum(losses) / sum(counts);
}

void check_classes(const OpCall& call) {
  const Dims x = call.shape();
  if (x.rank() < 2) reject("x must be [batch, classes, ...]");
  Dims wanted = slice(x, 1, x.rank());
  wanted[0] = x[0];
  require_shape("target", call.shape(1), wanted);
}

Value cosine_of(const OpCall& call) {
  const int64_t axis = call.integer("axis");
  const Value products = call[0] * call[1];
  const auto length = [&](const Value& x) {
    return maximum(norm(broadcast_to(x, products.type().shape), 2, axis), call.real("eps"));
  };
  return sum(products, axis) / length(call[0]) / length(call[1]);
}

Value triplet_of(const OpCall& call) {
  const auto distance = [&](const Value& other) {
    return norm(call[0] - other + call.real("eps"), 2, -1);
  };
  return total_loss(call, relu(distance(call[1]) - distance(call[2]) + call.real("margin")));
}

}  // namespace

std::vector<Definition> loss_definitions() {
  return {
      {.description = {.signature = "mse_loss(x, target; reduction=mean)",
                       .summary =
                           "(x − target)². Each loss has a `reduction`: `mean`, `sum` or `none`",
                       .samples = "x[M,N] target[M,N] | ; reduction=none",
                       .torch = "F.mse_loss(x, target, reduction=reduction)"},
       .decompose = [](const OpCall& call) { return total_loss(call, square(call[0] - call[1])); },
       .in_f32 = true},
      {.description = {.signature = "l1_loss(x, target; reduction=mean)",
                       .summary = "abs(x − target)",
                       .samples = "x[M,N] target[M,N] | ; reduction=sum",
                       .torch = "F.l1_loss(x, target, reduction=reduction)"},
       .decompose = [](const OpCall& call) { return total_loss(call, abs(call[0] - call[1])); },
       .in_f32 = true},
      {.description = {.signature = "huber_loss(x, target; delta=1.0, reduction=mean)",
                       .summary = "Half the squared error up to delta, and straight beyond it",
                       .samples = "x[M,N] target[M,N] | ; reduction=none",
                       .torch = "F.huber_loss(x, target, reduction, delta)"},
       .decompose =
           [](const OpCall& call) { return total_loss(call, huber_of(call, call.real("delta"))); },
       .in_f32 = true},
      {.description = {.signature = "smooth_l1_loss(x, target; beta=1.0, reduction=mean)",
                       .summary = "The Huber loss over beta",
                       .samples = "x[M,N] target[M,N] | ; beta=0.3, reduction=none",
                       .torch = "F.smooth_l1_loss(x, target, reduction=reduction, beta=beta)"},
       .decompose = smooth_l1_of,
       .in_f32 = true},
      {.description =
           {.signature = "binary_cross_entropy(x, target; reduction=mean)",
            .summary = "−target·log x − (1 − target)·log(1 − x), with logarithms of at least −100",
            .samples = "x[M,N]~0.02..0.98 target[M,N]~0..1",
            .torch = "F.binary_cross_entropy(x, target, reduction=reduction)"},
       .decompose = binary_entropy_of,
       .in_f32 = true},
      {.description = {.signature = "binary_cross_entropy_with_logits(x, target; reduction=mean)",
                       .summary = "`binary_cross_entropy` of sigmoid(x)",
                       .samples = "x[M,N] target[M,N]~0..1",
                       .torch =
                           "F.binary_cross_entropy_with_logits(x, target, reduction=reduction)"},
       .decompose =
           [](const OpCall& call) {
             return total_loss(call, (1 - call[1]) * call[0] + softplus(-call[0]));
           },
       .in_f32 = true},
      {.description = {.signature = "kl_div(x, target; reduction=mean)",
                       .summary = "target·(log target − x), where x holds logarithms",
                       .samples = "x[M,N]~-4..0 target[M,N]~0..1; reduction=sum",
                       .torch = "F.kl_div(x, target, reduction=reduction)"},
       .decompose = divergence_of,
       .in_f32 = true},
      {.description =
           {.signature = "nll_loss(x, target:index; ignore_index=-100, reduction=mean)",
            .summary = "−x at each target's class, for x [batch, classes, ...]. Ignored targets "
                       "count for nothing",
            .samples = "x[M,N]~-4..0 target:i64[M]~0..N | x[M,5,N] target:i32[M,N]~0..5; "
                       "ignore_index=2, reduction=none",
            .torch =
                "F.nll_loss(x, target.long(), ignore_index=ignore_index, reduction=reduction)"},
       .decompose =
           [](const OpCall& call) {
             check_classes(call);
             return class_loss(call, 0);
           },
       .in_f32 = true},
      {.description = {.signature =
                           "cross_entropy(x, target:index; ignore_index=-100, reduction=mean)",
                       .summary = "`nll_loss` of log_softmax(x), whose classes are on axis 1",
                       .samples = "x[M,N] target:i64[M]~0..N | x[M,5,N] target:i32[M,N]~0..5; "
                                  "ignore_index=2, reduction=sum",
                       .torch = "F.cross_entropy(x, target.long(), ignore_index=ignore_index, "
                                "reduction=reduction)"},
       .decompose =
           [](const OpCall& call) {
             check_classes(call);
             return class_loss(call, logsumexp(call[0], 1));
           },
       .in_f32 = true},
      {.description = {.signature = "cosine_similarity(a, b; axis=1, eps=1e-8)",
                       .summary = "a·b over their norms, each of which is at least eps",
                       .samples = "a[M,N] b[M,N] | a[M,K,N] b[K,1]; axis=2",
                       .torch = "F.cosine_similarity(a, b, axis, eps)"},
       .decompose = cosine_of,
       .in_f32 = true},
      {.description = {.signature = "triplet_margin_loss(anchor, positive, negative; margin=1.0, "
                                    "eps=1e-6, reduction=mean)",
                       .summary =
                           "max(distance to the positive − distance to the negative + margin, 0)",
                       .torch = "F.triplet_margin_loss(anchor, positive, negative, margin, "
                                "eps=eps, reduction=reduction)"},
       .decompose = triplet_of,
       .in_f32 = true},
  };
}

}  // namespace kingpost
