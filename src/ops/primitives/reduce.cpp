#include "ops/primitives/reduce.h"

#include <array>
#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/arguments.h"

namespace kingpost {
namespace {

/// In the order of `Reduction`.
constexpr auto reduction_names = std::to_array<std::string_view>({"sum", "prod", "max", "min"});

bool is_extremum(std::string_view name) { return name == "max" || name == "min"; }

DType total_type(DType dtype, const Attributes& attributes) {
  if (is_float(dtype)) return dtype_attribute(attributes).value_or(dtype);
  if (any_dtype_attribute(attributes).value_or(DType::i64) != DType::i64) {
    reject("for integers or bool the result is i64; convert x or the result with copy");
  }
  return DType::i64;
}

/// A few f64 for each element of a line.
double line_scratch(int64_t length, int threads) {
  return 48 * static_cast<double>(length) * threads;
}

}  // namespace

std::string_view reduction_name(Reduction reduction) {
  return reduction_names.at(static_cast<std::size_t>(reduction));
}

AlongAxesOp::AlongAxesOp(std::string_view name, InputTypes inputs, const Attributes& attributes,
                         DType dtype, bool has_identity)
    : Op(name, std::move(inputs), attributes),
      axes_(named_axes(integers_attribute(attributes, "axis"), input(0).shape)),
      reduced_shape_(input(0).shape) {
  Dims remaining;
  for (int axis = 0; axis < axes_.rank(); ++axis) {
    if (axes_[axis] == 0) {
      remaining.push_back(reduced_shape_[axis]);
    } else {
      line_length_ *= std::exchange(reduced_shape_[axis], 1);
    }
  }
  if (line_length_ == 0 && !has_identity) reject("there are no elements to choose from");
  add_output({dtype, bool_attribute(attributes, "keepdims").value() ? reduced_shape_ : remaining});
}

int64_t AlongAxesOp::flops() const { return element_count(input(0).shape); }

double AlongAxesOp::reference_scratch(int threads) const {
  return line_scratch(line_length_, element_count(reduced_shape_) > 1 ? threads : 1);
}

ReduceOp::ReduceOp(std::string_view name, const InputTypes& inputs, const Attributes& attributes)
    : AlongAxesOp(name, inputs, attributes,
                  is_extremum(name) ? inputs[0].value().dtype
                                    : total_type(inputs[0].value().dtype, attributes),
                  !is_extremum(name)),
      reduction_(static_cast<Reduction>(std::ranges::find(reduction_names, name) -
                                        reduction_names.begin())) {}

AxisLines::AxisLines(const Dims& shape, int axis)
    : outer(element_count(slice(shape, 0, axis))),
      length(shape[axis]),
      inner(element_count(slice(shape, axis + 1, shape.rank()))) {}

CumulativeOp::CumulativeOp(std::string_view name, InputTypes inputs, const Attributes& attributes)
    : Op(name, std::move(inputs), attributes),
      axis_(checked_axis(int_attribute(attributes, "axis").value(), input(0).shape)) {
  add_output({total_type(input(0).dtype, attributes), input(0).shape});
}

int64_t CumulativeOp::flops() const { return element_count(input(0).shape); }

double CumulativeOp::reference_scratch(int threads) const {
  return line_scratch(outputs()[0].shape[axis_], threads);
}

TopKOp::TopKOp(InputTypes inputs, const Attributes& attributes)
    : Op("top_k", std::move(inputs), attributes),
      axis_(checked_axis(int_attribute(attributes, "axis").value(), input(0).shape)),
      largest_(bool_attribute(attributes, "largest").value()) {
  Dims shape = input(0).shape;
  const int64_t k = int_attribute(attributes, "k").value();
  if (k < 0 || k > shape[axis_]) reject("k must be from 0 to {}, not {}", shape[axis_], k);
  shape[axis_] = k;
  add_output({input(0).dtype, shape});
  add_output({DType::i64, shape});
}

int64_t TopKOp::flops() const { return element_count(input(0).shape); }

double TopKOp::reference_scratch(int threads) const {
  return line_scratch(input(0).shape[axis_], threads);
}

}  // namespace kingpost
