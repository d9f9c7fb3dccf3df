#include <limits>
#include <numbers>
#include "base/dtype.h"
#include "ops/definition.h"
#include "ops/definitions/scalar_functions.h"

namespace kingpost {
namespace {

OpPtr make_copy(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  Attributes typed = attributes;
  typed.emplace("dtype", std::string(dtype_name(inputs[0].value().dtype)));
  return make_map<scalar::Copy>(name, std::move(inputs), typed);
}

OpPtr make_clip(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  const auto make = inputs[1] && inputs[2] ? make_map<scalar::Clip>
                    : inputs[1]            ? make_map<scalar::Maximum>
                    : inputs[2]            ? make_map<scalar::Minimum>
                                           : make_map<scalar::Copy>;
  return make(name, std::move(inputs), attributes);
}

Value as_bool(const Value& x) { return as_type(x, DType::boolean); }

constexpr double without_end = std::numeric_limits<double>::infinity();

}  // namespace

std::vector<Definition> elementwise_definitions() {
  std::vector<Definition> all{
      {.description = {.signature = "copy(x:any; dtype:dtype?)",
                       .summary = "x, converted. A float becomes an integer by rounding towards "
                                  "zero, and bool if it is not 0",
                       .samples = "x[M,N] | x[M,N]~-99..99; dtype=i32 | x:i64[M,N]~-999..999; "
                                  "dtype=i8 | x:u8[M,N]~0..256; dtype=f16 | x:i8[M,N]~-1..2; "
                                  "dtype=bool | x:bool[M,N]; dtype=i64",
                       .torch = "x.to(dtype or x.dtype, copy=True)"},
       .make = make_copy},
      {.description = {.signature = "clip(x:any, min:any?, max:any?)",
                       .summary = "x, kept from min to max",
                       .samples = "x[M,N] min[]~-1..0 max[N]~0..1 | x[M,N] max[M,1] | "
                                  "x:i32[M,N]~-9..9 min:i32[]~-3..0",
                       .torch = "torch.clamp(x, min, max)"},
       .make = make_clip},
      {.description = {.signature = "square(x:any)", .summary = "x²", .torch = "x.square()"},
       .decompose = [](const OpCall& call) { return call[0] * call[0]; }},
      {.description = {.signature = "reciprocal(x:any)",
                       .summary = "1 / x",
                       .samples = "x[M,N]~0.1..8",
                       .torch = "x.reciprocal()",
                       .onnx = "Reciprocal"},
       .decompose = [](const OpCall& call) { return 1 / call[0]; }},
      {.description = {.signature = "exp2(x:any)", .summary = "2ˣ", .torch = "x.exp2()"},
       .decompose = [](const OpCall& call) { return power(2, call[0]); },
       .in_f32 = true},
      {.description = {.signature = "log10(x:any)",
                       .summary = "The logarithm to base 10",
                       .samples = "x[M,N]~0.05..8",
                       .torch = "x.log10()"},
       .decompose = [](const OpCall& call) { return log(call[0]) / std::numbers::ln10; },
       .in_f32 = true},
      {.description = {.signature = "greater(a:any, b:any)",
                       .summary = "a > b",
                       .torch = "torch.gt(a, b)",
                       .onnx = "Greater"},
       .decompose = [](const OpCall& call) { return less(call[1], call[0]); }},
      {.description = {.signature = "greater_equal(a:any, b:any)",
                       .summary = "a >= b",
                       .torch = "torch.ge(a, b)",
                       .onnx = "GreaterOrEqual"},
       .decompose = [](const OpCall& call) { return less_equal(call[1], call[0]); }},
      {.description = {.signature = "isnan(x:any)",
                       .summary = "Whether x is NaN",
                       .torch = "x.isnan()",
                       .onnx = "IsNaN"},
       .decompose =
           [](const OpCall& call) { return logical_not(less_equal(call[0], without_end)); }},
      {.description = {.signature = "isinf(x:any)",
                       .summary = "Whether x is an infinity",
                       .samples = "x:f16[M,N]~-1e5..1e5 | x[M,N]",
                       .torch = "x.isinf()",
                       .onnx = "IsInf"},
       .decompose = [](const OpCall& call) { return equal(abs(call[0]), without_end); }},
      {.description = {.signature = "isfinite(x:any)",
                       .summary = "Whether x is neither NaN nor an infinity",
                       .samples = "x:f16[M,N]~-1e5..1e5 | x[M,N]",
                       .torch = "x.isfinite()"},
       .decompose = [](const OpCall& call) { return less(abs(call[0]), without_end); }},
      {.description = {.signature = "logical_not(x:any)",
                       .summary = "Whether x is 0",
                       .samples = "x:bool[M,N] | x:i32[M,N]~-1..2",
                       .torch = "x.logical_not()",
                       .onnx = "Not"},
       .decompose = [](const OpCall& call) { return equal(call[0], false); }},
      {.description = {.signature = "logical_and(a:any, b:any)",
                       .summary = "Whether neither is 0",
                       .samples = "a:bool[M,N] b:bool[M,N] | a:i32[M,N]~-1..2 b:bool[N]",
                       .torch = "torch.logical_and(a, b)",
                       .onnx = "And"},
       .decompose =
           [](const OpCall& call) { return bitwise_and(as_bool(call[0]), as_bool(call[1])); }},
      {.description = {.signature = "logical_or(a:any, b:any)",
                       .summary = "Whether either is not 0",
                       .samples = "a:bool[M,N] b:bool[M,N] | a:i32[M,N]~-1..2 b:bool[N]",
                       .torch = "torch.logical_or(a, b)",
                       .onnx = "Or"},
       .decompose =
           [](const OpCall& call) { return bitwise_or(as_bool(call[0]), as_bool(call[1])); }},
      {.description = {.signature = "logical_xor(a:any, b:any)",
                       .summary = "Whether just one is 0",
                       .samples = "a:bool[M,N] b:bool[M,N] | a:i32[M,N]~-1..2 b:bool[N]",
                       .torch = "torch.logical_xor(a, b)",
                       .onnx = "Xor"},
       .decompose =
           [](const OpCall& call) { return bitwise_xor(as_bool(call[0]), as_bool(call[1])); }},
      {.description = {.signature = "bitwise_not(x:any)",
                       .summary = "Every bit of an integer or bool flipped",
                       .samples = "x:i32[M,N]~-999..999 | x:bool[M,N]",
                       .torch = "~x",
                       .onnx = "BitwiseNot"},
       .decompose =
           [](const OpCall& call) {
             return bitwise_xor(call[0], full(call.graph, {}, -1, call.dtype()));
           }},
  };
  add_functions(scalar::Transcendental(), all);
  add_functions(scalar::Arithmetic(), all);
  return all;
}

}  // namespace kingpost
