#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/definition.h"
#include "ops/primitives/indexed.h"
#include "ops/primitives/reduce.h"

namespace kingpost {
namespace {

Value taken(const OpCall& call) {
  const int axis = call.axis();
  const Dims x = call.shape();
  const AxisLines lines(x, axis);
  Dims shape = slice(x, 0, axis);
  for (const int64_t size : call.shape(1)) shape.push_back(size);
  for (const int64_t size : slice(x, axis + 1, x.rank())) shape.push_back(size);
  const Value indices = reshape(call[1], {1, element_count(call.shape(1)), 1});
  return reshape(
      take_along_axis(reshape(call[0], {lines.outer, lines.length, lines.inner}), indices, 1),
      shape);
}

/// Sums of floats are kept in f32.
DType put_type(DType x, const Attributes& attributes) {
  return is_float(x) && text_attribute(attributes, "reduce") == "add" ? DType::f32 : x;
}

/// Null if x or the values must first be converted.
OpPtr make_put(std::string_view name, InputTypes inputs, const Attributes& attributes) {
  const DType dtype = put_type(inputs[0].value().dtype, attributes);
  if (inputs[0].value().dtype != dtype || inputs[2].value().dtype != dtype) return nullptr;
  return make_as<PutOp>(name, std::move(inputs), attributes);
}

Value put_converted(const OpCall& call) {
  const DType dtype = put_type(call.dtype(), call.attributes);
  const Value x = as_type(call[0], dtype);
  return as_type(apply_op(call.name, {x, call[1], as_type(call[2], dtype)}, call.attributes),
                 call.dtype());
}

std::vector<Value> sorted_lines(const OpCall& call) {
  const auto [values, indices] =
      top_k(call[0], call.shape()[call.axis()], call.axis(), call.flag("descending"));
  return {values, indices};
}

Value one_hot_rows(const OpCall& call) {
  const Value classes = arange(call.graph, 0, call.integer("num_classes"));
  const Value chosen = take(classes, call[0]);
  return copy(equal(expand_dims(chosen, -1), classes), any_dtype_attribute(call.attributes));
}

}  // namespace

std::vector<Definition> indexing_definitions() {
  return {
      {.description =
           {.signature = "take(x:any, indices:index; axis=0)",
            .summary =
                "The slices of x along the axis that the indices name, in the indices' shape",
            .samples =
                "x[K,N] indices:i64[M]~0..K | x:i8[M,K,3]~-9..9 indices:i32[2,N]~-K..K; axis=1",
            .torch = "x[(slice(None),) * (axis % x.ndim) + (indices,)]",
            .onnx = "Gather"},
       .decompose = taken},
      {.description =
           {.signature = "take_along_axis(x:any, indices:index; axis=-1)",
            .summary = "Gathers: for each index, the element at that place along the axis. The "
                       "other axes broadcast",
            .samples =
                "x[M,K] indices:i64[M,N]~0..K | x:i64[K,N]~-9..9 indices:i32[M,1]~-K..K; axis=0",
            .torch = "torch.take_along_dim(x, indices.long() % x.shape[axis], axis)"},
       .make = make_as<TakeOp>},
      {.description = {.signature =
                           "put_along_axis(x:any, indices:index, values:any; axis=-1, reduce=none)",
                       .summary = "Scatters: x, with the values at those places. Of two for one "
                                  "place the later stays, or with `add` both are added",
                       .samples =
                           "x[M,K] indices:i64[M,N]~0..K values[M,N]; reduce=add | "
                           "x:i32[K,N]~-9..9 indices:i32[M,1]~-K..K values:i64[M,N]~-9..9; axis=0",
                       .torch = "scattered(x, indices, values, axis, reduce)"},
       .make = make_put,
       .decompose = put_converted},
      {.description = {.signature = "one_hot(indices:index; num_classes:int, dtype:dtype=f32)",
                       .summary = "A new last axis, with 1 at each index and 0 elsewhere",
                       .samples = "indices:i64[M]~0..N; num_classes=N",
                       .torch = "F.one_hot(indices.long(), num_classes).to(dtype)"},
       .decompose = one_hot_rows},
      {.description = {.signature = "top_k(x:any; k:int, axis=-1, largest=true)",
                       .summary = "The k greatest or least elements in order, and their i64 "
                                  "places. Ties keep their order, and NaN is the greatest",
                       .samples = "; k=1 | x:i32[40,N]~-9..9; k=7, axis=0, largest=false",
                       .torch = "tuple(each.narrow(axis, 0, k) for each in x.sort(dim=axis, "
                                "descending=largest, stable=True))",
                       .onnx = "TopK(x, k; axis=axis, largest=largest)"},
       .make = make_as<TopKOp>},
      {.description = {.signature = "sort(x:any; axis=-1, descending=false)",
                       .summary = "The elements in order",
                       .samples = "x[M,N] | ; axis=0, descending=true",
                       .torch = "x.sort(axis, descending).values"},
       .decompose = [](const OpCall& call) { return sorted_lines(call).front(); }},
      {.description = {.signature = "argsort(x:any; axis=-1, descending=false)",
                       .summary = "The places of the elements in order",
                       .samples = "x[M,N] | x:u8[M,N]~0..9; axis=0, descending=true",
                       .torch = "x.argsort(dim=axis, descending=descending, stable=True)"},
       .decompose = [](const OpCall& call) { return sorted_lines(call).back(); }},
  };
}

}  // namespace kingpost
