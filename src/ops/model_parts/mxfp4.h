// The operators of MXFP4, the 4-bit format of OCP Microscaling 1.0. docs/mxfp4.md describes it.
#pragma once

#include "ops/op.h"

namespace kingpost {

/// The elements that share one scale.
inline constexpr int64_t mxfp4_block = 32;
/// A scale byte e stands for 2^(e - mxfp4_scale_bias), except that the last one is NaN.
inline constexpr int mxfp4_scale_bias = 127;
inline constexpr int mxfp4_nan_scale = 255;

/// `quantize_mxfp4` of x [..., K], giving codes u8[..., K/2] and scales u8[..., K/32].
class QuantizeMxfp4Op final : public Op {
 public:
  QuantizeMxfp4Op(InputTypes inputs, const Attributes& attributes);

  Attributes attributes() const override { return {}; }
  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;
};

/// `dequantize_mxfp4` of (codes u8[..., K/2], scales u8[..., K/32]), giving [..., K].
class DequantizeMxfp4Op final : public Op {
 public:
  DequantizeMxfp4Op(InputTypes inputs, const Attributes& attributes);

  Attributes attributes() const override;
  int64_t flops() const override;
  void reference(ReferenceCall& call) const override;
};

/// `matmul_mxfp4` of (a, a_scales, b u8[N, K/2], b_scales u8[N, K/32]), giving a·bᵀ as [..., N].
/// `a` is codes u8[..., K/2] or, with `a_scales` left out, floats [..., K] that are used as they
/// are.
class MatmulMxfp4Op final : public Op {
 public:
  MatmulMxfp4Op(InputTypes inputs, const Attributes& attributes);

  /// The product of the leading axes of `a`.
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t depth() const { return depth_; }
  bool a_is_quantized() const { return inputs()[1].has_value(); }

  Attributes attributes() const override;
  int64_t flops() const override;
  Arithmetic arithmetic() const override;
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;

 private:
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t depth_ = 0;
};

}  // namespace kingpost
