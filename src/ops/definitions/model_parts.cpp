#include "ops/definition.h"
#include "ops/model_parts/adamw.h"
#include "ops/model_parts/dequantize.h"
#include "ops/model_parts/lookup.h"
#include "ops/model_parts/mxfp4.h"
#include "ops/model_parts/recurrence.h"
#include "ops/model_parts/rope.h"
#include "ops/model_parts/selective_scan.h"
#include "ops/model_parts/update.h"

namespace kingpost {

std::vector<Definition> model_definitions() {
  return {
      {.description = {.signature = "rope(x, cos, sin?; method=halves, axis=-1)",
                       .summary =
                           "Turns each pair (p, q) into (p·cos − q·sin, p·sin + q·cos). The method "
                           "`halves` pairs i with i + n/2, and `neighbours` 2i with 2i + 1",
                       .samples = "x[M,16] cos[M,8] sin[M,8]"},
       .make = make_as<RopeOp>},
      {.description = {.signature = "lookup(table:any, indices:i32; dtype:dtype?)",
                       .summary = "The rows of the table that the indices name",
                       .samples = "table[K,N] indices:i32[M]~0..K",
                       .torch = "table[indices].to(dtype or table.dtype)",
                       .onnx = "Gather(table, indices)"},
       .make = make_as<LookupOp>},
      {.description = {.signature = "update(state, x, position:i32; axis=0)",
                       .summary =
                           "The state, with x written over it in place from the position on"},
       .make = make_as<UpdateOp>},
      {.description = {.signature = "selective_scan(delta, u, a, b, c)",
                       .summary = "Mamba's scan, of delta and u [channels, steps], a [channels, "
                                  "states], and b and c [states, steps]",
                       .samples = "delta[M,N]~0..0.1 u[M,N] a[M,K]~-2..0 b[K,N] c[K,N]"},
       .make = make_as<SelectiveScanOp>},
      {.description = {.signature = "lstm(x, r, h, c, bias?; reverse=false)",
                       .summary = "An LSTM's state after each step, and its last cell state",
                       .samples = "x[5,M,96] r[96,24]~-0.2..0.2 h[M,24] c[M,24] bias[96] | "
                                  "x[3,2,340] r[340,85]~-0.1..0.1 h[2,85] c[2,85]; reverse=true",
                       .torch = "recurred('lstm', x, r, h, c, bias, reverse)"},
       .make = make_as<RecurrenceOp>,
       .decompose = unrolled_recurrence,
       .in_f32 = true},
      {.description = {.signature = "gru(x, r, h, bias?; reverse=false)",
                       .summary = "A GRU's state after each step",
                       .samples = "x[5,M,72] r[72,24]~-0.2..0.2 h[M,24] bias[72] | "
                                  "x[3,2,255] r[255,85]~-0.1..0.1 h[2,85]; reverse=true",
                       .torch = "recurred('gru', x, r, h, None, bias, reverse)"},
       .make = make_as<RecurrenceOp>,
       .decompose = unrolled_recurrence,
       .in_f32 = true},
      {.description = {.signature = "rnn(x, r, h, bias?; reverse=false, nonlinearity=tanh)",
                       .summary = "The same for h = tanh(x + h·rᵀ + bias), or with `relu`",
                       .samples = "x[5,M,24] r[24,24]~-0.2..0.2 h[M,24] bias[24] | x[3,2,85] "
                                  "r[85,85]~-0.1..0.1 h[2,85]; reverse=true, nonlinearity=relu",
                       .torch = "recurred(nonlinearity, x, r, h, None, bias, reverse)"},
       .make = make_as<RecurrenceOp>,
       .decompose = unrolled_recurrence,
       .in_f32 = true},
      {.description = {.signature = "adamw(theta, gradient, m, v; lr=1e-3, beta1=0.9, beta2=0.999, "
                                    "eps=1e-8, weight_decay=1e-2, step=1)",
                       .summary = "One step of AdamW, which gives the new theta, m and v",
                       .samples = "theta[M,N] gradient[M,N] m[M,N] v[M,N]~0..1"},
       .make = make_as<AdamwOp>},
      {.description = {.signature = "dequantize_u4(codes:u8, scales; group=32)",
                       .summary = "Unsigned 4-bit codes, times one scale for each group",
                       .samples = "codes:u8[M,32]~0..256 scales[M,2]"},
       .make = make_as<DequantizeOp>},
      {.description = {.signature = "quantize_mxfp4(x)",
                       .summary = "The codes and scales of x in MXFP4",
                       .samples = "x[M,64]"},
       .make = make_as<QuantizeMxfp4Op>},
      {.description = {.signature = "dequantize_mxfp4(codes:u8, scales:u8; dtype:dtype=f32)",
                       .summary = "The values that MXFP4 codes and scales stand for",
                       .samples = "codes:u8[M,32]~0..256 scales:u8[M,2]~124..128"},
       .make = make_as<DequantizeMxfp4Op>},
  };
}

}  // namespace kingpost
