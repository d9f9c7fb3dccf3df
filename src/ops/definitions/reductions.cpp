#include <cmath>
#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/definition.h"
#include "ops/primitives/reduce.h"

namespace kingpost {
namespace {

/// Null where nothing is combined.
OpPtr make_reduce(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  const OpPtr op = make_as<ReduceOp>(name, std::move(inputs), attributes);
  return dynamic_cast<const ReduceOp&>(*op).line_length() > 1 && op->flops() > 0 ? op : nullptr;
}

Value reduce_nothing(const OpCall& call) {
  const ReduceOp op(call.name, {call[0].type()}, call.attributes);
  const auto& [dtype, shape] = op.outputs().front();
  if (op.line_length() == 1) return reshape(as_type(call[0], dtype), shape);
  return full(call.graph, shape, identity_of(op.reduction()), dtype);
}

OpPtr make_cumulative(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  if (!attributes.contains("axis")) return nullptr;
  return make_as<CumulativeOp>(name, std::move(inputs), attributes);
}

Value accumulate_flattened(const OpCall& call) {
  Attributes attributes = call.attributes;
  attributes["axis"] = int64_t{0};
  return apply_op(call.name, {flatten(call[0])}, attributes);
}

/// The axes that a call reduces over. Reductions along them keep their dimensions until `finish`.
class ReducedAxes {
 public:
  explicit ReducedAxes(const OpCall& call) : list_(call.list("axis")) {
    const Dims shape = call.shape();
    const Dims named = named_axes(list_, shape);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      line_shape_.push_back(named[axis] != 0 ? shape[axis] : 1);
      if (named[axis] == 0 || call.flag("keepdims")) {
        result_.push_back(named[axis] != 0 ? 1 : shape[axis]);
      }
    }
  }

  /// The input's shape, with 1 for the other axes.
  const Dims& line_shape() const { return line_shape_; }
  int64_t length() const { return element_count(line_shape_); }

  Value reduce(std::string_view name, const Value& x) const {
    return apply_op(name, {x}, {{"axis", list_}, {"keepdims", true}});
  }
  /// In f32.
  Value mean(const Value& x) const {
    const Value real = is_float(x.type().dtype) ? x : copy(x, DType::f32);
    return apply_op("sum", {real},
                    {{"axis", list_}, {"keepdims", true}, {"dtype", std::string("f32")}}) /
           length();
  }
  Value finish(const Value& x) const { return reshape(x, result_); }

 private:
  std::vector<int64_t> list_;
  Dims line_shape_, result_;
};

Value mean_along(const OpCall& call) {
  const ReducedAxes axes(call);
  return axes.finish(
      as_type(axes.mean(call[0]), is_float(call.dtype()) ? call.dtype() : DType::f32));
}

Value variance_along(const OpCall& call) {
  const ReducedAxes axes(call);
  const Value deviation = call[0] - axes.mean(call[0]);
  const double freedom = std::max(static_cast<double>(axes.length()) - call.real("ddof"), 0.0);
  return axes.finish(axes.reduce("sum", deviation * deviation) / freedom);
}

Value logsumexp_along(const OpCall& call) {
  const ReducedAxes axes(call);
  if (axes.length() == 0) return axes.finish(log(axes.reduce("sum", call[0])));
  // An infinite shift would give NaN.
  constexpr double largest = std::numeric_limits<float>::max();
  const Value shift = clip(axes.reduce("max", call[0]), -largest, largest);
  return axes.finish(log(axes.reduce("sum", exp(call[0] - shift))) + shift);
}

Value norm_along(const OpCall& call) {
  const ReducedAxes axes(call);
  const Value& x = call[0];
  const double order = to_real(call.number("ord"));
  if (std::isinf(order)) return axes.finish(axes.reduce(order > 0 ? "max" : "min", abs(x)));
  if (order == 0) return axes.finish(axes.reduce("sum", copy(not_equal(x, 0), DType::f32)));
  if (order == 1) return axes.finish(axes.reduce("sum", abs(x)));
  if (order == 2) return axes.finish(sqrt(axes.reduce("sum", x * x)));
  return axes.finish(power(axes.reduce("sum", power(abs(x), order)), 1 / order));
}

/// The least of the places that hold the extreme, or a NaN.
Value place_of_extreme(const OpCall& call) {
  const ReducedAxes axes(call);
  const Value& x = call[0];
  const Value extreme = axes.reduce(call.name == "argmax" ? "max" : "min", x);
  const DType dtype = axes.length() < 1 << 22 ? DType::f32 : DType::i64;
  const Value places = reshape(arange(call.graph, 0, axes.length(), 1, dtype), axes.line_shape());
  Value found = where(equal(x, extreme), places, axes.length());
  if (is_float(call.dtype())) found = where(equal(x, x), found, places);
  return axes.finish(as_type(axes.reduce("min", found), DType::i64));
}

Value any_or_all(const OpCall& call) {
  const ReducedAxes axes(call);
  const Value truths = as_type(call[0], DType::boolean);
  const bool is_any = call.name == "any";
  if (axes.length() == 0) {
    return axes.finish(copy(axes.reduce(is_any ? "sum" : "prod", truths), DType::boolean));
  }
  return axes.finish(axes.reduce(is_any ? "max" : "min", truths));
}

}  // namespace

