#include "onnx/operators/products.h"

#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

Value scaled_by(const Value& x, double factor) { return factor == 1 ? x : x * factor; }

Value scaled_product(const NodeCall& call) {
  const MatmulOptions options{.transpose_a = call.flag("transA") && call.rank(0) > 1,
                              .transpose_b = call.flag("transB") && call.rank(1) > 1};
  return scaled_by(matmul(call[0], call[1], options), call.real("alpha", 1));
}

Value gemm(NodeCall& call) {
  require_rank(call[0], 2, 2);
  require_rank(call[1], 2, 2);
  const double beta = call.real("beta", 1);
  return call.has(2) && beta != 0 ? scaled_product(call) + scaled_by(call[2], beta)
                                  : scaled_product(call);
}

Translator convolution(std::string_view signature, std::string_view op) {
  return {signature, [op](NodeCall& call) {
            return call.graph().apply(op, call.inputs(), call.attributes());
          }};
}

}  // namespace

Value product_of(const Value& a, const Value& b) {
  if (is_float(dtype_of(a))) return matmul(a, b);
  if (rank_of(b) == 1) return squeeze(product_of(a, expand_dims(b, 1)), -1);
  if (rank_of(a) == 1) return squeeze(product_of(expand_dims(a, 0), b), -2);
  if (size_of(a, -1) != size_of(b, -2)) {
    reject("{} and {} cannot be multiplied", to_string(shape_of(a)), to_string(shape_of(b)));
  }
  return as_type(sum(expand_dims(a, -1) * expand_dims(b, -3), -2), dtype_of(a));
}

Translators product_translators() {
  return {
      {"MatMul(A, B)", [](NodeCall& call) { return product_of(call[0], call[1]); }},
      {"Gemm(A, B, C?; alpha, beta, transA, transB)", gemm},
      {"com.microsoft.FusedMatMul(A, B; alpha, transA, transB, transBatchA=0, transBatchB=0)",
       scaled_product},
      {"Einsum(Inputs, ...; equation)",
       [](NodeCall& call) { return einsum(call.word("equation"), call.inputs()); }},
      convolution("Conv(X, W, B?; auto_pad, dilations, group, kernel_shape, pads, strides)",
                  "conv"),
      convolution("ConvTranspose(X, W, B?; auto_pad, dilations, group, kernel_shape, "
                  "output_padding, output_shape, pads, strides)",
                  "conv_transpose"),
  };
}

}  // namespace kingpost::onnx
