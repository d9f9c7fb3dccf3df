// The losses, with PyTorch's names. A `reduction` is "mean", "sum" or "none".
#pragma once

#include "kingpost/ops/apply.h"

namespace kingpost {

inline Value mse_loss(const Value& x, const Value& target, const std::string& reduction = "mean") {
  return apply_op("mse_loss", {x, target}, {{"reduction", reduction}});
}
inline Value l1_loss(const Value& x, const Value& target, const std::string& reduction = "mean") {
  return apply_op("l1_loss", {x, target}, {{"reduction", reduction}});
}
inline Value binary_cross_entropy(const Value& x, const Value& target,
                                  const std::string& reduction = "mean") {
  return apply_op("binary_cross_entropy", {x, target}, {{"reduction", reduction}});
}
inline Value binary_cross_entropy_with_logits(const Value& x, const Value& target,
                                              const std::string& reduction = "mean") {
  return apply_op("binary_cross_entropy_with_logits", {x, target}, {{"reduction", reduction}});
}
inline Value kl_div(const Value& x, const Value& target, const std::string& reduction = "mean") {
  return apply_op("kl_div", {x, target}, {{"reduction", reduction}});
}
inline Value huber_loss(const Value& x, const Value& target, double delta = 1,
                        const std::string& reduction = "mean") {
  return apply_op("huber_loss", {x, target}, {{"delta", delta}, {"reduction", reduction}});
}
inline Value smooth_l1_loss(const Value& x, const Value& target, double beta = 1,
                            const std::string& reduction = "mean") {
  return apply_op("smooth_l1_loss", {x, target}, {{"beta", beta}, {"reduction", reduction}});
}
inline Value nll_loss(const Value& x, const Value& target, std::int64_t ignore_index = -100,
                      const std::string& reduction = "mean") {
  return apply_op("nll_loss", {x, target},
                  {{"ignore_index", ignore_index}, {"reduction", reduction}});
}
inline Value cross_entropy(const Value& x, const Value& target, std::int64_t ignore_index = -100,
                           const std::string& reduction = "mean") {
  return apply_op("cross_entropy", {x, target},
                  {{"ignore_index", ignore_index}, {"reduction", reduction}});
}
inline Value cosine_similarity(const Value& a, const Value& b, std::int64_t axis = 1,
                               double eps = 1e-8) {
  return apply_op("cosine_similarity", {a, b}, {{"axis", axis}, {"eps", eps}});
}
inline Value triplet_margin_loss(const Value& anchor, const Value& positive, const Value& negative,
                                 double margin = 1, double eps = 1e-6,
                                 const std::string& reduction = "mean") {
  return apply_op("triplet_margin_loss", {anchor, positive, negative},
                  {{"margin", margin}, {"eps", eps}, {"reduction", reduction}});
}

}  // namespace kingpost