std::vector<Definition> reduction_definitions() {
  return {
      {.description = {.signature = "sum(x:any; axis=[], keepdims=false, dtype:dtype?)",
                       .summary = "The sum. That of integers or bool is i64",
                       .samples =
                           "x[M,N]; axis=-1 | x[M,K,N]; axis=1, keepdims=true | x[M,K,N]; "
                           "axis=[0,2] | x[M,N] | x:i32[M,N]~-99..99; axis=0 | x:bool[M,N]; axis=1",
                       .torch = "torch.sum(x, dim=dims(x, axis), keepdim=keepdims, dtype=dtype)",
                       .onnx = "ReduceSum(x, axis; keepdims=keepdims)"},
       .make = make_reduce,
       .decompose = reduce_nothing},
      {.description = {.signature = "prod(x:any; axis=[], keepdims=false, dtype:dtype?)",
                       .summary = "The product, typed as the sum is",
                       .samples = "x[M,N]~0.95..1.05; axis=-1 | x[M,K,N]~0.95..1.05; axis=1 | "
                                  "x:i8[7,N]~-3..4; axis=0",
                       .torch = "product(x, dims(x, axis), keepdims, dtype)",
                       .onnx = "ReduceProd(x, axis; keepdims=keepdims)"},
       .make = make_reduce,
       .decompose = reduce_nothing},
      {.description = {.signature = "max(x:any; axis=[], keepdims=false)",
                       .summary = "The greatest, or NaN if there is one",
                       .samples = "x[M,N]; axis=-1 | x[M,K,N]; axis=1, keepdims=true | x[M,K,N]; "
                                  "axis=[0,2] | x[M,N] | x:i32[M,N]~-99..99; axis=0",
                       .torch = "torch.amax(x, dim=dims(x, axis), keepdim=keepdims)",
                       .onnx = "ReduceMax(x, axis; keepdims=keepdims)"},
       .make = make_reduce,
       .decompose = reduce_nothing},
      {.description = {.signature = "min(x:any; axis=[], keepdims=false)",
                       .summary = "The least, or NaN if there is one",
                       .samples = "x[M,N]; axis=-1 | x[M,K,N]; axis=1, keepdims=true | x[M,K,N]; "
                                  "axis=[0,2] | x[M,N] | x:i32[M,N]~-99..99; axis=0",
                       .torch = "torch.amin(x, dim=dims(x, axis), keepdim=keepdims)",
                       .onnx = "ReduceMin(x, axis; keepdims=keepdims)"},
       .make = make_reduce,
       .decompose = reduce_nothing},
      {.description =
           {.signature = "mean(x:any; axis=[], keepdims=false)",
            .summary = "The mean",
            .samples =
                "x[M,N]; axis=-1 | x[M,K,N]; axis=1, keepdims=true | x[M,K,N]; axis=[0,2] | x[M,N]",
            .torch = "torch.mean(real(x), dims(x, axis), keepdims)",
            .onnx = "ReduceMean(x, axis; keepdims=keepdims)"},
       .decompose = mean_along},
      {.description =
           {.signature = "var(x:any; axis=[], keepdims=false, ddof=0.0)",
            .summary = "The variance, which divides by n − ddof",
            .samples =
                "x[M,N]; axis=-1 | x[M,K,N]; axis=1, keepdims=true | x[M,K,N]; axis=[0,2] | x[M,N]",
            .torch = "torch.var(real(x), dims(x, axis), keepdim=keepdims, correction=ddof)"},
       .decompose = variance_along,
       .in_f32 = true},
      {.description =
           {.signature = "std(x:any; axis=[], keepdims=false, ddof=0.0)",
            .summary = "The root of the variance",
            .samples =
                "x[M,N]; axis=-1 | x[M,K,N]; axis=1, keepdims=true | x[M,K,N]; axis=[0,2] | x[M,N]",
            .torch = "torch.std(real(x), dims(x, axis), keepdim=keepdims, correction=ddof)"},
       .decompose = [](const OpCall& call) { return sqrt(variance_along(call)); },
       .in_f32 = true},
      {.description =
           {.signature = "logsumexp(x:any; axis=[], keepdims=false)",
            .summary = "log Σ eˣ, without overflow",
            .samples =
                "x[M,N]; axis=-1 | x[M,K,N]; axis=1, keepdims=true | x[M,K,N]; axis=[0,2] | x[M,N]",
            .torch = "torch.logsumexp(x, dim=dims(x, axis), keepdim=keepdims)",
            .onnx = "ReduceLogSumExp(x, axis; keepdims=keepdims)"},
       .decompose = logsumexp_along,
       .in_f32 = true},
      {.description =
           {.signature = "norm(x; ord:number=2, axis=[], keepdims=false)",
            .summary = "The vector norm (Σ abs(x)^ord)^(1/ord). `ord` may be 0, inf or −inf",
            .samples = "; axis=-1 | ; ord=1, axis=0 | ; ord=inf | ; ord=3, axis=1, keepdims=true",
            .torch = "torch.linalg.vector_norm(x, dim=dims(x, axis), keepdim=keepdims, ord=ord)"},
       .decompose = norm_along,
       .in_f32 = true},
  };
}

