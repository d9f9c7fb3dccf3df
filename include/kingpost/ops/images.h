// Convolutions, pooling and resizing, of tensors of [batch, channels, ...]. The options are ONNX's
// attributes, with ONNX's defaults.
#pragma once

#include "kingpost/ops/apply.h"

namespace kingpost {

struct ConvOptions {
  std::vector<std::int64_t> strides{};
  std::vector<std::int64_t> pads{};
  std::vector<std::int64_t> dilations{};
  std::int64_t group = 1;
  std::string auto_pad = "NOTSET";
};
Value conv(const Value& x, const Value& w, const Value& bias = {}, const ConvOptions& options = {});

struct ConvTransposeOptions {
  std::vector<std::int64_t> strides{};
  std::vector<std::int64_t> pads{};
  std::vector<std::int64_t> dilations{};
  std::int64_t group = 1;
  std::vector<std::int64_t> output_padding{};
  std::vector<std::int64_t> output_shape{};
  std::string auto_pad = "NOTSET";
};
Value conv_transpose(const Value& x, const Value& w, const Value& bias = {},
                     const ConvTransposeOptions& options = {});

struct PoolOptions {
  std::vector<std::int64_t> kernel_shape{};
  std::vector<std::int64_t> strides{};
  std::vector<std::int64_t> pads{};
  std::vector<std::int64_t> dilations{};
  bool ceil_mode = false;
  std::string auto_pad = "NOTSET";
  bool count_include_pad = false;  ///< Only for an average.
};
Value max_pool(const Value& x, const PoolOptions& options);
Value average_pool(const Value& x, const PoolOptions& options);

inline Value global_max_pool(const Value& x) { return apply_op("global_max_pool", {x}); }
inline Value global_average_pool(const Value& x) { return apply_op("global_average_pool", {x}); }
inline Value adaptive_max_pool(const Value& x, const std::vector<std::int64_t>& output_size) {
  return apply_op("adaptive_max_pool", {x}, {{"output_size", output_size}});
}
inline Value adaptive_average_pool(const Value& x, const std::vector<std::int64_t>& output_size) {
  return apply_op("adaptive_average_pool", {x}, {{"output_size", output_size}});
}

struct ResizeOptions {
  std::string mode = "nearest";
  std::string coordinate_transformation_mode = "half_pixel";
  std::string nearest_mode = "round_prefer_floor";
};
/// `sizes` has one for each spatial axis.
Value resize(const Value& x, const std::vector<std::int64_t>& sizes,
             const ResizeOptions& options = {});

}  // namespace kingpost
