#include "suites/onnx_operators.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/shape.h"
#include "suites/values.h"

namespace kingpost {
namespace {

std::vector<OnnxOperator> onnx_operators() {
  using Input = OnnxOperator::Input;
  const Input x{{"x", "input", "data"}};
  const Input a{{"a"}};
  const Input b{{"b"}};
  const Input weights{{"w"}, true};
  const Input gain{{"scale"}, true};
  const Input bias{{"bias", "b"}, true, true};
  return {
      {"Conv", "conv", {x, weights, bias}},
      {"ConvTranspose", "conv_transpose", {x, weights, bias}},
      {"MaxPool", "max_pool", {x}},
      {"AveragePool", "average_pool", {x}},
      {"GlobalMaxPool", "global_max_pool", {x}},
      {"GlobalAveragePool", "global_average_pool", {x}},
      {"MatMul", "matmul", {a, b}},
      {"Softmax", "softmax", {x}},
      {"LayerNormalization", "layer_norm", {x, gain, bias}},
      {"RMSNormalization", "rms_norm", {x, gain}},
      {"Transpose", "transpose", {x}},
      {"Identity", "copy", {x}},
      {"Add", "add", {a, b}},
      {"Sub", "sub", {a, b}},
      {"Mul", "mul", {a, b}},
      {"Div", "div", {a, b}},
      {"Relu", "relu", {x}},
      {"Gelu", "gelu", {x}},
      {"Sigmoid", "sigmoid", {x}},
      {"Tanh", "tanh", {x}},
  };
}

std::optional<Attribute> take_attribute(Attributes& attributes, const std::string& name) {
  auto entry = attributes.extract(name);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

void check_kernel_shape(const Attribute& stated, const Dims& w) {
  const Dims taps = slice(w, std::min(2, w.rank()), w.rank());
  if (!std::ranges::equal(to_list(stated), taps)) {
    reject("kernel_shape is {} but w is {}", format_value(stated), to_string(w));
  }
}

void translate_norm_attributes(Attributes& attributes, const Dims& x) {
  if (const auto epsilon = take_attribute(attributes, "epsilon")) {
    if (!attributes.emplace("eps", *epsilon).second) reject("both epsilon and eps are given");
  }
  constexpr int64_t onnx_float = 1;
  if (to_integer(take_attribute(attributes, "stash_type").value_or(onnx_float)) != onnx_float) {
    fail(ErrorKind::unsupported, "kingpost normalises in f32, which is stash_type 1");
  }
  const int64_t axis = to_integer(take_attribute(attributes, "axis").value_or(int64_t{-1}));
  if (axis != -1 && axis != x.rank() - 1) {
    fail(ErrorKind::unsupported, "kingpost normalises over the last axis only");
  }
}

int64_t list_item(const Attributes& attributes, std::string_view name, int index,
                  int64_t otherwise) {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return otherwise;
  const std::vector<int64_t> list = to_list(found->second);
  return index < std::ssize(list) ? list[index] : otherwise;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::optional<OnnxOperator> find_onnx_operator(std::string_view name) {
  std::string wanted = lower_case(name);
  if (wanted.starts_with("ai.onnx.")) wanted.erase(0, wanted.rfind('.') + 1);
  std::ranges::replace(wanted, '-', '_');
  for (const OnnxOperator& op : onnx_operators()) {
    if (wanted == lower_case(op.onnx_name) || wanted == op.op) return op;
  }
  return std::nullopt;
}

std::vector<std::string> onnx_operator_names() {
  std::vector<std::string> names;
  for (const OnnxOperator& op : onnx_operators()) names.push_back(op.onnx_name);
  return names;
}

std::string onnx_name_in_path(std::string_view path) {
  for (const std::string_view domain : {"ai.onnx.", "com.microsoft."}) {
    const std::size_t start = path.rfind(domain);
    if (start == std::string_view::npos) continue;
    std::size_t end = start + domain.size();
    while (end < path.size() && std::isalnum(static_cast<unsigned char>(path[end])) != 0) ++end;
    return std::string(path.substr(start, end - start));
  }
  return {};
}

Attributes translate_onnx_attributes(const OnnxOperator& op, Attributes attributes,
                                     const std::vector<Workload::Input>& inputs) {
  if (op.op.starts_with("conv")) {
    const auto stated = take_attribute(attributes, "kernel_shape");
    if (stated) check_kernel_shape(*stated, inputs[1].type.shape);
  }
  if (op.op.ends_with("_norm")) translate_norm_attributes(attributes, inputs[0].type.shape);
  return attributes;
}

bool fits_onnx_conv(const Dims& x, const Dims& w, const Dims& y, const Attributes& attributes) {
  if (attributes.contains("output_padding") || attributes.contains("output_shape")) return false;
  if (x.rank() < 3 || w.rank() != x.rank() || y.rank() != x.rank()) return false;
  const int64_t group = list_item(attributes, "group", 0, 1);
  if (y[0] != x[0] || y[1] != w[0] || x[1] != checked_mul(w[1], group)) return false;
  const auto auto_pad = attributes.find("auto_pad");
  const bool same = auto_pad != attributes.end() && to_word(auto_pad->second).starts_with("SAME");
  const int axes = x.rank() - 2;
  for (int i = 0; i < axes; ++i) {
    const int64_t stride = list_item(attributes, "strides", i, 1);
    const int64_t dilation = list_item(attributes, "dilations", i, 1);
    if (stride < 1 || dilation < 1) return false;
    const int64_t pads = checked_add(list_item(attributes, "pads", i, 0),
                                     list_item(attributes, "pads", axes + i, 0));
    const int64_t starts =
        same ? x[i + 2]
             : checked_add(checked_add(x[i + 2], pads), checked_mul(1 - w[i + 2], dilation));
    if (y[i + 2] != ceil_div(starts, stride)) return false;
  }
  return true;
}

}  // namespace kingpost