std::vector<Definition> search_and_scan_definitions() {
  return {
      {.description =
           {.signature = "argmax(x:any; axis:int?, keepdims=false)",
            .summary = "The i64 place of the first greatest element, or of the first NaN",
            .samples =
                "; axis=-1 | x[M,K,N]; axis=1, keepdims=true | x[M,N] | x:i32[M,N]~-99..99; axis=0",
            .torch = "torch.argmax(x, axis, keepdims)",
            .onnx = "ArgMax"},
       .make = make_as<ArgReduceOp>,
       .decompose = place_of_extreme},
      {.description = {.signature = "argmin(x:any; axis:int?, keepdims=false)",
                       .summary = "The i64 place of the first least element, or of the first NaN",
                       .samples = "; axis=-1 | x:i32[M,N]~-99..99; axis=0",
                       .torch = "torch.argmin(x, axis, keepdims)",
                       .onnx = "ArgMin"},
       .make = make_as<ArgReduceOp>,
       .decompose = place_of_extreme},
      {.description = {.signature = "any(x:any; axis=[], keepdims=false)",
                       .summary = "Whether some element is not 0",
                       .samples = "x:bool[M,3]; axis=-1 | x:i32[3,N]~-1..2; axis=0",
                       .torch = "torch.any(x, dim=dims(x, axis), keepdim=keepdims)"},
       .decompose = any_or_all},
      {.description = {.signature = "all(x:any; axis=[], keepdims=false)",
                       .summary = "Whether no element is 0",
                       .samples = "x:bool[M,3]; axis=-1 | x:i32[3,N]~-1..2; axis=0",
                       .torch = "torch.all(x, dim=dims(x, axis), keepdim=keepdims)"},
       .decompose = any_or_all},
      {.description =
           {.signature = "cumsum(x:any; axis:int?, dtype:dtype?)",
            .summary = "The sum up to each element. With no axis, x is flattened",
            .samples = "; axis=-1 | x[M,K,N]; axis=1 | x[M,N] | x:i32[M,N]~-99..99; axis=0 | "
                       "x:bool[M,N]; axis=1",
            .torch = "torch.cumsum(x.flatten() if axis is None else x, axis or 0, dtype=dtype)",
            .onnx = "CumSum(x, axis)"},
       .make = make_cumulative,
       .decompose = accumulate_flattened},
      {.description =
           {.signature = "cumprod(x:any; axis:int?, dtype:dtype?)",
            .summary = "The product up to each element",
            .samples = "x[M,N]~0.95..1.05; axis=-1 | x[M,K,N]~0.95..1.05; axis=1 | "
                       "x:i8[7,N]~-3..4; axis=0",
            .torch = "torch.cumprod(x.flatten() if axis is None else x, axis or 0, dtype=dtype)"},
       .make = make_cumulative,
       .decompose = accumulate_flattened},
  };
}

}  // namespace kingpost
