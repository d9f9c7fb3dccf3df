#include "ops/definition.h"
#include "ops/model_parts/attention.h"
#include "ops/model_parts/mxfp4.h"
#include "ops/primitives/conv_transpose.h"
#include "ops/primitives/matmul.h"

namespace kingpost {

std::vector<Definition> product_definitions() {
  return {
      {.description = {.signature = "matmul(a, b; transpose_a=false, transpose_b=false, "
                                    "transpose_out=false, dtype:dtype?)",
                       .summary = "NumPy's matrix product",
                       .samples = "a[M,K] b[K,N]"},
       .make = make_as<MatmulOp>},
      {.description =
           {.signature = "conv(x, w, bias?; strides=[], pads=[], dilations=[], group=1, "
                         "auto_pad=NOTSET, kernel_shape=[])",
            .summary = "ONNX's Conv, in 1 to 3 dimensions",
            .samples = "x[2,K,N] w[M,K,3]; pads=[1,1] | x[1,6,M,N] w[4,3,3,2] bias[4]; group=2, "
                       "strides=[2,1], pads=[1,0,1,1]",
            .torch = "convolved(x, w, bias, strides, pads, dilations, group, auto_pad)",
            .onnx = "Conv(x, w, bias; strides=strides, pads=pads, dilations=dilations, "
                    "group=group)"},
       .make = make_as<ConvOp>},
      {.description =
           {.signature = "conv_transpose(x, w, bias?; strides=[], pads=[], dilations=[], group=1, "
                         "output_padding=[], output_shape=[], auto_pad=NOTSET, kernel_shape=[])",
            .summary = "ONNX's ConvTranspose, in 1 to 3 dimensions",
            .samples = "x[2,K,N] w[K,M,3]; strides=[2]"},
       .make = make_as<ConvTransposeOp>},
      {.description =
           {.signature = "attention(q, k, v, mask:mask?, position:i32?; causal=false, "
                         "causal_offset=0, scale:real?, blind_gives_nan=false)",
            .summary = "softmax(scale·q·kᵀ + mask)·v, on tensors of [batch, heads, length, width]",
            .samples = "q[1,2,M,K] k[1,2,N,K] v[1,2,N,K] | q[2,4,M,K] k[2,2,N,K] v[2,2,N,K] "
                       "mask[2,1,M,N]"},
       .make = make_as<AttentionOp>},
      {.description = {.signature =
                           "matmul_mxfp4(a:any, a_scales:u8?, b:u8, b_scales:u8; dtype:dtype=f32)",
                       .summary = "a·bᵀ, where b is in MXFP4, and a may be",
                       .samples = "a[M,64] b:u8[N,32]~0..256 b_scales:u8[N,2]~124..128"},
       .make = make_as<MatmulMxfp4Op>},
  };
}

}  // namespace kingpost
