// Products of bytes. docs/quantisation.md describes them. Each has a decomposition into floats, for
// a back end with no kernel.
#pragma once

#include "base/fp8.h"
#include "ops/composite.h"
#include "ops/primitives/image_op.h"

namespace kingpost {

constexpr bool is_byte(DType dtype) { return dtype == DType::u8 || dtype == DType::i8; }

/// `matmul_integer` of (a [..., K], b [K, N], optional a_zero [], optional b_zero [] or [N]).
class MatmulIntegerOp final : public Op {
 public:
  /// Null for other shapes, which are composites.
  static OpPtr make(std::string_view name, InputTypes inputs, const Attributes& attributes);
  MatmulIntegerOp(InputTypes inputs, const Attributes& attributes);

  bool is_composite() const override { return true; }
  int64_t flops() const override { return in_floats_->flops(); }
  Arithmetic arithmetic() const override { return Arithmetic::int8; }
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;

 private:
  OpPtr in_floats_;
};

/// `conv_integer` of (x, w, optional x_zero [], optional w_zero [] or [outputs]).
class ConvIntegerOp final : public ImageOp {
 public:
  ConvIntegerOp(InputTypes inputs, const Attributes& attributes);

  bool is_composite() const override { return true; }
  int64_t flops() const override { return in_floats_->flops(); }
  Arithmetic arithmetic() const override { return Arithmetic::int8; }
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;

 private:
  OpPtr in_floats_;
};

/// A matrix of [rows, depth] as unsigned codes of 4 or 8 bits, with a scale for each group of a
/// row. An element is (code - zero) * scale. Two codes of 4 bits share a byte, the first in its low
/// half.
struct CodedMatrix {
  /// So that a group's sum of products fits i32.
  static constexpr int64_t longest_group = 1 << 16;

  /// Throws Error unless the shapes fit each other.
  CodedMatrix(const TensorType& codes, const TensorType& scales,
              const std::optional<TensorType>& zeros, int64_t code_bits);

  int64_t bits, rows, depth, groups;

  int64_t group() const { return depth / groups; }
  int64_t row_bytes() const { return depth * bits / 8; }
  int usual_zero() const { return 1 << (bits - 1); }
  int code_at(const std::uint8_t* row, int64_t k) const {
    return bits == 8 ? row[k] : row[k / 2] >> (k % 2 * 4) & 15;
  }
};

/// A group of activations is rounded in steps of 1/127 of its greatest size, or of this.
inline constexpr float least_group_size = 0x1p-100F;

/// `matmul_quantized` of (x [..., K], codes, scales, optional zeros), giving x·wᵀ.
class MatmulQuantizedOp final : public Op {
 public:
  MatmulQuantizedOp(InputTypes inputs, const Attributes& attributes);

  const CodedMatrix& weights() const { return weights_; }
  int64_t rows() const { return rows_; }
  /// Whether each group of x is rounded to int8.
  bool rounds_x() const { return rounds_x_; }

  bool is_composite() const override { return true; }
  int64_t flops() const override { return in_floats_->flops(); }
  Arithmetic arithmetic() const override { return Arithmetic::int8; }
  void reference(ReferenceCall& call) const override;
  double reference_scratch(int threads) const override;

 private:
  CodedMatrix weights_;
  int64_t rows_ = 0;
  bool rounds_x_;
  OpPtr in_floats_;
};

/// `lookup_quantized` of (codes, scales, indices), giving those rows in f32.
class LookupQuantizedOp final : public Op {
 public:
  LookupQuantizedOp(InputTypes inputs, const Attributes& attributes);

  const CodedMatrix& weights() const { return weights_; }

  bool is_composite() const override { return true; }
  int64_t flops() const override { return parts_.flops(); }
  void reference(ReferenceCall& call) const override { parts_.reference(call); }
  double reference_scratch(int threads) const override { return parts_.reference_scratch(threads); }

 private:
  CodedMatrix weights_;
  CompositeOp parts_;
};

class DequantizeFp8Op final : public Op {
 public:
  DequantizeFp8Op(InputTypes inputs, const Attributes& attributes);

  Fp8 format() const { return format_; }

  bool is_composite() const override { return true; }
  int64_t flops() const override { return 0; }
  void reference(ReferenceCall& call) const override { parts_.reference(call); }
  double reference_scratch(int threads) const override { return parts_.reference_scratch(threads); }

 private:
  Fp8 format_;
  CompositeOp parts_;
};

Fp8 fp8_attribute(const Attributes& attributes);

/// Throws unless the first two are bytes, each zero has its tensor's type, and the result can be
/// had.
void check_integer_product(const InputTypes& inputs, DType result);

}  // namespace kingpost
