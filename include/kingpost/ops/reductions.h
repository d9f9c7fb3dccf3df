// Reductions, scans, softmax and the norms.
#pragma once

#include "kingpost/ops/apply.h"

namespace kingpost {

inline Value sum(const Value& x, const Axes& axis = {}, bool keepdims = false) {
  return apply_op("sum", {x}, {{"axis", axis.list}, {"keepdims", keepdims}});
}
inline Value prod(const Value& x, const Axes& axis = {}, bool keepdims = false) {
  return apply_op("prod", {x}, {{"axis", axis.list}, {"keepdims", keepdims}});
}
inline Value max(const Value& x, const Axes& axis = {}, bool keepdims = false) {
  return apply_op("max", {x}, {{"axis", axis.list}, {"keepdims", keepdims}});
}
inline Value min(const Value& x, const Axes& axis = {}, bool keepdims = false) {
  return apply_op("min", {x}, {{"axis", axis.list}, {"keepdims", keepdims}});
}
inline Value mean(const Value& x, const Axes& axis = {}, bool keepdims = false) {
  return apply_op("mean", {x}, {{"axis", axis.list}, {"keepdims", keepdims}});
}
inline Value logsumexp(const Value& x, const Axes& axis = {}, bool keepdims = false) {
  return apply_op("logsumexp", {x}, {{"axis", axis.list}, {"keepdims", keepdims}});
}
inline Value any(const Value& x, const Axes& axis = {}, bool keepdims = false) {
  return apply_op("any", {x}, {{"axis", axis.list}, {"keepdims", keepdims}});
}
inline Value all(const Value& x, const Axes& axis = {}, bool keepdims = false) {
  return apply_op("all", {x}, {{"axis", axis.list}, {"keepdims", keepdims}});
}
inline Value var(const Value& x, const Axes& axis = {}, bool keepdims = false, double ddof = 0) {
  return apply_op("var", {x}, {{"axis", axis.list}, {"keepdims", keepdims}, {"ddof", ddof}});
}
/// The operator `std`.
inline Value stddev(const Value& x, const Axes& axis = {}, bool keepdims = false, double ddof = 0) {
  return apply_op("std", {x}, {{"axis", axis.list}, {"keepdims", keepdims}, {"ddof", ddof}});
}
inline Value norm(const Value& x, double ord = 2, const Axes& axis = {}, bool keepdims = false) {
  return apply_op("norm", {x}, {{"ord", ord}, {"axis", axis.list}, {"keepdims", keepdims}});
}

// With no axis, these work on the flattened tensor.
inline Value argmax(const Value& x, std::optional<std::int64_t> axis = {}, bool keepdims = false) {
  return apply_op("argmax", {x}, with_axis(axis, {{"keepdims", keepdims}}));
}
inline Value argmin(const Value& x, std::optional<std::int64_t> axis = {}, bool keepdims = false) {
  return apply_op("argmin", {x}, with_axis(axis, {{"keepdims", keepdims}}));
}
inline Value cumsum(const Value& x, std::optional<std::int64_t> axis = {}) {
  return apply_op("cumsum", {x}, with_axis(axis));
}
inline Value cumprod(const Value& x, std::optional<std::int64_t> axis = {}) {
  return apply_op("cumprod", {x}, with_axis(axis));
}

inline Value softmax(const Value& x, std::int64_t axis = -1) {
  return apply_op("softmax", {x}, {{"axis", axis}});
}
inline Value log_softmax(const Value& x, std::int64_t axis = -1) {
  return apply_op("log_softmax", {x}, {{"axis", axis}});
}
inline Value softmin(const Value& x, std::int64_t axis = -1) {
  return apply_op("softmin", {x}, {{"axis", axis}});
}
inline Value rms_norm(const Value& x, const Value& weight = {}, double eps = 1e-5) {
  return apply_op("rms_norm", {x, weight}, {{"eps", eps}});
}
inline Value layer_norm(const Value& x, const Value& weight = {}, const Value& bias = {},
                        double eps = 1e-5) {
  return apply_op("layer_norm", {x, weight, bias}, {{"eps", eps}});
}
inline Value group_norm(const Value& x, std::int64_t num_groups, const Value& weight = {},
                        const Value& bias = {}, double eps = 1e-5) {
  return apply_op("group_norm", {x, weight, bias}, {{"num_groups", num_groups}, {"eps", eps}});
}
inline Value instance_norm(const Value& x, const Value& weight = {}, const Value& bias = {},
                           double eps = 1e-5) {
  return apply_op("instance_norm", {x, weight, bias}, {{"eps", eps}});
}
/// Without `mean` and `var`, it takes those of the batch.
inline Value batch_norm(const Value& x, const Value& mean = {}, const Value& var = {},
                        const Value& weight = {}, const Value& bias = {}, double eps = 1e-5) {
  return apply_op("batch_norm", {x, mean, var, weight, bias}, {{"eps", eps}});
}
inline Value normalize(const Value& x, double ord = 2, std::int64_t axis = -1, double eps = 1e-12) {
  return apply_op("normalize", {x}, {{"ord", ord}, {"axis", axis}, {"eps", eps}});
}

}  // namespace kingpost
