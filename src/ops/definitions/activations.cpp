#include "base/error.h"
#include "ops/definition.h"
#include "ops/definitions/scalar_functions.h"

namespace kingpost {
namespace {

OpPtr make_gelu(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  const bool is_tanh = word_attribute(attributes, "approximate", {"none", "tanh"}) == 1;
  const auto make = is_tanh ? make_map<scalar::GeluTanh> : make_map<scalar::Gelu>;
  return make(name, std::move(inputs), attributes);
}

Value gated_halves(const OpCall& call) {
  const int axis = call.axis();
  const int64_t length = call.shape()[axis];
  if (length % 2 != 0) reject("axis {} has the odd size {}", axis, length);
  return part_of(call[0], axis, 0, length / 2) *
         sigmoid(part_of(call[0], axis, length / 2, length));
}

}  // namespace

std::vector<Definition> activation_definitions() {
  std::vector<Definition> all{
      {.description =
           {.signature = "gelu(x; approximate=none)",
            .summary = "x/2·(1 + erf(x/√2)). With `tanh`: x/2·(1 + tanh(√(2/π)·(x + 0.044715·x³)))",
            .samples = "x[M,N] | ; approximate=tanh",
            .torch = "F.gelu(x, approximate=approximate)",
            .onnx = "Gelu"},
       .make = make_gelu},
      {.description = {.signature = "hardtanh(x; min_val=-1.0, max_val=1.0)",
                       .summary = "clip(x, min_val, max_val)",
                       .torch = "F.hardtanh(x, min_val, max_val)"},
       .decompose =
           [](const OpCall& call) {
             return clip(call[0], call.real("min_val"), call.real("max_val"));
           }},
      {.description = {.signature = "relu6(x)",
                       .summary = "clip(x, 0, 6)",
                       .samples = "x[M,N]~-4..9",
                       .torch = "F.relu6(x)"},
       .decompose = [](const OpCall& call) { return clip(call[0], 0, 6); }},
      {.description = {.signature = "selu(x)",
                       .summary = "1.0507·elu(x, 1.6733)",
                       .torch = "F.selu(x)",
                       .onnx = "Selu"},
       .decompose =
           [](const OpCall& call) { return elu(call[0], 1.6732632423543772) * 1.0507009873554805; },
       .in_f32 = true},
      {.description = {.signature = "celu(x; alpha=1.0)",
                       .summary = "x, or alpha·(exp(x / alpha) − 1) below 0",
                       .samples = "x[M,N] | ; alpha=0.3",
                       .torch = "F.celu(x, alpha)",
                       .onnx = "Celu"},
       .decompose =
           [](const OpCall& call) {
             return where(less(call[0], 0),
                          expm1(call[0] / call.real("alpha")) * call.real("alpha"), call[0]);
           },
       .in_f32 = true},
      {.description = {.signature = "prelu(x, slope)",
                       .summary = "x, or slope·x below 0. The slope broadcasts",
                       .samples = "x[M,N] slope[N]",
                       .torch = "torch.where(x < 0, slope * x, x)",
                       .onnx = "PRelu"},
       .decompose =
           [](const OpCall& call) { return where(less(call[0], 0), call[0] * call[1], call[0]); },
       .in_f32 = true},
      {.description = {.signature = "softsign(x)",
                       .summary = "x / (1 + abs(x))",
                       .torch = "F.softsign(x)",
                       .onnx = "Softsign"},
       .decompose = [](const OpCall& call) { return call[0] / (1 + abs(call[0])); },
       .in_f32 = true},
      {.description = {.signature = "log_sigmoid(x)",
                       .summary = "log(sigmoid(x))",
                       .torch = "F.logsigmoid(x)"},
       .decompose = [](const OpCall& call) { return softplus(call[0], -1); }},
      {.description = {.signature = "tanhshrink(x)",
                       .summary = "x − tanh(x)",
                       .torch = "F.tanhshrink(x)"},
       .decompose = [](const OpCall& call) { return call[0] - tanh(call[0]); },
       .in_f32 = true},
      {.description = {.signature = "softshrink(x; lambd=0.5)",
                       .summary = "x, moved towards 0 by up to lambd",
                       .torch = "F.softshrink(x, lambd)"},
       .decompose =
           [](const OpCall& call) {
             return call[0] - clip(call[0], -call.real("lambd"), call.real("lambd"));
           },
       .in_f32 = true},
      {.description = {.signature = "hardshrink(x; lambd=0.5)",
                       .summary = "x, or 0 where its size is at most lambd",
                       .torch = "F.hardshrink(x, lambd)"},
       .decompose =
           [](const OpCall& call) {
             return where(less_equal(abs(call[0]), call.real("lambd")), 0, call[0]);
           }},
      {.description = {.signature = "threshold(x; threshold:real, value:real)",
                       .summary = "x, or the value where x is at most the threshold",
                       .samples = "; threshold=0.25, value=-2",
                       .torch = "F.threshold(x, threshold, value)"},
       .decompose =
           [](const OpCall& call) {
             return where(less_equal(call[0], call.real("threshold")), call.real("value"), call[0]);
           }},
      {.description = {.signature = "glu(x; axis=-1)",
                       .summary = "The first half along the axis, times the sigmoid of the second",
                       .samples = "x[M,2,N]; axis=1",
                       .torch = "F.glu(x, axis)"},
       .decompose = gated_halves,
       .in_f32 = true},
  };
  add_functions(scalar::Activations(), all);
  return all;
}

}  // namespace kingpost
