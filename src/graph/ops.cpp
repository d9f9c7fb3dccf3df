// The functions of kingpost/ops.h that are not inline.
#include "kingpost/ops.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/generated.h"
#include "ops/arguments.h"
#include "ops/definition.h"

namespace kingpost {
namespace {

/// The type of a number that stands for an index, a position or a condition.
std::optional<DType> demanded_type(std::string_view op, std::size_t place, const Scalar& scalar) {
  using Kind = InputRule::Kind;
  const std::vector<InputRule>& rules = operator_named(op).signature.inputs;
  const Kind kind = place < rules.size() ? rules[place].kind : Kind::any;
  if (std::holds_alternative<bool>(scalar.value) && (kind == Kind::boolean || kind == Kind::mask)) {
    return DType::boolean;
  }
  const auto* whole = std::get_if<int64_t>(&scalar.value);
  if (whole == nullptr || (kind != Kind::index && kind != Kind::i32)) return std::nullopt;
  return kind == Kind::i32 && wrapped(*whole, DType::i32) == *whole ? DType::i32 : DType::i64;
}

/// The constant that a number stands for beside `other`. Against integers that have no dimensions
/// it would have a say in the result's type, so there it takes theirs.
Value literal_beside(const Scalar& scalar, const Value& other, std::optional<DType> demanded) {
  const Number number = number_attribute({{"a number", scalar.value}}, "a number").value();
  const bool is_real = std::holds_alternative<double>(number);
  const bool is_bool = std::holds_alternative<bool>(scalar.value);
  const auto [beside, shape] = other.type();
  DType dtype = is_real || is_float(beside) ? DType::f32 : is_bool ? DType::boolean : DType::i64;
  if (is_integer(beside) && !is_real && shape.rank() == 0 &&
      wrapped(to_whole(number), beside) == to_whole(number)) {
    dtype = beside;
  }
  const std::string name = std::visit([](auto held) { return fmt::format("{}", held); }, number);
  return other.graph().constant(
      name, std::make_shared<Progression>(TensorType{demanded.value_or(dtype), {}}, number));
}

/// Whether a number, which is f32, would alone make the result wider than this tensor.
bool is_widened_by_number(const Value& tensor, const std::vector<ValueOrNumber>& inputs) {
  const TensorType type = tensor.type();
  const auto is_number = [](const ValueOrNumber& each) { return each.number.has_value(); };
  const auto is_other_float = [&](const ValueOrNumber& each) {
    return each.value && is_float(each.value.type().dtype) && each.value.type().dtype != type.dtype;
  };
  return is_float(type.dtype) && type.dtype != DType::f32 && type.shape.rank() == 0 &&
         std::ranges::any_of(inputs, is_number) && std::ranges::none_of(inputs, is_other_float);
}

Attributes pool_attributes(const PoolOptions& options) {
  return {{"kernel_shape", options.kernel_shape},
          {"strides", options.strides},
          {"pads", options.pads},
          {"dilations", options.dilations},
          {"ceil_mode", options.ceil_mode},
          {"auto_pad", options.auto_pad}};
}

}  // namespace

std::vector<Value> apply_op_all(std::string_view op, const std::vector<ValueOrNumber>& inputs,
                                const Attributes& attributes) {
  // A condition says nothing of the numbers' type, so it comes last.
  Value tensor;
  for (const ValueOrNumber& input : inputs) {
    if (input.value && (!tensor || tensor.type().dtype == DType::boolean)) tensor = input.value;
  }
  if (!tensor) reject("{}: the first input is an empty Value", op);
  std::vector<Value> values;
  values.reserve(inputs.size());
  for (const ValueOrNumber& input : inputs) {
    values.push_back(input.number ? literal_beside(*input.number, tensor,
                                                   demanded_type(op, values.size(), *input.number))
                                  : input.value);
  }
  std::vector<Value> results = tensor.graph().apply(op, values, attributes);
  if (!is_widened_by_number(tensor, inputs) || attributes.contains("dtype")) return results;
  for (Value& result : results) {
    if (result.type().dtype == DType::f32) result = copy(result, tensor.type().dtype);
  }
  return results;
}

Value apply_op(std::string_view op, const std::vector<ValueOrNumber>& inputs,
               const Attributes& attributes) {
  return apply_op_all(op, inputs, attributes).front();
}

Attributes with_dtype(std::optional<DType> dtype, Attributes attributes) {
  if (dtype) attributes["dtype"] = std::string(dtype_name(*dtype));
  return attributes;
}

Attributes with_axis(std::optional<int64_t> axis, Attributes attributes) {
  if (axis) attributes["axis"] = *axis;
  return attributes;
}

Value conv(const Value& x, const Value& w, const Value& bias, const ConvOptions& options) {
  return apply_op("conv", {x, w, bias},
                  {{"strides", options.strides},
                   {"pads", options.pads},
                   {"dilations", options.dilations},
                   {"group", options.group},
                   {"auto_pad", options.auto_pad}});
}

Value conv_transpose(const Value& x, const Value& w, const Value& bias,
                     const ConvTransposeOptions& options) {
  return apply_op("conv_transpose", {x, w, bias},
                  {{"strides", options.strides},
                   {"pads", options.pads},
                   {"dilations", options.dilations},
                   {"group", options.group},
                   {"output_padding", options.output_padding},
                   {"output_shape", options.output_shape},
                   {"auto_pad", options.auto_pad}});
}

Value max_pool(const Value& x, const PoolOptions& options) {
  return apply_op("max_pool", {x}, pool_attributes(options));
}

Value average_pool(const Value& x, const PoolOptions& options) {
  Attributes attributes = pool_attributes(options);
  attributes["count_include_pad"] = options.count_include_pad;
  return apply_op("average_pool", {x}, attributes);
}

Value resize(const Value& x, const std::vector<int64_t>& sizes, const ResizeOptions& options) {
  return apply_op("resize", {x},
                  {{"sizes", sizes},
                   {"mode", options.mode},
                   {"coordinate_transformation_mode", options.coordinate_transformation_mode},
                   {"nearest_mode", options.nearest_mode}});
}

Value matmul(const Value& a, const Value& b, const MatmulOptions& options) {
  return apply_op("matmul", {a, b},
                  with_dtype(options.dtype, {{"transpose_a", options.transpose_a},
                                             {"transpose_b", options.transpose_b},
                                             {"transpose_out", options.transpose_out}}));
}

Value attention(const Value& q, const Value& k, const Value& v, const Value& mask,
                const AttentionOptions& options) {
  Attributes attributes{{"causal", options.causal}, {"causal_offset", options.causal_offset}};
  if (options.scale) attributes["scale"] = *options.scale;
  if (options.blind_gives_nan) attributes["blind_gives_nan"] = true;
  return apply_op("attention", {q, k, v, mask, options.position}, attributes);
}

Value lookup(const Value& table, const Value& indices, std::optional<DType> dtype) {
  return apply_op("lookup", {table, indices}, with_dtype(dtype));
}

Value update(const Value& state, const Value& x, const Value& position, int64_t axis) {
  return apply_op("update", {state, x, position}, {{"axis", axis}});
}

Value rope(const Value& x, const Value& cos, const Value& sin, const RopeOptions& options) {
  return apply_op("rope", {x, cos, sin}, {{"method", options.method}, {"axis", options.axis}});
}

Value dequantize_u4(const Value& codes, const Value& scales, int64_t group) {
  return apply_op("dequantize_u4", {codes, scales}, {{"group", group}});
}

Mxfp4 quantize_mxfp4(const Value& x) {
  const std::vector<Value> outputs = apply_op_all("quantize_mxfp4", {x}, {});
  return {outputs[0], outputs[1]};
}

Value dequantize_mxfp4(const Value& codes, const Value& scales, DType dtype) {
  return apply_op("dequantize_mxfp4", {codes, scales}, with_dtype(dtype));
}

Value matmul_mxfp4(const Value& a, const Value& a_scales, const Value& b, const Value& b_scales,
                   DType dtype) {
  return apply_op("matmul_mxfp4", {a, a_scales, b, b_scales}, with_dtype(dtype));
}

Value selective_scan(const Value& delta, const Value& u, const Value& a, const Value& b,
                     const Value& c) {
  return apply_op("selective_scan", {delta, u, a, b, c});
}

AdamwResult adamw(const Value& theta, const Value& gradient, const Value& m, const Value& v,
                  const AdamwOptions& options) {
  const std::vector<Value> outputs = apply_op_all("adamw", {theta, gradient, m, v},
                                                  {{"lr", options.lr},
                                                   {"beta1", options.beta1},
                                                   {"beta2", options.beta2},
                                                   {"eps", options.eps},
                                                   {"weight_decay", options.weight_decay},
                                                   {"step", options.step}});
  return {outputs[0], outputs[1], outputs[2]};
}

}  // namespace kingpost
